"""Measure device time with the profiler, as the time for which each call kept the GPU busy."""

import statistics
from collections.abc import Iterable
from time import perf_counter

from . import cupti
from .benchmark import Benchmark
from .cuda import Cuda, Handle
from .cupti import ActivityRecord
from .samples import CallTimes
from .support import Refused


class NoWork(Refused):
    """There is nothing for any device timer to measure."""


class KernelTimer:
    """Runs each call alone after a mark, and counts all GPU work until the next mark as its own."""

    def __init__(self, bench: Benchmark, cuda: Cuda) -> None:
        self._bench = bench
        self._cuda = cuda
        self._cupti = cupti.load()
        self.calls: list[list[ActivityRecord]] = []
        self.host_s: list[float] = []  # The device time of a call cannot exceed its host time.
        self.other_streams = False  # If true, work ran on a stream other than the current one.

    def run(self, share: float, *, serial: bool = False) -> CallTimes:
        bench = self._bench
        with self._cupti.recording(serial=serial):
            batch = bench.calls_in(bench.budget_s(share) / 10, most=64)
            samples = bench.collect(self._take, batch, share)
        if not any(self.calls):
            raise NoWork("the call ran nothing on the GPU")
        return samples

    @property
    def replays_graphs(self) -> bool:
        return any(activity.from_graph for activity in self.calls[-1])

    @property
    def launches(self) -> float:
        return statistics.median(map(len, self.calls))

    @property
    def streams(self) -> int:
        return max(len({activity.stream for activity in call}) for call in self.calls)

    def _take(self, count: int) -> list[float]:
        bench, cuda = self._bench, self._cuda
        current = bench.support.stream()
        stream = cuda.side_stream if current is None else Handle(current)
        batch, compiles = bench.feed.take(count), bench.compile_count()
        bench.wait()
        for inputs in batch:
            cuda.mark(stream, flush=bench.options["l2"] == "flushed")
            cuda.synchronize()
            began = perf_counter()
            bench.wait(bench.call(inputs))
            self.host_s.append(perf_counter() - began)

        activities = self._cupti.drain()
        if bench.compile_count() != compiles:
            return []  # An autotuner's trials are not the call's kernels.
        marks = [index for index, activity in enumerate(activities) if activity.name is None]
        if len(marks) != count:
            raise Refused("CUPTI's records are incomplete; is another profiler running?")
        ends = [*marks[1:], len(activities)]
        calls = [activities[mark + 1 : end] for mark, end in zip(marks, ends, strict=True)]
        self.calls += calls
        marked = activities[marks[0]].stream
        self.other_streams |= any(activity.stream != marked for call in calls for activity in call)
        return [busy_s(call) for call in calls]


def busy_s(activities: Iterable[ActivityRecord]) -> float:
    """Return the time in which at least one activity ran. They must be sorted by their starts."""
    total_ns = covered_until = 0
    for start_ns, end_ns, *_ in activities:
        total_ns += max(0, end_ns - max(start_ns, covered_until))
        covered_until = max(covered_until, end_ns)
    return total_ns / 1e9
