"""Measure device time with CUDA events, around a call, a loop or a graph's replay."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from coldwarm.worker.program import Inputs

from .benchmark import Benchmark
from .cuda import Cuda, Handle
from .samples import CallTimes
from .support import Refused

LONGEST_HOLD_S = 0.05
LARGEST_POOL = 256


class EventTimer:
    def __init__(self, bench: Benchmark, cuda: Cuda, *, all_streams: bool) -> None:
        """With `all_streams` the events bracket the work of every stream, at some cost."""
        self._bench = bench
        self._cuda = cuda
        current = bench.support.stream()
        self.all_streams = all_streams or current is None
        self._stream = cuda.side_stream if self.all_streams else Handle(current)
        self._start, self._end, self._joined = cuda.event(), cuda.event(), cuda.event()
        self._flush = bench.options["l2"] == "flushed"
        self._was_held = False
        self.pool_size: int | None = None

    def per_call(self, share: float) -> CallTimes:
        """Time each call by a pair of events. That includes any wait for the host."""
        bench = self._bench
        self._need_stream()

        def take(count: int) -> list[float]:
            return [self._time(bench.call, inputs) for inputs in bench.feed.take(count)]

        return bench.collect(take, bench.calls_in(bench.budget_s(share) / 10, 16), share)

    def held(self, share: float) -> CallTimes:
        """Do the same with the whole call queued behind a stall, which leaves the host out."""
        bench = self._bench
        self._need_stream()
        hold_s = 1.5 * bench.launch_s + 3e-4
        if hold_s > LONGEST_HOLD_S:
            raise Refused("the call keeps the host for too long to be queued in advance")

        def held_call() -> float:
            for patience in (1, 2, 4):  # The host may have been interrupted.
                (inputs,) = bench.feed.take(1)
                elapsed_s = self._time(bench.call, inputs, hold_s=patience * hold_s)
                if self._was_held:
                    return elapsed_s
            raise Refused("the call waits for the device, or overfills its launch queue")

        return bench.collect(lambda _: [held_call()], 1, share)

    def loop(self, share: float) -> CallTimes:
        """Time a loop over pooled inputs and outputs by one pair of events."""
        bench = self._bench
        pool, length = self._pool(bench.options["calls"] or self._calls_in_a_loop(share))

        def take(count: int) -> list[float]:
            if bench.feed.changes:  # A call may have consumed them, so they are replaced.
                pool.clear()
                pool.extend(bench.feed.take(count))
            batch = [pool[index % len(pool)] for index in range(count)]
            return [self._time(self._call_each, batch) / count]

        take(length)  # This lets the allocator grow to hold the outputs.
        return bench.collect(take, length, share)

    def graph(self, share: float) -> CallTimes:
        """Capture that loop in a graph, and time its replays."""
        bench, capture = self._bench, self._bench.support.graph_maker()
        wanted = bench.options["calls"] or self._calls_in_a_loop(share)
        pool, length = self._pool(min(wanted, LARGEST_POOL))
        replays: dict[int, Callable[[], object]] = {}

        def take(count: int) -> list[float]:
            if count not in replays:
                batch = [pool[index % len(pool)] for index in range(count)]
                replays[count] = capture(lambda: self._call_each(batch))
                bench.wait(replays[count]())  # The first replay uploads the graph.
            for inputs in pool if bench.feed.changes else ():
                bench.feed.restore(inputs)
            return [self._time(lambda replay: replay(), replays[count], hold_s=5e-4) / count]

        take(length)
        return bench.collect(take, length, share)

    def _calls_in_a_loop(self, share: float) -> int:
        return self._bench.calls_in(self._bench.budget_s(share) / 5)

    def _need_stream(self) -> None:
        # Events around all streams would also wait for the runtime's own host callbacks. There
        # those add 100 us or more, which only a long loop can absorb.
        if self._bench.support.stream() is None:
            raise Refused(f"{self._bench.support.adapter.name} does not give out its stream")

    def _pool(self, length: int) -> tuple[list[Inputs], int]:
        """Return copies of the inputs for a loop of `length` calls, and the length they allow."""
        feed, size = self._bench.feed, 1
        call_bytes = max(feed.size_bytes + self._bench.output_bytes, 1)
        # With this many, L2 has lost each copy before its turn comes again.
        enough = math.ceil(self._cuda.flush_bytes / call_bytes) + 1
        if self._flush or feed.changes:
            room = self._bench.pool_bytes // call_bytes
            size = max(1, min(length if feed.changes else enough, length, LARGEST_POOL, room))
        # A smaller pool is gone through only once after each flush.
        if feed.changes or (self._flush and size * call_bytes < self._cuda.flush_bytes):
            length = min(length, size)
        self.pool_size = size
        return [*feed.take(1), *(feed.copy() for _ in range(size - 1))], length

    def _call_each(self, batch: Iterable[Inputs]) -> Any:
        bench = self._bench
        # Outputs are held back, so that the allocator hands out a pool of them too.
        outputs: deque[Any] = deque(maxlen=(self.pool_size or 1) - 1)
        for inputs in batch:
            output = None
            output = bench.call(inputs)
            outputs.append(output)
            if bench.options["sync_each"]:
                bench.wait(output)
        return output

    def _time(self, run: Callable[[Any], Any], argument: Any, hold_s: float = 0.0) -> float:
        cuda, stream = self._cuda, self._stream
        self._bench.wait()
        if hold_s:
            cuda.hold(stream, hold_s)
        cuda.mark(stream, flush=self._flush)
        cuda.record(self._start, stream)
        if self.all_streams:
            cuda.fork(self._start)
        output = run(argument)
        if self.all_streams:
            cuda.join(stream, self._joined)
        cuda.record(self._end, stream)
        self._was_held = not cuda.reached(self._start)
        self._bench.wait(output)
        return cuda.elapsed_s(self._start, self._end)
