"""Work out a result's medians, shapes and ratios from its samples."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from coldwarm import registry
from coldwarm.judge import verdict
from coldwarm.judge.responses import probe_budget
from coldwarm.judge.statistics import USUAL_NOISE, median
from coldwarm.judge.steady_summary import summarize as summarize_steady
from coldwarm.plugin import Integration
from coldwarm.protocol.parts import Part
from coldwarm.results.model import (
    BreakEven,
    Call,
    FirstCall,
    Ratio,
    Result,
    Sample,
    Saving,
    Shape,
    Start,
    Times,
)
from coldwarm.results.server import Serving

SAVINGS: dict[Part, str] = {
    "bytecode": "Python compiles source in each start; `coldwarm tune` can ship its bytecode.",
    "compile": "Some kernels are compiled again: see the findings.",
}
PACKAGE_SAVINGS: dict[Part, str] = {
    "compiler_imports": "An ahead-of-time package needs no compiler: see `coldwarm routes`.",
    "tracing": "The cache holds no traced graphs; an ahead-of-time package does: see "
    "`coldwarm routes`.",
    "cache_load": "An ahead-of-time package needs no keys and no lookups: see `coldwarm routes`.",
}
SEE_ROUTES = "see `coldwarm routes`"
ROUTES_OF_COMMAND = "try `coldwarm routes -- COMMAND`, with --check-stdout or a server's options"
WORTH_SAYING_S = 0.05


class Timing(NamedTuple):
    """A median time, with the noise that was seen in its samples."""

    time_s: float
    noise_s: float

    def is_about(self, other: "Timing") -> bool:
        """Return whether the two differ by no more than their own noise, or the usual noise."""
        noise_s = max(self.noise_s + other.noise_s, USUAL_NOISE * other.time_s)
        return abs(self.time_s - other.time_s) <= noise_s


def median_bytes(values: Iterable[int | None]) -> int | None:
    middle = median(values)
    return None if middle is None else round(middle)


def times(starts: Iterable[Start | None]) -> Times | None:
    """Return the medians. Phases and parts are the median start's, so that they still add up."""
    ready = [start for start in starts if start and start.ready_s is not None]
    if not ready:
        return None
    ready.sort(key=lambda start: start.ready_s or 0)
    middle = ready[(len(ready) - 1) // 2 : len(ready) // 2 + 1]
    return Times(
        first_run_s=median(start.first_run_s for start in ready),
        ready_s=median(start.ready_s for start in ready),
        first_response_s=median(start.first_response_s for start in ready),
        serving=_serving([start.serving for start in ready if start.serving]),
        exit_s=median(start.exit_s for start in ready),
        phases=_mean([start.phases for start in middle]),
        parts=_mean([start.parts for start in middle]),
        peak_host_bytes=median_bytes(start.peak_host_bytes for start in ready),
        peak_tree_bytes=median_bytes(start.peak_tree_bytes for start in ready),
        peak_device_bytes=median_bytes(start.peak_device_bytes for start in ready),
    )


def _serving(servings: Sequence[Serving]) -> Serving | None:
    """Return the median of each milestone."""
    if not servings:
        return None
    answers = [
        replace(
            alike[0],
            first_byte_s=statistics.median(each.first_byte_s for each in alike),
            response_s=statistics.median(each.response_s for each in alike),
            steady_first_byte_s=median(each.steady_first_byte_s for each in alike),
        )
        for alike in zip(*(each.answers for each in servings if each.answers), strict=False)
    ]
    last_workers = [each.last_worker_s for each in servings]
    return Serving(
        workers=max((each.workers for each in servings if each.workers), default=None),
        first_worker_s=median(each.first_worker_s for each in servings),
        last_worker_s=None if None in last_workers else median(last_workers),
        listening_s=median(each.listening_s for each in servings),
        healthy_s=median(each.healthy_s for each in servings),
        health_reply_s=median(each.health_reply_s for each in servings),
        answers=answers,
    )


def _mean(splits: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for split in splits for name in split)
    return {name: statistics.fmean(split.get(name, 0) for split in splits) for name in names}


def summarize(result: Result) -> None:
    """Fill in all that follows from `result.samples`."""
    samples = result.samples
    result.cold = times(sample.cold for sample in samples)
    result.warm = times(sample.warm for sample in samples)
    result.baseline = times(sample.baseline for sample in samples)
    result.verdict = verdict.worst(
        v for each in samples for v in (each.verdict, *each.later_verdicts)
    )
    result.cache_bytes = median_bytes(sample.cache_bytes for sample in samples)
    result.speedup = _speedup(samples)
    result.shapes = _shapes(samples)
    served = [s.cold.ready_s for s in samples if s.cold and s.cold.serving and s.cold.ready_s]
    servings = (start.serving for s in samples for start in (s.cold, s.warm) if start)
    replies = [each.health_reply_s for each in servings if each and each.health_reply_s]
    probe = probe_budget(max(served), max(replies, default=None)) if served else None
    result.startup_probe = None if result.variant else probe


def headline_s(times: Times) -> float | None:
    """Return the time by which a cold and a warm start are compared."""
    return times.first_run_s or times.answer_s


def _speedup(samples: Sequence[Sample]) -> Ratio | None:
    pairs = [
        (headline_s(sample.cold), headline_s(sample.warm))
        for sample in samples
        if sample.cold and sample.warm
    ]
    ratios = [cold / warm for cold, warm in pairs if cold and warm]
    if not ratios:
        return None
    return Ratio(median=statistics.median(ratios), low=min(ratios), high=max(ratios))


def _shapes(samples: Sequence[Sample]) -> list[Shape]:
    calls: dict[str, tuple[list[Call], list[Call]]] = defaultdict(lambda: ([], []))
    for sample in samples:
        for side, start in enumerate((sample.cold, sample.warm)):
            for call in start.shapes if start else ():
                calls[call.name][side].append(call)
    return [
        Shape(
            name=name,
            recompiled=any(call.recompiled for call in warms) if warms else None,
            verdict=verdict.worst(call.verdict for call in warms),
            cold=FirstCall(first_call_s=median(call.first_call_s for call in colds)),
            warm=FirstCall(first_call_s=median(call.first_call_s for call in warms)),
            steady=summarize_steady([call.steady for call in warms if call.steady]),
            cold_steady=summarize_steady([call.steady for call in colds if call.steady]),
        )
        for name, (colds, warms) in calls.items()
    ]


def calls_to_pay(extra_s: float, our_call_s: float, their_call_s: float) -> int | None:
    """Return after how many calls a start that is `extra_s` longer has paid, or None for never."""
    if our_call_s >= their_call_s:
        return None
    return 1 + max(math.ceil(extra_s / (their_call_s - our_call_s)), 0)


def break_even(result: Result, eager: Result) -> BreakEven | None:
    """On the first shape, by wall time: the first call, and then steady state."""
    ours, theirs = call_timing(result), call_timing(eager)
    if not ours or not theirs or result.device != eager.device:
        return None
    if ours.is_about(theirs):
        return None  # neither a number nor "never" would be known

    def calls(compiled: Times | None, plain: Times | None) -> int | None:
        assert compiled and plain and compiled.first_run_s and plain.first_run_s
        return calls_to_pay(compiled.first_run_s - plain.first_run_s, ours.time_s, theirs.time_s)

    return BreakEven(
        against=eager.id,
        cold_calls=calls(result.cold, eager.cold),
        warm_calls=calls(result.warm, eager.warm),
    )


def call_timing(result: Result) -> Timing | None:
    """Return the steady wall time of a call of the first shape, if it was measured."""
    first = result.shapes[0].steady if result.shapes and result.status == "ok" else None
    if first is None or not first.wall_s:
        return None
    return Timing(first.wall_s, first.wall.noise_s if first.wall else 0.0)


def start_timing(result: Result, state: str) -> Timing | None:
    """Return the time from the spawn to the answer of the "cold" or the "warm" starts."""
    medians = getattr(result, state)
    if not (medians and medians.answer_s):
        return None
    starts = (getattr(sample, state) for sample in result.samples)
    times_s = [start.answer_s for start in starts if start and start.answer_s] or [0.0]
    return Timing(medians.answer_s, (max(times_s) - min(times_s)) / 2)


def largest_saving(result: Result) -> Saving | None:
    """Return the largest part of the warm start that is the compiler's, or missing bytecode."""
    warm = result.warm
    if not warm or result.eager or result.variant:
        return None
    cures = advice_by_part(result)
    part = max(cures, key=lambda name: warm.parts.get(f"{name}_s", 0.0))
    saves_s = warm.parts.get(f"{part}_s", 0.0)
    if saves_s < WORTH_SAYING_S:
        return None
    return Saving(part=part, saves_s=saves_s, advice=cures[part])


def advice_by_part(result: Result) -> dict[str, str]:
    """Return how to remove each part of this result's warm start, where that is known."""
    cures = dict(SAVINGS)
    for integration in integrations_of(result):
        routes = integration.framework.routes if integration.framework else ()
        cures |= PACKAGE_SAVINGS if any(route.build == "export" for route in routes) else {}
        cures |= integration.savings
    see_routes = ROUTES_OF_COMMAND if result.command else SEE_ROUTES
    return {part: advice.replace(SEE_ROUTES, see_routes) for part, advice in cures.items()}


def integrations_of(result: Result) -> list[Integration]:
    """Return the integrations whose caches the result's starts used."""
    starts = [start for each in result.samples for start in (each.cold, each.warm) if start]
    return registry.owners(name for start in starts for name in start.layers)
