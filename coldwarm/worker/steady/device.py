"""Measure a shape's device time by the chosen method, check it by another, and replay a graph."""

import statistics
from time import perf_counter

from coldwarm.hook.shorten import first_line
from coldwarm.protocol.answers import CrossCheckAnswer

from .benchmark import Benchmark
from .cuda import Cuda
from .event_time import EventTimer
from .kernel_time import KernelTimer, NoWork
from .profiles import kernel_table
from .samples import CallTimes
from .support import Refused

MAIN_SHARE, CHECK_SHARE, REPLAY_SHARE = 0.2, 0.1, 0.05  # These are shares of the time cap.
TOLERANCE = 0.05
PAUSE_S = 3e-6  # An event timer also counts a pause before each kernel, and one after the last.
ALL_STREAMS_S = 10e-6  # Events around several streams also count the signals between them.
MOST_SERIAL_LAUNCHES = 1000  # With more, those pauses would excuse any difference.
INFLATED = 1.01
BUSY = 0.8


class DeviceTime:
    def __init__(self, bench: Benchmark, cuda: Cuda) -> None:
        self.bench = bench
        self.kernels: KernelTimer | None = None
        self._cuda = cuda
        self._samples: dict[str, CallTimes] = {}  # The keys are the methods.
        self._not_held: str | None = None
        self._idle = False

    def measure(self) -> None:
        """Run every timer but the graph's. The profiler always runs, since only it sees streams."""
        bench, method = self.bench, self.bench.options["method"]
        with bench.attempt("profiler"):
            self._profile()
        if self._idle:
            return
        self._hold()
        if method in ("auto", "profiler") and self._not_held:
            with bench.attempt("cross-check"):
                self._profile_serially()
        if known := [samples.median for samples in self._samples.values()]:
            limit_s = BUSY * bench.found["wall_s"]
            bench.found["launch_bound"] = min(known) < limit_s < bench.host_s
        with bench.attempt(method):
            self._report_chosen()

    def wants_graph(self) -> bool:
        asked = self.bench.options["method"] == "graph"
        return not self._idle and (asked or bool(self.bench.found.get("launch_bound")))

    def measure_graphs(self, earlier_failure: str | None) -> str | None:
        """Capture the call in a graph, if that looks safe. Return why, if the capture failed."""
        bench, asked = self.bench, self.bench.options["method"] == "graph"
        failure = None
        try:
            bench.support.graph_maker()
            if reason := earlier_failure or self._why_not_capture():
                raise Refused(reason)
            if asked:
                timer = self._event_timer()
                self._report("graph", timer.graph(MAIN_SHARE), timer.pool_size)
            if bench.found.get("launch_bound"):
                bench.found["graph_replay_s"] = self._replay_wall_s()
            return None
        except Refused as error:
            reason = first_line(error, plain=Refused)
        except Exception as error:
            reason = failure = f"capturing the call failed with {first_line(error, plain=Refused)}"
        if asked and "device_s" not in bench.found:
            bench.found["refusals"].append(f"graph: {reason}")
        if bench.found.get("launch_bound"):
            bench.found["no_graph_replay"] = reason
        return failure

    def _why_not_capture(self) -> str | None:
        if self.kernels and self.kernels.replays_graphs:
            return "the call already replays CUDA graphs"
        if self.kernels and self.kernels.other_streams:
            return "the call uses other streams, whose work a capture can miss"
        return self._not_held

    def _profile(self) -> None:
        kernels = KernelTimer(self.bench, self._cuda)
        try:
            self._samples["profiler"], self.kernels = kernels.run(MAIN_SHARE), kernels
        except NoWork:
            self._idle = True
            raise
        self.bench.found["launches"] = kernels.launches
        self.bench.found["streams"] = kernels.streams
        self.bench.found["main_kernel"] = kernel_table(kernels, top=1)["top"][0]["name"]

    def _hold(self) -> None:
        main = self.kernels is None or self.bench.options["method"] == "held-events"
        try:
            samples = self._event_timer().held(MAIN_SHARE if main else CHECK_SHARE)
            self._samples["held-events"] = samples
        except Refused as error:
            self._not_held = str(error)

    def _profile_serially(self) -> None:
        # Kernels on several streams may overlap, or even wait for each other.
        kernels = self.kernels
        if kernels and kernels.streams == 1 and kernels.launches <= MOST_SERIAL_LAUNCHES:
            serial = KernelTimer(self.bench, self._cuda)
            samples = serial.run(CHECK_SHARE, serial=True)
            if serial.launches == kernels.launches:
                self._samples["serial-profiler"] = samples

    def _event_timer(self) -> EventTimer:
        other_streams = self.kernels is None or self.kernels.other_streams
        return EventTimer(self.bench, self._cuda, all_streams=other_streams)

    def _report_chosen(self) -> None:
        method: str = self.bench.options["method"]
        samples = self._samples
        if method == "auto" and samples:
            # Every method can only overstate. The others always do, by the pauses around each
            # kernel, so one that is still clearly lower shows that the profiler was disturbed.
            handicap = {name: 1 if name == "profiler" else INFLATED for name in samples}
            method = min(samples, key=lambda name: samples[name].median * handicap[name])
        if method in samples:
            self._report(method, samples[method])
        elif method == "held-events":
            raise Refused(self._not_held)
        elif method in ("events", "loop"):
            timer = self._event_timer()
            run = timer.loop if method == "loop" else timer.per_call
            self._report(method, run(MAIN_SHARE), timer.pool_size)

    def _report(self, method: str, samples: CallTimes, pool_size: int | None = None) -> None:
        found = self.bench.found
        found["device_s"] = samples.median
        found["device"] = samples.spread()
        found["method"] = method
        found["l2"] = self.bench.options["l2"]
        found["pool"] = pool_size
        found["check"] = self._check(method, samples.median)

    def _check(self, method: str, device_s: float) -> CrossCheckAnswer | None:
        if self.kernels is None:
            return None
        busy_s = self._samples["profiler"].median
        others = [name for name in self._samples if name != method]
        if not others:
            host_s = statistics.median(self.kernels.host_s)
            agrees = busy_s <= (1 + TOLERANCE) * host_s
            return {"method": "host", "device_s": host_s, "agrees": agrees, "upper_bound": True}
        second_s = self._samples[others[0]].median  # This is the profiler's, if it was not chosen.
        outside_s = second_s if method == "profiler" else device_s
        pauses_s = (
            PAUSE_S * (self.kernels.launches + 1) + ALL_STREAMS_S * self.kernels.other_streams
        )
        agrees = (1 - TOLERANCE) * busy_s - 1e-6 <= outside_s <= (1 + TOLERANCE) * busy_s + pauses_s
        return {"method": others[0], "device_s": second_s, "agrees": agrees}

    def _replay_wall_s(self) -> float:
        """Return what wall time would be if each call were one replay of a graph."""
        bench = self.bench
        if bench.feed.changes:
            raise Refused("the call changes its inputs, so replays would not repeat it")
        replay = bench.support.graph_maker()(lambda: bench.call(bench.feed.inputs))

        def take(count: int) -> list[float]:
            bench.wait()
            began = perf_counter()
            for _ in range(count):
                replay()
                if bench.options["sync_each"]:
                    bench.wait()
            bench.wait()
            return [(perf_counter() - began) / count]

        take(1)  # The first replay uploads the graph.
        count = max(1, int(bench.budget_s(REPLAY_SHARE) / 4 / take(3)[0]))
        return bench.collect(take, count, REPLAY_SHARE).median
