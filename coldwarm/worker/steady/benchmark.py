"""The benchmark of one shape: its calls, its time cap, and its figures so far."""

import contextlib
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from coldwarm.hook.shorten import first_line
from coldwarm.protocol.answers import SteadyAnswer
from coldwarm.protocol.requests import SteadyOptions
from coldwarm.worker.program import Program

from .cuda import Cuda
from .feed import InputFeed
from .samples import CallTimes
from .support import Refused, SteadySupport

FEWEST_SAMPLES = 3
MOST_COMPILES = 10  # No framework recompiles this often before it gives a function up.

Take = Callable[[int], list[float]]  # It makes that many calls, and returns samples of their time.


class Benchmark:
    feed: InputFeed  # It exists only within `inputs()`.

    def __init__(
        self,
        program: Program,
        shape: str,
        options: SteadyOptions,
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
        self.call_s = 0.0  # One call takes about this long. Batches are sized by it.
        self.launch_s = 0.0  # The host needs about this long to queue a call on an idle device.
        self.tail_s = 0.0  # The device is busy for this long after that.
        self.host_s = 0.0  # The host needs this long for each call of a batch.
        self.output_bytes = 0
        self._program = program
        self._cuda = cuda
        self.pool_bytes = options["pool_mb"] * 2**20

    @contextlib.contextmanager
    def inputs(self) -> Iterator[None]:
        """Make the inputs, and drop them again: all shapes together may not fit on the device."""
        inputs = self._program.inputs(self.shape)
        self.feed = InputFeed(inputs, self.support, self.pool_bytes)
        self.feed.changes = self.found.get("changes_inputs")
        try:
            self.wait(inputs)
            yield
        finally:
            del self.feed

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
            self.found["refusals"].append(f"{what}: {first_line(error, plain=Refused)}")

    @contextlib.contextmanager
    def noting_error(self) -> Iterator[None]:
        """Keep an exception as the shape's error, which ends its measuring."""
        try:
            yield
        except Exception as error:
            self.found["error"] = first_line(error, plain=Refused)

    def wait(self, output: Any = None) -> None:
        self._program.adapter.synchronize(output)
        if self._cuda:
            self._cuda.synchronize()

    def budget_s(self, share: float) -> float:
        """Return a step's share of the time cap. The cap grows with the length of a call."""
        return share * (self.options["max_time"] or min(max(40 * self.call_s, 0.25), 2.0))

    def calls_in(self, seconds: float, most: int = 100_000) -> int:
        return self.feed.limit(max(1, min(most, int(seconds / max(self.call_s, 1e-8)))))

    def unless_compiling(self, take: Take, count: int) -> list[float] | None:
        """Return the samples of `count` calls, or None if something compiled among them."""
        before, began = self.compile_count(), perf_counter()
        values = take(count)
        spent = perf_counter() - began
        if self.compile_count() == before:
            return values
        self.found["compiling_s"] = self.found.get("compiling_s", 0.0) + spent
        return None

    def collect(self, take: Take, batch: int, share: float) -> CallTimes:
        """Sample until the median is tight, the time is up, or the fixed count is reached."""
        samples, compiles, fixed = CallTimes(), 0, self.options["calls"]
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
