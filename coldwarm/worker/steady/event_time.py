"""Device time by CUDA events: round each call, round a loop, or round a graph's replay."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from coldwarm.worker.program import Inputs

from .cuda import Cuda, Handle
from .options import Refused
from .samples import Samples
from .subject import Subject

LONGEST_HOLD_S = 0.05
LARGEST_POOL = 256


class EventTimer:
    def __init__(self, subject: Subject, cuda: Cuda, *, all_streams: bool) -> None:
        """With `all_streams` the events bracket the work of every stream, at some cost."""
        self._subject = subject
        self._cuda = cuda
        current = subject.support.stream()
        self.all_streams = all_streams or current is None
        self._stream = cuda.side_stream if self.all_streams else Handle(current)
        self._start, self._end, self._joined = cuda.event(), cuda.event(), cuda.event()
        self._flush = subject.options.l2 == "flushed"
        self._was_held = False
        self.pool_size: int | None = None

    def per_call(self, share: float) -> Samples:
        """An event pair for each call. It includes any wait for the host."""
        subject = self._subject
        self._need_stream()

        def take(count: int) -> list[float]:
            return [self._time(subject.call, inputs) for inputs in subject.feed.take(count)]

        return subject.collect(take, subject.calls_in(subject.budget_s(share) / 10, 16), share)

    def held(self, share: float) -> Samples:
        """The same, with the whole call queued behind a stall, so that the host is left out."""
        subject = self._subject
        self._need_stream()
        hold_s = 1.5 * subject.launch_s + 3e-4
        if hold_s > LONGEST_HOLD_S:
            raise Refused("the call keeps the host for too long to be queued in advance")

        def held_call() -> float:
            for patience in (1, 2, 4):  # the host may have been interrupted
                (inputs,) = subject.feed.take(1)
                elapsed_s = self._time(subject.call, inputs, hold_s=patience * hold_s)
                if self._was_held:
                    return elapsed_s
            raise Refused("the call waits for the device, or overfills its launch queue")

        return subject.collect(lambda _: [held_call()], 1, share)

    def loop(self, share: float) -> Samples:
        """One event pair round a loop over pooled inputs and outputs."""
        subject = self._subject
        pool, length = self._pool(subject.options.calls or self._calls_in_a_loop(share))

        def take(count: int) -> list[float]:
            if subject.feed.changes:  # they may have been consumed, so replace them
                pool.clear()
                pool.extend(subject.feed.take(count))
            batch = [pool[index % len(pool)] for index in range(count)]
            return [self._time(self._call_each, batch) / count]

        take(length)  # lets the allocator grow to hold the outputs
        return subject.collect(take, length, share)

    def graph(self, share: float) -> Samples:
        """That loop, captured once and replayed."""
        subject, capture = self._subject, self._subject.support.graph_maker()
        wanted = subject.options.calls or self._calls_in_a_loop(share)
        pool, length = self._pool(min(wanted, LARGEST_POOL))
        replays: dict[int, Callable[[], object]] = {}

        def take(count: int) -> list[float]:
            if count not in replays:
                batch = [pool[index % len(pool)] for index in range(count)]
                replays[count] = capture(lambda: self._call_each(batch))
                subject.wait(replays[count]())  # the first replay uploads the graph
            for inputs in pool if subject.feed.changes else ():
                subject.feed.restore(inputs)
            return [self._time(lambda replay: replay(), replays[count], hold_s=5e-4) / count]

        take(length)
        return subject.collect(take, length, share)

    def _calls_in_a_loop(self, share: float) -> int:
        return self._subject.calls_in(self._subject.budget_s(share) / 5)

    def _need_stream(self) -> None:
        # Events round all streams would also wait for the runtime's own host callbacks. There
        # those add 100 us or more, which only a long loop can absorb.
        if self._subject.support.stream() is None:
            raise Refused(f"{self._subject.support.adapter.name} does not give out its stream")

    def _pool(self, length: int) -> tuple[list[Inputs], int]:
        """Copies of the inputs for a loop of `length` calls, and how long that loop may be."""
        feed, size = self._subject.feed, 1
        call_bytes = max(feed.size_bytes + self._subject.output_bytes, 1)
        # With this many, L2 has lost each copy before its turn comes again.
        enough = math.ceil(self._cuda.flush_bytes / call_bytes) + 1
        if self._flush or feed.changes:
            room = self._subject.options.pool_bytes // call_bytes
            size = max(1, min(length if feed.changes else enough, length, LARGEST_POOL, room))
        # A smaller pool is gone through only once after each flush.
        if feed.changes or (self._flush and size * call_bytes < self._cuda.flush_bytes):
            length = min(length, size)
        self.pool_size = size
        return [*feed.take(1), *(feed.copy() for _ in range(size - 1))], length

    def _call_each(self, batch: Iterable[Inputs]) -> Any:
        subject = self._subject
        # Outputs are held back, so that the allocator hands out a pool of them too.
        outputs: deque[Any] = deque(maxlen=(self.pool_size or 1) - 1)
        for inputs in batch:
            output = None
            output = subject.call(inputs)
            outputs.append(output)
            if subject.options.sync_each:
                subject.wait(output)
        return output

    def _time(self, run: Callable[[Any], Any], argument: Any, hold_s: float = 0.0) -> float:
        cuda, stream = self._cuda, self._stream
        self._subject.wait()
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
        self._subject.wait(output)
        return cuda.elapsed_s(self._start, self._end)
