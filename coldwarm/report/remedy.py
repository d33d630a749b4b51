"""What would most shorten a warm start that has no miss: a setting, or a change of code."""

from typing import NamedTuple

from coldwarm import registry
from coldwarm.judge.summary import advice_by_part, integrations_of
from coldwarm.results.model import Result, Times
from coldwarm.results.timeline import Top
from coldwarm.timeline.labels import phrase, things
from coldwarm.value_text import seconds

LEAST_S, LEAST_SHARE = 0.1, 0.05  # No remedy is offered for a smaller cost.
EASIER = 2  # A setting is preferred to a change of code that could gain up to this much more.
TUNED_ANYWHERE = ("gc", "bytecode")
DO_ONCE = "No setting shortens that. If its result is always the same, store it once and load it."
CHANGES = {
    "program": DO_ONCE,
    "children": DO_ONCE,
    "waiting": "Take that wait out of the start, or move it to the background.",
}
SLEEP = "No setting shortens that. Take the sleep out, or wait for the event itself."
IMPORT_LATER = "If the start can do without it, import it where it is first used."


class Remedy(NamedTuple):
    text: str
    is_setting: bool = False  # `tune` may find one.


def remedy(result: Result, warm: Times) -> Remedy:
    least_s = max(LEAST_S, LEAST_SHARE * (warm.answer_s or 0.0))
    tunable_s = _tunable_s(result, warm)
    # A finding's advice is known to cure it, whereas a setting has yet to be tried.
    found = max(result.findings, key=lambda each: each.cost_s or 0.0, default=None)
    if found and (found.cost_s or 0.0) >= max(least_s, tunable_s / EASIER):
        cost_s = min(found.cost_s or 0.0, warm.answer_s or 0.0)
        return Remedy(f"[{found.code}] costs it up to {seconds(cost_s)}. {found.advice}")
    if not (largest := next(iter(things(warm.top)), None)):
        return Remedy("", tunable_s >= least_s or result.verdict == "hit")
    estimate = "about " if largest.sampled is True else ""
    cost = f"{phrase(largest.part, largest.name)}, {estimate}{seconds(largest.spent_s)}"
    text, change = f"Its largest cost: {cost}.", _change(largest, result)
    if change and largest.spent_s >= max(least_s, EASIER * tunable_s):
        return Remedy(f"{text} {change}")
    # A cache that hits is worth shipping, which is the first thing that `tune` does.
    return Remedy(text, tunable_s >= least_s or result.verdict == "hit")


def _tunable_s(result: Result, warm: Times) -> float:
    """Return the seconds that the cures which `tune` tries by default are meant to remove."""
    starts = [start for each in result.samples for start in (each.cold, each.warm) if start]
    layers = {name for start in starts for name in start.layers}
    cures = (cure for each in registry.integrations() for cure in each.cures if not cure.risk)
    parts = {part for cure in cures if layers.intersection(cure.layers) for part in cure.parts}
    return sum(warm.parts.get(f"{part}_s", 0.0) for part in {*parts, *TUNED_ANYWHERE})


def _change(cost: Top, result: Result) -> str:
    if cost.part == "imports":
        is_needed = result.verdict != "none" or cost.name in registry.packages()
        return "" if is_needed else IMPORT_LATER
    if cost.name.startswith("sleep in "):
        return SLEEP
    for each in registry.integrations():  # Its library waited, and it has a cure for that wait.
        for cure in each.cures if each.name in f"{cost.name} {cost.where}" else ():
            if cost.part == "waiting" and cost.part in cure.parts:
                return f"`coldwarm tune --cure {cure.name}` tries a setting: {cure.title}."
    if any(cost.part in each.savings for each in integrations_of(result)):
        return advice_by_part(result)[cost.part]
    return CHANGES.get(cost.part, "")
