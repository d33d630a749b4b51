"""Budgets: absolute limits on figures, which need no history."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from msgspec import inspect

from coldwarm import value_text
from coldwarm.errors import BadInput, suggest
from coldwarm.history import metrics, observations
from coldwarm.history.changes import WHOLE_RUN, Change
from coldwarm.results.model import Result, Run, Times

Unit = Literal["s", "bytes"]

_SCALES: dict[Unit, dict[str, float]] = {
    "s": {"s": 1, "ms": 1e-3, "us": 1e-6, "\N{MICRO SIGN}s": 1e-6, "ns": 1e-9, "min": 60},
    "bytes": {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30},
}
_LIMIT = re.compile(r"([0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?)\s*(\w*)", re.IGNORECASE)


class Budget(NamedTuple):
    figure: str  # as in "warm.ready_s"
    limit: float  # in the figure's unit

    @property
    def unit(self) -> Unit:
        return _unit(self.figure)


def figures() -> list[str]:
    """The figures that take a budget. Every number of a start is one, as the model has them."""
    described = inspect.type_info(Times)
    assert isinstance(described, inspect.StructType)
    numbers = [field.name for field in described.fields if _is_number(field.type)]
    of_starts = [f"{state}.{name}" for state in get_args(metrics.State) for name in numbers]
    return [*of_starts, "cache_bytes", "steady.wall_s", "steady.device_s"]


def parse(text: str) -> Budget:
    """Read FIGURE=LIMIT, as in warm.ready_s=10, warm.ready_s=500ms or cache_bytes=2GB."""
    figure, equals, limit = (part.strip() for part in text.partition("="))
    if not equals:
        raise BadInput(f"--budget {text!r} has no limit. Write it as in --budget warm.ready_s=10.")
    if figure not in (known := figures()):
        meant = f"warm.{figure}" if f"warm.{figure}" in known else figure
        raise BadInput(f"--budget: there is no figure {figure!r}. {suggest(meant, known)}")
    scales = _SCALES[_unit(figure)]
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
    """One regression for each figure that is over its budget, missing or spoiled."""
    changes = []
    for budget in budgets:
        bound = _bound(run.results, budget)
        if not bound:
            changes.append(_broken(WHOLE_RUN, budget, "", None, "no result has this figure"))
        changes += [change for result in bound for change in _judge(result, budget)]
    return changes


def _bound(results: Sequence[Result], budget: Budget) -> list[Result]:
    """Eager baselines, drills and routes are there for comparison, unless they are all there is."""
    ran = [result for result in results if result.status != "skipped" or result.asked_for]
    plain = [result for result in ran if not result.variant] or ran
    compiled = [result for result in plain if not result.eager] or plain
    on_device = "device" in budget.figure
    return [result for result in compiled if not (on_device and result.device == "cpu")]


def _judge(result: Result, budget: Budget) -> Iterator[Change]:
    if result.status != "ok":
        yield _broken(result.id, budget, "", None, f"not measured, since it is {result.status}")
        return
    show = value_text.seconds if budget.unit == "s" else value_text.size
    for shape, value in _values(result, budget.figure).items():
        if value is None:
            yield _broken(result.id, budget, shape, None, "not measured")
        elif budget.unit == "s" and observations.busy(result) is not None:
            yield _broken(result.id, budget, shape, value, observations.SPOILED)
        elif value > budget.limit:
            over = f"{show(value - budget.limit)} over the limit of {show(budget.limit)}"
            yield _broken(result.id, budget, shape, value, over)


def _values(result: Result, figure: str) -> dict[str, float | None]:
    """By the name of the shape, which is empty for a figure of the whole start."""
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
        unit=budget.unit,
        after=value,
        detail=why,
    )


def _unit(figure: str) -> Unit:
    return "s" if figure.endswith("_s") else "bytes"


def _is_number(kind: inspect.Type) -> bool:
    if isinstance(kind, inspect.UnionType):
        return any(map(_is_number, kind.types))
    return isinstance(kind, inspect.IntType | inspect.FloatType)
