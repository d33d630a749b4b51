"""Split a start's time in two ways, each of which adds up to `ready_s`."""

from collections import defaultdict

from coldwarm.evidence.model import Evidence
from coldwarm.protocol.parts import PARTS
from coldwarm.timeline import lanes
from coldwarm.timeline.attribution import StartTimeline
from coldwarm.timeline.faults import logging_faults


def phases(evidence: Evidence) -> dict[str, float]:
    with logging_faults("the phases of a start"):
        return {f"{name}_s": ended - began for name, began, ended in lanes.phases(evidence)}
    return {}


def parts(evidence: Evidence) -> dict[str, float]:
    """Split the time along the critical path, so that work beside it is not counted."""
    totals: dict[str, float] = defaultdict(float)
    with logging_faults("the parts of a start"):
        for step in StartTimeline.of(evidence).path:
            totals[step.cost.part] += step.ended - step.began
    return {f"{part}_s": totals[part] for part in PARTS if part in totals}
