"""Device time of one shape: the chosen method, a second one to check it, and graph replay."""

from __future__ import annotations

import statistics
from time import perf_counter

from .cuda import Cuda
from .event_time import EventTimer, NotHeld
from .kernel_time import KernelTimer
from .options import Refused, describe
from .samples import Samples
from .subject import Subject

MAIN_SHARE, CHECK_SHARE, REPLAY_SHARE = 0.2, 0.1, 0.05  # of the time cap; wall time has half
TOLERANCE = 0.05
GAP_S = 2e-6  # events also count the pause before each kernel, and after the last
ALL_STREAMS_S = 10e-6  # and the signals between streams
BUSY = 0.8


class DeviceTime:
    def __init__(self, subject: Subject, cuda: Cuda) -> None:
        self.subject = subject
        self.kernels: KernelTimer | None = None
        self._cuda = cuda
        self._busy: Samples | None = None
        self._held: Samples | None = None
        self._not_held: str | None = None
        self._all_streams = False

    def measure(self) -> None:
        """All but graphs. The profiler always runs: only it sees what ran, and on which streams."""
        subject, method = self.subject, self.subject.options.method
        with subject.attempt("profiler"):
            self._profile()
        if method in ("auto", "profiler", "held-events", "graph"):
            with subject.attempt("held-events"):
                self._hold()
        with subject.attempt(method):
            if method in ("auto", "profiler"):
                self._report_profiler_or_events()
            elif method == "held-events" and self._held:
                self._report(method, self._held)
            elif method == "held-events" and self._not_held:
                raise Refused(self._not_held)
            elif method in ("events", "loop"):
                timer = self._event_timer()
                run = timer.loop if method == "loop" else timer.per_call
                self._report(method, run(MAIN_SHARE), timer.pool_size)
        if known := [samples.median for samples in (self._busy, self._held) if samples]:
            wall_s = subject.found["wall_s"]
            subject.found["launch_bound"] = min(known) < BUSY * wall_s < subject.host_s

    def wants_graph(self) -> bool:
        return self.subject.options.method == "graph" or bool(
            self.subject.found.get("launch_bound")
        )

    def measure_graphs(self, earlier_failure: str | None) -> str | None:
        """Capture the call, if it looks safe. Returns why that failed, if it was tried and did."""
        subject, asked = self.subject, self.subject.options.method == "graph"
        reason, failure = earlier_failure or self._not_held, None
        if self.kernels and self.kernels.elsewhere and subject.framework.stream() is not None:
            reason = "the call uses other streams, whose work a capture can miss"
        try:
            subject.framework.graph_maker()
            if reason:
                raise Refused(reason)
            if asked:
                timer = self._event_timer()
                self._report("graph", timer.graph(MAIN_SHARE), timer.pool_size)
            if subject.found.get("launch_bound"):
                subject.found["graph_replay_s"] = self._replay_wall_s()
            return None
        except Refused as error:
            reason = describe(error)
        except Exception as error:
            reason = failure = f"capturing the call failed with {describe(error)}"
        if asked and "device_s" not in subject.found:
            subject.found["refusals"].append(f"graph: {reason}")
        if subject.found.get("launch_bound"):
            subject.found["no_graph_replay"] = reason
        return failure

    def _profile(self) -> None:
        kernels = KernelTimer(self.subject, self._cuda)
        self._busy, self.kernels = kernels.run(MAIN_SHARE), kernels
        seconds, _ = kernels.by_name()
        self.subject.found.update(
            launches=kernels.launches,
            streams=kernels.streams,
            main_kernel=max(seconds, key=seconds.__getitem__),
        )

    def _hold(self) -> None:
        try:
            self._held = self._event_timer().held(CHECK_SHARE if self._busy else MAIN_SHARE)
        except NotHeld as error:
            self._not_held = str(error)

    def _event_timer(self) -> EventTimer:
        elsewhere = self.kernels is None or self.kernels.elsewhere
        timer = EventTimer(self.subject, self._cuda, all_streams=elsewhere)
        self._all_streams = timer.all_streams
        return timer

    def _report_profiler_or_events(self) -> None:
        # Each can only overstate. Events add the pauses round each kernel; the profiler adds
        # code to every block, which slows a kernel that has very many. So auto takes the lower.
        busy, held, found = self._busy, self._held, self.subject.found
        events_win = held and (busy is None or held.median < busy.median)
        if held and events_win and self.subject.options.method == "auto":
            self._report("held-events", held)
        elif busy and self.kernels:
            self._report("profiler", busy)
            if held:
                found["check"] = self._check("held-events", held.median, held.median, busy.median)
            else:
                host_s = statistics.median(self.kernels.host_s)
                found["check"] = {
                    "method": "host",
                    "device_s": host_s,
                    "agrees": busy.median <= (1 + TOLERANCE) * host_s,
                    "upper_bound": True,
                }

    def _report(self, method: str, samples: Samples, pool_size: int | None = None) -> None:
        found = self.subject.found
        found.update(
            device_s=samples.median,
            device=samples.spread(),
            method=method,
            l2=self.subject.options.l2,
            pool=pool_size,
        )
        if method != "profiler" and self._busy:
            busy_s = self._busy.median
            found["check"] = self._check("profiler", busy_s, samples.median, busy_s)

    def _check(
        self, method: str, device_s: float, events_s: float, busy_s: float
    ) -> dict[str, object]:
        pauses_s = GAP_S * (self.subject.found["launches"] + 1) + ALL_STREAMS_S * self._all_streams
        agrees = (1 - TOLERANCE) * busy_s - 1e-6 <= events_s <= (1 + TOLERANCE) * busy_s + pauses_s
        return {"method": method, "device_s": device_s, "agrees": agrees}

    def _replay_wall_s(self) -> float:
        """Wall time as it would be if each call were one replay of a graph."""
        subject = self.subject
        if subject.feed.changes:
            raise Refused("the call changes its inputs, so replays would not repeat it")
        replay = subject.framework.graph_maker()(lambda: subject.call(subject.feed.inputs))

        def take(count: int) -> list[float]:
            subject.wait()
            began = perf_counter()
            for _ in range(count):
                replay()
                if subject.options.sync_each:
                    subject.wait()
            subject.wait()
            return [(perf_counter() - began) / count]

        take(1)  # uploads the graph
        count = max(1, int(subject.budget_s(REPLAY_SHARE) / 4 / take(3)[0]))
        return subject.collect(take, count, REPLAY_SHARE).median
