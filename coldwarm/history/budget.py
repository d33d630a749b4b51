"""Budgets: absolute limits on figures, which need no history."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, get_type_hints

from msgspec.structs import replace

from coldwarm.errors import BadInput, suggest
from coldwarm.history import metrics, observations
from coldwarm.history.changes import WHOLE_RUN, Change
from coldwarm.results.model import Result, Run, Times
from coldwarm.value_text import amount, listed

RECOMPILES = "recompiles"
_SCALES: dict[metrics.Unit, dict[str, float]] = {
    "s": {"s": 1, "ms": 1e-3, "us": 1e-6, "\N{MICRO SIGN}s": 1e-6, "ns": 1e-9, "min": 60},
    "bytes": {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30},
}
_LIMIT = re.compile(r"([0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?)\s*(\w*)", re.IGNORECASE)


class Budget(NamedTuple):
    """A figure's name, such as "warm.ready_s", and its limit in seconds, bytes or graphs."""

    figure: str
    limit: float


def figures() -> list[str]:
    """Return the figures that take a budget. They include every number that a start has."""
    hints = get_type_hints(Times)
    numbers = [name for name, hint in hints.items() if hint in (int | None, float | None)]
    of_starts = [f"{state}.{name}" for state in metrics.STATES for name in numbers]
    return [*of_starts, "cache_bytes", "steady.wall_s", "steady.device_s", RECOMPILES]


def parse(text: str) -> Budget:
    """Read FIGURE=LIMIT, as in warm.ready_s=10, warm.ready_s=500ms or cache_bytes=2GB."""
    figure, equals, limit = (part.strip() for part in text.partition("="))
    if not equals:
        raise BadInput(f"--budget {text!r} has no limit. Write it as in --budget warm.ready_s=10.")
    if figure not in (known := figures()):
        meant = f"warm.{figure}" if f"warm.{figure}" in known else figure
        raise BadInput(f"--budget: there is no figure {figure!r}. {suggest(meant, known)}")
    if figure == RECOMPILES:
        if not re.fullmatch(r"[0-9]{1,9}", limit):
            raise BadInput(f"--budget {figure}: {limit!r} is no limit. Give a whole number.")
        return Budget(figure, int(limit))
    scales = _SCALES[metrics.unit_of(figure)]
    found = _LIMIT.fullmatch(limit)
    by_suffix = {"": 1.0} | {suffix.lower(): scale for suffix, scale in scales.items()}
    value = float(found[1]) * by_suffix.get(found[2].lower(), math.nan) if found else math.nan
    if not math.isfinite(value):
        raise BadInput(
            f"--budget {figure}: {limit!r} is no limit. Give a number, "
            f"alone or with one of these units: {', '.join(scales)}."
        )
    return Budget(figure, value)


def judge(run: Run, budgets: Iterable[Budget]) -> list[Change]:
    """Return one regression for each figure that is over its budget, missing or spoiled."""
    changes = []
    for budget in budgets:
        results = _limited(run.results, budget)
        if not results:
            changes.append(_broken(WHOLE_RUN, budget, "", None, "no result has this figure"))
        changes += [change for result in results for change in _judge(result, budget)]
    return changes


def gated(results: Sequence[Result]) -> list[Result]:
    """Exempt eager baselines, drills, routes and changes of code, unless nothing else ran.

    What `tune` starts from is exempt too, since it is slow on purpose.
    """
    ran = [result for result in results if result.status != "skipped" or result.asked_for]
    others = [each for each in ran if not each.trade]
    tuned = [each for each in others if (each.made_by, each.variant) != ("tune", "as-is")]
    plain = [each for each in ran if not each.variant] or tuned or others
    return [result for result in plain if not result.eager] or plain


def _limited(results: Sequence[Result], budget: Budget) -> list[Result]:
    found = gated(results)
    if budget.figure.startswith("warm."):  # An image's start as shipped is stored as a warm one.
        shipped = (each for each in results if (each.made_by, each.variant) == ("exec", "as-is"))
        found += [each for each in shipped if each not in found]
    on_device = "device" in budget.figure
    return [result for result in found if not (on_device and result.device == "cpu")]


def _judge(result: Result, budget: Budget) -> Iterator[Change]:
    if result.status != "ok":
        yield _broken(result.id, budget, "", None, f"not measured, since it is {result.status}")
        return
    if budget.figure == RECOMPILES:
        if why := _too_many_graphs(result, budget.limit):
            yield replace(_broken(result.id, budget, "", None, why), unit=None)
        return
    unit = metrics.unit_of(budget.figure)
    for shape, value in _values(result, budget.figure).items():
        if value is None:
            yield _broken(result.id, budget, shape, None, "not measured")
        elif unit == "s" and observations.busy(result) is not None:
            yield _broken(result.id, budget, shape, value, observations.SPOILED)
        elif value > budget.limit:
            excess, limit = amount(value - budget.limit, unit), amount(budget.limit, unit)
            yield _broken(result.id, budget, shape, value, f"{excess} over the limit of {limit}")


def _too_many_graphs(result: Result, limit: float) -> str | None:
    if result.recompiles is None:
        return "not measured, since its graphs could not be counted"
    rows = sorted(result.compiled or (), key=lambda row: -row.graphs)
    named = listed(f"{row.name} made {row.graphs} graphs" for row in rows if row.graphs > 1)
    is_over = result.recompiles > limit
    return f"{result.recompiles}, over the limit of {limit}: {named}" if is_over else None


def _values(result: Result, figure: str) -> dict[str, float | None]:
    """Return the figure's values by shape. A figure of the whole start has an empty shape."""
    group, _, name = figure.rpartition(".")
    if group == "steady":
        found = {shape.name: getattr(shape.steady, name, None) for shape in result.shapes}
        return found or {"": None}
    return {"": getattr(getattr(result, group) if group else result, name, None)}


def _broken(result_id: str, budget: Budget, shape: str, value: float | None, why: str) -> Change:
    subject = f"{budget.figure}[{shape}]" if shape else budget.figure
    return Change(
        id=result_id,
        subject=f"budget[{subject}]",
        title=f"budget for {subject}",
        outcome="broken",
        regression=True,
        unit=metrics.unit_of(budget.figure),
        after=value,
        detail=why,
    )
