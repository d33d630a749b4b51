"""One shape's steady state over several starts."""

import math
import statistics
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from coldwarm.judge.statistics import median
from coldwarm.results.steady import CrossCheck, GpuState, Spread, Steady

MEDIANS = (
    "window_s",
    "setup_s",
    "second_call_s",
    "third_call_s",
    "graph_replay_s",
    "compiling_s",
    "copy_bytes_per_second",
)


def summarize(per_start: list[Steady]) -> Steady | None:
    """Join one shape's figures from several starts into their medians, with the worst problems."""
    timed = [steady for steady in per_start if steady.wall_s is not None]
    if not timed:
        return per_start[0] if per_start else None
    # Times by different methods are not averaged.
    with_device = [steady for steady in timed if steady.device_s is not None]
    method = statistics.mode(steady.method for steady in with_device or timed)
    alike = [steady for steady in with_device or timed if steady.method == method]

    def of_all(key: str) -> list[Any]:
        return known(getattr(steady, key) for steady in per_start)

    return replace(
        alike[0],
        wall_s=median(steady.wall_s for steady in timed),
        wall=_pooled([(steady.wall_s, steady.wall) for steady in timed]),
        device_s=median(steady.device_s for steady in alike),
        device=_pooled([(steady.device_s, steady.device) for steady in alike]),
        check=_check(known(steady.check for steady in alike)),
        launch_bound=_majority(of_all("launch_bound")),
        settled=any(of_all("settled")) if of_all("settled") else None,
        gpu=worst_state(of_all("gpu")),
        files=[path for steady in per_start for path in steady.files],
        refusals=list(dict.fromkeys(text for steady in per_start for text in steady.refusals)),
        **{key: median(of_all(key)) for key in MEDIANS},
        **{key: next(iter(of_all(key)), None) for key in ("profile", "error", "no_graph_replay")},
    )


def _pooled(starts: list[tuple[float | None, Spread | None]]) -> Spread | None:
    medians, spreads = (known(column) for column in zip(*starts, strict=True))
    if not spreads:
        return None
    return Spread(
        q1_s=statistics.median(spread.q1_s for spread in spreads),
        q3_s=statistics.median(spread.q3_s for spread in spreads),
        mean_s=statistics.fmean(spread.mean_s for spread in spreads),
        samples=sum(spread.samples for spread in spreads),
        calls=sum(spread.calls for spread in spreads),
        lowest_s=min(medians),
        highest_s=max(medians),
    )


def _check(checks: list[CrossCheck]) -> CrossCheck | None:
    if not checks:
        return None
    method = statistics.mode(check.method for check in checks)
    alike = [check for check in checks if check.method == method]
    return replace(
        alike[0],
        device_s=statistics.median(check.device_s for check in alike),
        agrees=not _majority([not check.agrees for check in alike]),
    )


def worst_state(states: list[GpuState]) -> GpuState | None:
    if not states:
        return None
    others = known(state.other_processes for state in states)
    slowest = min(states, key=lambda state: (state.sm_mhz or math.inf, not state.throttled_by))
    return replace(slowest, other_processes=max(others, default=None))


def known(values: Iterable[Any]) -> list[Any]:
    return [value for value in values if value is not None]


def _majority(flags: list[bool]) -> bool | None:
    return 2 * sum(flags) > len(flags) if flags else None
