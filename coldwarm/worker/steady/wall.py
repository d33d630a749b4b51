"""Measure wall time: calls 2 and 3, then the warm-up, and then batches on the host's clock."""

import statistics
from time import perf_counter

from .benchmark import FEWEST_SAMPLES, MOST_COMPILES, Benchmark
from .support import Refused

SETTLED = 0.05
LONG_CALL_S = 0.05  # One call of this length is a fair sample.


def measure(bench: Benchmark) -> None:
    early = _early_calls(bench)
    warmup_share, wall_share = (0.15, 0.35) if bench.on_gpu else (0.25, 0.75)
    timer = BatchTimer(bench)
    found = bench.found
    found["warmup_calls"] = _warm_up(bench, timer, early, warmup_share)

    samples = bench.collect(timer, _batch_size(bench, wall_share), wall_share)
    if samples.drifting() and bench.options["calls"] is None and bench.options["warmup"] is None:
        found["warmup_calls"] += samples.calls
        samples = bench.collect(timer, _batch_size(bench, wall_share), wall_share)
    drifting = samples.drifting()
    bench.call_s = samples.median
    bench.host_s = statistics.median(timer.host_s[-len(samples.values) :])
    found["wall_s"] = samples.median
    found["wall"] = samples.spread()
    found["settled"] = None if drifting is None else not drifting


def _batch_size(bench: Benchmark, share: float) -> int:
    if not bench.on_gpu or bench.options["sync_each"]:
        return bench.calls_in(bench.budget_s(share) / 40)
    # Host and device overlap, except at the two ends of a batch. Keep those within 1% of it, as
    # far as the time cap allows.
    ends_s = min(bench.launch_s, bench.tail_s)
    wanted_s = max(bench.budget_s(share) / 8, 100 * ends_s)
    return bench.calls_in(min(wanted_s, bench.budget_s(share) / FEWEST_SAMPLES))


class BatchTimer:
    """Times calls that run back to back, with one synchronise after the last."""

    def __init__(self, bench: Benchmark) -> None:
        self._bench = bench
        self.host_s: list[float] = []  # Each is a batch's time per call, until its last was queued.

    def __call__(self, count: int) -> list[float]:
        bench = self._bench
        call, wait, batch = bench.call, bench.wait, bench.feed.take(count)
        # A framework may run calls on a CPU in the background, and they would overlap.
        wait_each = bench.options["sync_each"] or not bench.on_gpu
        wait()
        began = perf_counter()
        for inputs in batch:
            output = None  # The last output is dropped first, so that its memory is reused.
            output = call(inputs)
            if wait_each:
                wait(output)
        queued = perf_counter()
        if not wait_each:
            wait(output)
        ended = perf_counter()
        self.host_s.append((queued - began) / count)
        return [(ended - began) / count]


def _early_calls(bench: Benchmark) -> list[float]:
    """Time calls 2 and 3 alone, and learn from the first of them whether the inputs change."""
    feed, times, launches = bench.feed, [], []

    def one_call(count: int) -> list[float]:
        (inputs,) = feed.take(count)
        bench.wait()
        began = perf_counter()
        output = bench.call(inputs)
        launches.append(perf_counter() - began)
        bench.wait(output)
        times.append(perf_counter() - began)
        bench.output_bytes = feed.size_of(output)
        return times[-1:]

    # Tensor subclasses raise all sorts of things when they are copied or compared.
    with bench.attempt("checking for changed inputs", Exception):
        feed.remember()
    bench.unless_compiling(one_call, 1)
    with bench.attempt("checking for changed inputs", Exception):
        feed.compare()
    bench.unless_compiling(one_call, 1)
    bench.call_s, bench.launch_s = min(times), min(launches)
    bench.tail_s = min(times[0] - launches[0], times[1] - launches[1])
    bench.found["second_call_s"], bench.found["third_call_s"] = times
    bench.found["changes_inputs"] = feed.changes
    return times


def _warm_up(bench: Benchmark, timer: BatchTimer, early: list[float], share: float) -> int:
    """Call until the times stop moving, or as often as was asked. Return the number of calls."""
    fixed, times = bench.options["warmup"], list(early)
    calls, compiles, left_s = 0, 0, bench.budget_s(share)
    while calls < fixed if fixed is not None else not _settled(times, out_of_time=left_s <= 0):
        count = bench.calls_in(bench.budget_s(share) / 10)
        if fixed is not None:
            count = min(count, fixed - calls)
        values = bench.unless_compiling(timer, count)
        calls += count
        if values:
            times += values
            bench.call_s = min(times[-2:])
            left_s -= values[0] * count
        elif (compiles := compiles + 1) == MOST_COMPILES:
            raise Refused("it keeps compiling, so it has no steady state")
    return calls


def _settled(times: list[float], *, out_of_time: bool) -> bool:
    if out_of_time and len(times) >= 4:
        return True
    # Minima are compared, since noise only ever adds time.
    width = 1 if min(times) >= LONG_CALL_S else 3
    if len(times) < 2 * width:
        return False
    earlier, later = min(times[-2 * width : -width]), min(times[-width:])
    return abs(earlier - later) <= SETTLED * later
