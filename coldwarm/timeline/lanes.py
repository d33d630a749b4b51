"""Lay out a start's evidence in lanes."""

import bisect
import dataclasses
import itertools
from collections import defaultdict
from typing import get_args

from coldwarm.evidence.model import CompilerRun, Evidence
from coldwarm.protocol.events import Graph, Span, Wait
from coldwarm.protocol.parts import PHASES
from coldwarm.timeline import naming
from coldwarm.timeline.model import Cost, IdlePeriod, LaneBar, ProcessNode, ThreadLane
from coldwarm.timeline.processes import pool_wait_s, processes

# A phase's time goes to these parts, unless a probe says more.
PHASE_PARTS = {"import": "imports", "compile_call": "other", "first_call": "first_run"}
WAITS = get_args(Wait)
POINTS = ("spawn", "start", "listen", "end")
LONGEST_POLL_S = 0.02  # Two waits count as one if less work than this lies between them.
POOL_WAIT = "mostly a wait for the compiler's idle workers"


def phases(evidence: Evidence) -> list[tuple[str, float, float]]:
    """Return a scenario's phases, each with its name, beginning and end."""
    # A start that was restored from a snapshot has gone through no phase.
    if evidence.ready is None or not evidence.calls or "interpreter" not in evidence.marks:
        return []
    # The clock starts a moment after the builder's mark, and that moment goes to the builder.
    ends = {**evidence.marks, "build": evidence.calls[0].began, "first_call": evidence.ready}
    edges = [evidence.spawned, *(ends[phase] for phase in PHASES)]
    return [(name, *pair) for name, pair in zip(PHASES, itertools.pairwise(edges), strict=True)]


def lanes(evidence: Evidence) -> list[ThreadLane]:
    """Return all lanes of a start. The first is the main thread of the command's own process."""
    moments = (evidence.spawned, evidence.ready, evidence.exited, *(s.t for s in evidence.spans))
    end = max(moment for moment in moments if moment is not None)
    tree = processes(evidence, end)
    by_process = defaultdict(list)
    for span in evidence.spans:
        by_process[span.pid].append(span)
    builds = {build.pid: build for build in evidence.builds}
    pythons = {each.pid: each for each in reversed(evidence.processes)}
    graphs = defaultdict(list)
    for graph in evidence.graphs:
        graphs[graph.pid].append(graph)
    for process in tree:
        python = pythons.get(process.pid)
        spans = _threads(process, by_process[process.pid], python.tid if python else process.pid)
        for lane in process.lanes:
            _add_background(
                lane, evidence, builds.get(process.pid), python.t if python else None, end
            )
            if not (process.is_helper and lane.thread):
                _add_bars(lane, spans[lane.tid], graphs[process.pid])
                _add_exit(lane, spans[lane.tid], evidence)
    _link(tree, evidence)
    _add_builds(tree, evidence)
    return [lane for process in tree for lane in process.lanes]


def _threads(process: ProcessNode, spans: list[Span], main: int) -> dict[int, list[Span]]:
    """Make the process's lanes, and return the spans of each. `main` is its main thread."""
    made = {main: ThreadLane(process, main, process.began, process.ended)}
    finished = {(span.tid, span.began) for span in spans if not span.unfinished}
    own = defaultdict(list)
    for span in spans:
        if span.kind == "start" and span.other:
            made[span.other] = ThreadLane(process, span.other, span.began, process.ended, span.name)
            made[span.other].is_users = span.users
    for span in spans:
        if span.tid not in made and span.kind == "gc":  # A collection stops every thread.
            span = dataclasses.replace(span, tid=main)
        if span.tid not in made:
            made[span.tid] = ThreadLane(process, span.tid, span.began, process.ended, "(native)")
        lane = made[span.tid]
        lane.began = min(lane.began, max(span.began, process.began))
        if span.kind == "end" and lane.thread:
            lane.ended = span.t
        if not span.unfinished:
            own[span.tid].append(span)
        elif (span.tid, span.began) not in finished:
            own[span.tid].append(dataclasses.replace(span, t=process.ended))
    for span in spans:
        if span.kind == "start" and span.other:
            made[span.other].started_by = made[span.tid]
    process.lanes = list(made.values())
    return own


def _add_background(
    lane: ThreadLane,
    evidence: Evidence,
    build: CompilerRun | None,
    python: float | None,
    end: float,
) -> None:
    """Fill a lane's background. `python` is when Python began to run in its process, if it did."""
    process, is_root = lane.process, lane.process.parent is None
    name = f"thread {lane.thread} of {process.name}" if lane.thread else process.name
    own = Cost("program", name, unnamed=True)
    if build and not process.is_python:
        lane.background = [LaneBar(lane.began, lane.ended, _building(build))]
    elif process.is_helper:
        lane.background = [LaneBar(lane.began, lane.ended, Cost("compile", name))]
    elif lane.thread:
        lane.background = [LaneBar(lane.began, lane.ended, own)]
    elif is_root and (steps := phases(evidence)):
        for phase, began, ended in [*steps, ("program", steps[-1][2], lane.ended)]:
            part = PHASE_PARTS.get(phase, phase)
            cost = Cost(part, name, unnamed=part != "interpreter")
            lane.background.append(LaneBar(began, ended, cost))
    else:
        native = own if is_root else Cost("children", name)
        # Whatever is not Python, a shell above all, is taken to wait for its children.
        before = LaneBar(
            lane.began, python or lane.ended, Cost("interpreter", name) if python else native
        )
        before.idle = IdlePeriod(before.began, before.ended)
        lane.background = [before, *([LaneBar(python, lane.ended, own)] if python else [])]
    if is_root and not lane.thread and evidence.entered:
        lane.background[0].began = entered = min(evidence.entered, lane.background[0].ended)
        lane.background.insert(0, LaneBar(lane.began, entered, Cost("container", "the engine")))
    if is_root and not lane.thread and lane.ended < end:  # The command left a server running.
        lane.background.append(LaneBar(lane.ended, end, own, idle=IdlePeriod(lane.ended, end)))


def _building(build: CompilerRun, where: str = "") -> Cost:
    return Cost("toolchain" if build.role == "toolchain" else "compile", build.program, where)


def _add_bars(lane: ThreadLane, spans: list[Span], graphs: list[Graph]) -> None:
    by_id = {graph.graph: graph for graph in graphs}
    own_graphs = [graph for graph in graphs if graph.tid == lane.tid]
    around: list[LaneBar] = []
    latest_wait = None
    for span in sorted(spans, key=lambda span: (span.began, -span.t)):
        if span.kind in POINTS:
            continue
        while around and around[0].ended <= span.began:
            del around[0]
        graph = by_id.get(span.graph)
        if not graph and span.part == "tracing":  # Some trace a function before naming it.
            following = bisect.bisect_left(own_graphs, span.t, key=lambda graph: graph.t)
            graph = own_graphs[following] if following < len(own_graphs) else None
            span = dataclasses.replace(span, graph=graph.graph if graph else None)
        background = next(
            (bar for bar in lane.background if span.began < bar.ended), lane.background[-1]
        )
        cost = naming.cost(span, around, graph, lane, background.cost)
        ended = min(span.t, around[0].ended if around else lane.ended)
        bar = LaneBar(span.began, ended, cost, span, around[0] if around else None)
        if span.kind in WAITS and (span.kind == "lock" or not in_compiler(bar)):
            bar.idle = _idle(bar, latest_wait)
            latest_wait = bar
        lane.bars.append(bar)
        around.insert(0, bar)


def _add_exit(lane: ThreadLane, spans: list[Span], evidence: Evidence) -> None:
    ends = [span.t for span in spans if span.kind == "end"]
    if ends and not lane.thread:
        waits = pool_wait_s(spans, evidence.helpers) > (lane.ended - ends[-1]) / 2
        lane.exit = LaneBar(
            ends[-1], lane.ended, Cost("exit", lane.process.name, POOL_WAIT * waits)
        )


def in_compiler(bar: LaneBar) -> bool:
    """Return whether a bar lies within a compiler's work, whose waits are part of that work."""
    return any(outer.span and outer.span.kind == "work" for outer in bar.ancestors())


def _idle(wait: LaneBar, before: LaneBar | None) -> IdlePeriod:
    if before and before.idle and before.span and wait.span:
        same = (before.span.kind, before.span.where) == (wait.span.kind, wait.span.where)
        gap = wait.began - before.idle.ended
        if gap < 0 or (same and gap < LONGEST_POLL_S):
            idle = before.idle
            idle.ended, idle.count = max(idle.ended, wait.ended), idle.count + 1
            idle.longest_s = max(idle.longest_s, before.seconds)
            return idle
    return IdlePeriod(wait.began, wait.ended)


def _link(tree: list[ProcessNode], evidence: Evidence) -> None:
    """Say which thread started each process."""
    starters = {span.other: span.tid for span in evidence.spans if span.kind == "spawn"}
    starters |= {each.pid: each.forked_by for each in evidence.processes if each.forked_by}
    threads = {(process, lane.tid): lane for process in tree for lane in process.lanes}
    for process in tree:
        if parent := process.parent:
            starter = (parent, starters.get(process.pid, 0))
            process.lanes[0].started_by = threads.get(starter, parent.lanes[0])
        for lane in process.lanes[1:]:
            lane.started_by = lane.started_by or process.lanes[0]


def _add_builds(tree: list[ProcessNode], evidence: Evidence) -> None:
    """Show a compiler's run on the lanes that it held up, where the path would not find it."""
    by_pid = {process.pid: process for process in tree}
    spawned = {span.other for span in evidence.spans if span.kind == "spawn"}
    waits = {
        lane: [b for b in lane.bars if b.span and b.span.kind in WAITS and not b.idle]
        for process in tree
        for lane in process.lanes
    }
    ends = {lane: list(itertools.accumulate((b.ended for b in waits[lane]), max)) for lane in waits}
    for build in evidence.builds:
        process = by_pid[build.pid]
        line = [process, *process.ancestors()]
        owner = next((p for p in line[1:] if p.is_python and not p.is_helper), None)
        if owner is None:
            continue
        began, ended = process.began, process.ended
        child = line[line.index(owner) - 1]
        if child.pid not in spawned and not child.is_python:  # Native code ran it, and waited.
            owner.lanes[0].bars.append(LaneBar(began, ended, _building(build)))
            process.is_shown_on_waiter = True
            continue
        for lane in owner.lanes:
            last = bisect.bisect_left(waits[lane], ended, key=lambda wait: wait.began)
            for wait in waits[lane][bisect.bisect_right(ends[lane], began) : last]:
                if began < wait.ended:
                    # The bar begins just inside the wait, so that it counts as the inner one.
                    overlap = max(began, wait.began + 1e-7), min(ended, wait.ended)
                    cost = _building(build, wait.cost.where)
                    if wait.cost.part == "toolchain":
                        cost = cost._replace(part="toolchain")
                    lane.bars.append(LaneBar(*overlap, cost, around=wait))
                    process.is_shown_on_waiter = True
