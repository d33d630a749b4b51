"""Imports and compiles that one process of a start after another does again."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.protocol.parts import COMPILER_PARTS
from coldwarm.results.findings import Finding
from coldwarm.timeline import workers
from coldwarm.timeline.attribution import StartTimeline
from coldwarm.timeline.faults import logging_faults
from coldwarm.timeline.graphs import graph_of
from coldwarm.timeline.model import Cost, ProcessNode
from coldwarm.value_text import counted, listed, seconds

LEAST_S, LEAST_SHARE = 0.25, 0.1  # The repeats must cost both, in seconds and of the start.
IMPORTING = ("imports", "compiler_imports", "bytecode")
MOST_LINES = 5
ONE_PROCESS = (
    "Do these steps in one Python process: import each one's function and call it, instead of "
    "starting a new Python for it."
)
ONE_POOL = (
    "Start the processes once, and give them all the work, as one Pool or ProcessPoolExecutor "
    "outside the loop does."
)
THEN_FORK = " Or import it in the parent first, and then fork."  # A later fork can deadlock.
WHILE_LOADING = (
    "Each worker does this for its own first request. Do it while the application loads, so that "
    "the workers do it side by side before they take requests."
)
WORKER_LOST = (
    "The server replaced a worker that was still loading; its log says why. The usual causes are "
    "too little memory, and a short --timeout (gunicorn) or --timeout-worker-healthcheck (uvicorn)."
)


class Work(NamedTuple):
    verb: str
    name: str
    where: str = ""  # Functions of one name are told apart by the line that calls them.


@dataclass(eq=False)
class Share:
    """One process's share of a piece of work."""

    process: ProcessNode
    stretches: list[tuple[float, float]] = field(default_factory=list)
    keys: set[str | None] = field(default_factory=set)  # These are modules, or keys of a cache.
    on_path_s: float = 0.0
    repeats: "Share | None" = None  # This share had the same work half done when this one began.

    @property
    def halfway(self) -> float:
        left_s = sum(ended - began for began, ended in self.stretches) / 2
        for began, ended in sorted(self.stretches):
            if ended - began >= left_s:
                return began + left_s
            left_s -= ended - began
        return math.inf


def findings(cold: Evidence, warm: Evidence) -> Iterator[Finding]:
    """Report the warm start's repeats, or else those of a cold start that lost a worker."""
    with logging_faults("the work that a start repeats"):
        if found := _finding(warm, "warm") or (_lost_a_worker(cold) and _finding(cold, "cold")):
            yield found


def _lost_a_worker(start: Evidence) -> bool:
    every = workers.among(start.processes, start.spans, start.accepting)
    return any(each.ready is None for each in set(every) - set(workers.of_start(start)))


def _finding(start: Evidence, which: str) -> Finding | None:
    if len(start.processes) < 2:
        return None
    timeline, serving = StartTimeline.of(start), {e.pid: e.ready for e in workers.of_start(start)}
    repeats = {
        work: [each for each in found if each.on_path_s]
        for work, shares in _shares(timeline).items()
        if _are_avoidable(found := _repeats(shares, serving), start, serving)
    }
    costs = {work: sum(each.on_path_s for each in found) for work, found in repeats.items()}
    total_s, whole_s = sum(costs.values()), sum(s.ended - s.began for s in timeline.whole_path)
    if total_s < max(LEAST_S, LEAST_SHARE * whole_s):
        return None
    largest = sorted((w for w in costs if costs[w]), key=lambda work: -costs[work])[:MOST_LINES]
    work, last = largest[0], repeats[largest[0]][-1]
    spawns = {span.other: span for span in start.spans if span.kind == "spawn"}
    spawn = spawns.get(last.process.pid)
    place = f" (started at {spawn.where})" if spawn and spawn.where else ""
    return Finding(
        code="repeated-work",
        message=f"In the {which} start, one process after another {work.verb} {work.name} again: "
        f"{counted(len(repeats[work]), 'time')} after the first, in "
        f"{listed(each.process.name for each in repeats[work])}{place}. "
        f"Repeated work took {seconds(total_s)} of {seconds(whole_s)}.",
        advice=_cure(start, work, last, spawn.starter if spawn else "", serving),
        cost_s=total_s if which == "warm" else None,
        lines=[
            f"{seconds(costs[each])}: {each.verb} {each.name} "
            + counted(len(repeats[each]), "more time")
            for each in largest
            if total_s / 20 <= costs[each] < 0.95 * total_s
        ],
    )


def _cure(
    start: Evidence, work: Work, share: Share, starter: str, serving: dict[int, float | None]
) -> str:
    if share.process.pid in serving and _lost_a_worker(start):
        return WORKER_LOST
    if share.process.pid in serving and share.repeats and share.repeats.process.pid in serving:
        return WHILE_LOADING
    known = (pair for each in registry.integrations() for pair in each.starters.items())
    usual = ONE_POOL + THEN_FORK * (work.verb == "imported") if starter else ONE_PROCESS
    return next((advice for prefix, advice in known if starter.startswith(prefix)), usual)


def _work(cost: Cost, process: ProcessNode) -> Work | None:
    if not process.is_python or process.is_helper or cost.unnamed:
        return None
    if cost.part in IMPORTING:
        return Work("imported", cost.name)
    return (
        Work("compiled or loaded", cost.name, cost.where) if cost.part in COMPILER_PARTS else None
    )


def _shares(timeline: StartTimeline) -> dict[Work, list[Share]]:
    of_process, of_graph = defaultdict(set), defaultdict(set)
    for lookup in timeline.evidence.lookups:
        of_process[lookup.pid].add(lookup.key)
        of_graph[lookup.pid, lookup.graph].add(lookup.key)
    found: dict[Work, dict[ProcessNode, Share]] = defaultdict(dict)
    for lane in timeline.lanes:
        for began, ended, bar in lane.segments:
            if work := _work(bar.cost, lane.process):
                share = found[work].setdefault(lane.process, Share(lane.process))
                share.stretches.append((began, ended))
                if work.verb != "imported":
                    share.keys |= of_graph[lane.process.pid, graph_of(bar)]
                elif bar.span and bar.span.kind == "import":
                    share.keys.add(bar.span.name)
    for work, shares in found.items():
        for share in shares.values():
            if work.verb != "imported" and not share.keys:  # Tracing has no key of its own.
                share.keys = of_process[share.process.pid] or {None}
    for step in timeline.whole_path:
        work = _work(step.cost, step.lane.process)
        if work and step.lane.process in found[work]:
            found[work][step.lane.process].on_path_s += step.ended - step.began
    return {work: list(shares.values()) for work, shares in found.items()}


def _repeats(shares: list[Share], serving: dict[int, float | None]) -> list[Share]:
    """Return the shares of processes that began when another had the same work half done.

    Processes that begin together only work side by side. A worker that is ready begins anew with
    each request.
    """
    first: dict[str | None, tuple[float, Share]] = {}
    for share in sorted(shares, key=lambda share: min(share.stretches)):
        began, halfway = min(share.stretches)[0], share.halfway
        if began < (serving.get(share.process.pid) or math.inf):
            began = share.process.began
        earlier = (first.setdefault(key, (halfway, share)) for key in share.keys)
        done = [other for moment, other in earlier if other is not share and moment <= began]
        share.repeats = done[0] if done else None
    return [share for share in shares if share.repeats]


def _are_avoidable(repeats: list[Share], start: Evidence, serving: dict[int, float | None]) -> bool:
    """Return False for a launcher and the children that it starts at once, such as ranks.

    A server's master is such a launcher only if it runs none of the user's code.
    """
    for share in repeats:
        assert share.repeats
        origin = share.repeats.process
        if origin not in share.process.ancestors() or share.process.began >= repeats[0].halfway:
            return True
        if share.process.pid in serving:
            return any(s.pid == origin.pid and s.kind == "import" and s.where for s in start.spans)
    return False
