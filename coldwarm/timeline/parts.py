"""Split a start's time in two ways, each of which adds up to `ready_s`."""

from collections import defaultdict
from typing import NamedTuple

from coldwarm.evidence.model import Evidence
from coldwarm.protocol.parts import PARTS
from coldwarm.timeline import lanes
from coldwarm.timeline.attribution import StartTimeline
from coldwarm.timeline.faults import logging_faults
from coldwarm.timeline.model import flatten


class Interval(NamedTuple):
    began: float
    ended: float
    part: str


def phases(evidence: Evidence) -> dict[str, float]:
    with logging_faults("the phases of a start"):
        return {f"{name}_s": ended - began for name, began, ended in lanes.phases(evidence)}
    return {}


def parts(evidence: Evidence) -> dict[str, float]:
    """Split the time along the critical path, so that work beside it is not counted."""
    if evidence.ready is not None:
        with logging_faults("the parts of a start"):
            path = [Interval(s.began, s.ended, s.cost.part) for s in StartTimeline(evidence).path]
            totals = attribute([Interval(evidence.spawned, evidence.ready, "other")], path)
            return {f"{part}_s": totals[part] for part in PARTS if totals.get(part)}
    return {}


def attribute(background: list[Interval], work: list[Interval]) -> dict[str, float]:
    """Share out the time of `background`, whose intervals follow one another."""
    totals: dict[str, float] = defaultdict(float)
    for began, ended, owner in flatten(background, work):
        totals[owner.part] += ended - began
    return totals
