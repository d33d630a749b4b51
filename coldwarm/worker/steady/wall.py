"""Wall time: calls 2 and 3, the warm-up, and then batches on the host's clock."""

from __future__ import annotations

import statistics
from time import perf_counter

from .options import Refused
from .subject import FEWEST_SAMPLES, MOST_COMPILES, Subject

SETTLED = 0.05
LONG_CALL_S = 0.05  # long enough that one call is a fair sample


def measure(subject: Subject) -> None:
    early = _early_calls(subject)
    warmup_share, wall_share = (0.15, 0.35) if subject.on_gpu else (0.25, 0.75)
    timer = BatchTimer(subject)
    found = subject.found
    found["warmup_calls"] = _warm_up(subject, timer, early, warmup_share)

    samples = subject.collect(timer, _batch_size(subject, wall_share), wall_share)
    if samples.drifting() and subject.options.calls is None and subject.options.warmup is None:
        found["warmup_calls"] += samples.calls
        samples = subject.collect(timer, _batch_size(subject, wall_share), wall_share)
    drifting = samples.drifting()
    subject.call_s = samples.median
    subject.host_s = statistics.median(timer.host_s[-len(samples.values) :])
    found.update(
        {
            "wall_s": samples.median,
            "wall": samples.spread(),
            "settled": None if drifting is None else not drifting,
        }
    )


def _batch_size(subject: Subject, share: float) -> int:
    if not subject.on_gpu or subject.options.sync_each:
        return subject.calls_in(subject.budget_s(share) / 40)
    # Host and device overlap, except at the two ends of a batch. Keep those within 1% of it, as
    # far as the time cap allows.
    ends_s = min(subject.launch_s, subject.tail_s)
    wanted_s = max(subject.budget_s(share) / 8, 100 * ends_s)
    return subject.calls_in(min(wanted_s, subject.budget_s(share) / FEWEST_SAMPLES))


class BatchTimer:
    """Back-to-back calls with one final synchronise."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.host_s: list[float] = []  # per call, until the last one was queued

    def __call__(self, count: int) -> list[float]:
        subject = self._subject
        call, wait, batch = subject.call, subject.wait, subject.feed.take(count)
        # A framework may run calls on a CPU in the background, and they would overlap.
        wait_each = subject.options.sync_each or not subject.on_gpu
        wait()
        began = perf_counter()
        for inputs in batch:
            output = None  # as in a loop that drops its results, their memory is reused
            output = call(inputs)
            if wait_each:
                wait(output)
        queued = perf_counter()
        if not wait_each:
            wait(output)
        ended = perf_counter()
        self.host_s.append((queued - began) / count)
        return [(ended - began) / count]


def _early_calls(subject: Subject) -> list[float]:
    """Time calls 2 and 3 alone, and learn from the first of them whether the inputs change."""
    feed, times, launches = subject.feed, [], []

    def one_call(count: int) -> list[float]:
        (inputs,) = feed.take(count)
        subject.wait()
        began = perf_counter()
        output = subject.call(inputs)
        launches.append(perf_counter() - began)
        subject.wait(output)
        times.append(perf_counter() - began)
        subject.output_bytes = feed.size_of(output)
        return times[-1:]

    # Tensor subclasses raise all sorts of things when they are copied or compared.
    with subject.attempt("checking for changed inputs", Exception):
        feed.remember()
    subject.unless_compiling(one_call, 1)
    with subject.attempt("checking for changed inputs", Exception):
        feed.compare()
    subject.unless_compiling(one_call, 1)
    subject.call_s, subject.launch_s = min(times), min(launches)
    subject.tail_s = min(times[0] - launches[0], times[1] - launches[1])
    subject.found.update(
        {"second_call_s": times[0], "third_call_s": times[1], "changes_inputs": feed.changes}
    )
    return times


def _warm_up(subject: Subject, timer: BatchTimer, early: list[float], share: float) -> int:
    """Call until the times stop moving, or as often as was asked. Returns the number of calls."""
    fixed, times = subject.options.warmup, list(early)
    calls, compiles, left_s = 0, 0, subject.budget_s(share)
    while calls < fixed if fixed is not None else not _settled(times, out_of_time=left_s <= 0):
        count = subject.calls_in(subject.budget_s(share) / 10)
        if fixed is not None:
            count = min(count, fixed - calls)
        values = subject.unless_compiling(timer, count)
        calls += count
        if values:
            times += values
            subject.call_s = min(times[-2:])
            left_s -= values[0] * count
        elif (compiles := compiles + 1) == MOST_COMPILES:
            raise Refused("it keeps compiling, so it has no steady state")
    return calls


def _settled(times: list[float], *, out_of_time: bool) -> bool:
    if out_of_time and len(times) >= 4:
        return True
    # Minima, since noise only ever adds time.
    width = 1 if min(times) >= LONG_CALL_S else 3
    if len(times) < 2 * width:
        return False
    earlier, later = min(times[-2 * width : -width]), min(times[-width:])
    return abs(earlier - later) <= SETTLED * later
