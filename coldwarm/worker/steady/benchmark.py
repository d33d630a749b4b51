"""One shape under measurement: its calls, its time cap, and what has been found so far."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from coldwarm.protocol.answers import SteadyAnswer
from coldwarm.worker.program import Program

from .cuda import Cuda
from .feed import InputFeed
from .options import Options, Refused, describe
from .samples import CallTimes
from .support import SteadySupport

FEWEST_SAMPLES = 3
MOST_COMPILES = 10  # more than a framework allows itself before it gives a function up

Take = Callable[[int], list[float]]  # makes that many calls, and returns samples of them


class Benchmark:
    def __init__(
        self,
        program: Program,
        shape: str,
        options: Options,
        support: SteadySupport,
        cuda: Cuda | None,
        compile_count: Callable[[], int],
    ) -> None:
        self.shape = shape
        self.options = options
        self.support = support
        self.call = program.whole_call()
        self.compile_count = compile_count
        self.on_gpu = program.adapter.on_gpu
        self.found: SteadyAnswer = {"window_s": 0.0, "refusals": []}
        self.call_s = 0.0  # about what one call takes, to size batches by
        self.launch_s = 0.0  # about what the host needs to queue one, on an idle device
        self.tail_s = 0.0  # and how long the device is busy after that
        self.host_s = 0.0  # what the host needs for each call of a batch
        self.output_bytes = 0
        self._program = program
        self._cuda = cuda
        self._feed: InputFeed | None = None
        self._changes_inputs: bool | None = None

    @property
    def feed(self) -> InputFeed:
        if self._feed is None:
            raise RuntimeError("the inputs exist only within Benchmark.fed()")
        return self._feed

    @contextlib.contextmanager
    def fed(self) -> Iterator[None]:
        """Make the inputs, and drop them again: all shapes together may not fit on the device."""
        inputs = self._program.inputs(self.shape)
        self._feed = InputFeed(inputs, self.support, self.options.pool_bytes)
        self._feed.changes = self._changes_inputs
        try:
            self.wait(inputs)
            yield
        finally:
            self._changes_inputs, self._feed = self._feed.changes, None

    @contextlib.contextmanager
    def window(self) -> Iterator[None]:
        began = perf_counter()
        try:
            yield
        finally:
            self.found["window_s"] += perf_counter() - began

    @contextlib.contextmanager
    def attempt(self, what: str, catch: type[Exception] = Refused) -> Iterator[None]:
        """Note why something could not be done, and go on with the rest."""
        try:
            yield
        except catch as error:
            self.found["refusals"].append(f"{what}: {describe(error)}")

    def wait(self, output: Any = None) -> None:
        self._program.adapter.synchronize(output)
        if self._cuda:
            self._cuda.synchronize()

    def budget_s(self, share: float) -> float:
        """A step's part of the time cap. Long calls get longer, or they would have few samples."""
        return share * (self.options.max_time or min(max(40 * self.call_s, 0.25), 2.0))

    def calls_in(self, seconds: float, most: int = 100_000) -> int:
        return self.feed.limit(max(1, min(most, int(seconds / max(self.call_s, 1e-8)))))

    def unless_compiling(self, take: Take, count: int) -> list[float] | None:
        """The samples of `count` calls; None, and a note, if something compiled among them."""
        before, began = self.compile_count(), perf_counter()
        values = take(count)
        spent = perf_counter() - began
        if self.compile_count() == before:
            return values
        self.found["compiling_s"] = self.found.get("compiling_s", 0.0) + spent
        return None

    def collect(self, take: Take, batch: int, share: float) -> CallTimes:
        """Sample until the median is tight, the time is up, or the fixed count is reached."""
        samples, compiles, fixed = CallTimes(), 0, self.options.calls
        left_s = self.budget_s(share)
        while True:
            count = batch if fixed is None else min(batch, fixed - samples.calls)
            began = perf_counter()
            values = self.unless_compiling(take, count)
            spent = perf_counter() - began
            if values is None:
                compiles += 1
                if compiles == MOST_COMPILES:
                    raise Refused("it keeps compiling, so it has no steady state")
                continue
            samples.values += values
            samples.calls += count
            left_s -= spent
            if fixed is not None:
                if samples.calls == fixed:
                    return samples
            elif len(samples.values) >= FEWEST_SAMPLES and (left_s < spent or samples.tight()):
                return samples
