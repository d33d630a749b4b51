"""Split a start's time in two ways, each of which adds up to `ready_s`."""

import heapq
import itertools
from collections import defaultdict
from typing import NamedTuple

from coldwarm.evidence.model import Evidence
from coldwarm.protocol.parts import PARTS, PHASES

# What a phase's time is called where no probe says more.
PHASE_PARTS = {"import": "imports", "compile_call": "other", "first_call": "first_run"}


class Interval(NamedTuple):
    began: float
    ended: float
    part: str


def phases(evidence: Evidence) -> dict[str, float]:
    return {f"{each.part}_s": each.ended - each.began for each in _phase_intervals(evidence)}


def parts(evidence: Evidence) -> dict[str, float]:
    """Each moment goes to the work that began last, so nested timers are not counted twice."""
    if evidence.ready is None:
        return {}
    if evidence.is_command:
        background = _command_intervals(evidence, evidence.ready)
    else:
        background = [
            each._replace(part=PHASE_PARTS.get(each.part, each.part))
            for each in _phase_intervals(evidence)
        ]
    # A helper's imports run beside the program, or inside a span that is counted already.
    work = [Interval(s.began, s.t, s.part) for s in evidence.spans if s.pid not in evidence.helpers]
    work += [
        Interval(build.began, build.ended, "toolchain" if build.role == "toolchain" else "compile")
        for build in evidence.builds
    ]
    totals = attribute(background, work)
    return {f"{part}_s": totals[part] for part in PARTS if totals.get(part)}


def attribute(background: list[Interval], work: list[Interval]) -> dict[str, float]:
    """Share out the time of `background`, whose intervals follow one another."""
    totals: dict[str, float] = defaultdict(float)
    waiting = sorted(work, reverse=True)
    active: list[tuple[float, float, str]] = []
    for stretch in background:
        edges = {t for each in work for t in each[:2] if stretch.began < t < stretch.ended}
        for began, ended in itertools.pairwise(sorted({*stretch[:2], *edges})):
            while waiting and waiting[-1].began <= began:
                new = waiting.pop()
                heapq.heappush(active, (-new.began, new.ended, new.part))
            while active and active[0][1] <= began:
                heapq.heappop(active)
            totals[active[0][2] if active else stretch.part] += ended - began
    return totals


def _phase_intervals(evidence: Evidence) -> list[Interval]:
    if evidence.ready is None or not evidence.calls:
        return []
    # The clock starts a moment after the builder's mark; that moment is the builder's.
    ends = {**evidence.marks, "build": evidence.calls[0].began, "first_call": evidence.ready}
    edges = [evidence.spawned, *(ends[phase] for phase in PHASES)]
    return [
        Interval(*pair, name) for pair, name in zip(itertools.pairwise(edges), PHASES, strict=True)
    ]


def _command_intervals(evidence: Evidence, ready: float) -> list[Interval]:
    if not evidence.processes:
        return [Interval(evidence.spawned, ready, "program")]
    first_python = min(ready, *(process.t for process in evidence.processes))
    return [
        Interval(evidence.spawned, first_python, "interpreter"),
        Interval(first_python, ready, "program"),
    ]
