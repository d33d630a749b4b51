"""Starts as one Chrome trace, which Perfetto opens. Each begins at zero, so that they line up."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from coldwarm.evidence.model import Evidence
from coldwarm.timeline.attribution import StartTimeline, sampled_cost
from coldwarm.timeline.faults import logging_faults
from coldwarm.timeline.labels import phrase
from coldwarm.timeline.model import Cost, LaneBar, ThreadLane
from coldwarm.value_text import printable

Event = dict[str, Any]


class TraceSlice(NamedTuple):
    began: float
    ended: float
    name: str
    cost: Cost


def encode(starts: Iterable[tuple[str, Evidence]], hide: Callable[[str], str] = str) -> bytes:
    """Encode the starts, each under a title such as "cold". `hide` takes secrets out of names."""
    writer = _Writer(lambda text: printable(hide(text)))
    for title, evidence in starts:
        with logging_faults("the trace of a start"):
            writer.add(title, StartTimeline(evidence))
    return msgspec.json.encode({"traceEvents": writer.events, "displayTimeUnit": "ms"}) + b"\n"


class _Writer:
    def __init__(self, clean: Callable[[str], str]) -> None:
        self.events: list[Event] = []
        self._clean = clean
        self._ids = itertools.count(1)  # The ids are made up, since two starts may share real ones.
        self._spawned = 0.0

    def add(self, title: str, start: StartTimeline) -> None:
        self._spawned = start.evidence.spawned
        if start.path:
            pid = self._process(f"{title}: the critical path (inferred)")
            self._track(pid, "waited for", _path(start))
        for process, lanes in itertools.groupby(start.lanes, key=lambda lane: lane.process):
            pid = self._process(f"{title}: {process.label}")
            for lane in lanes:
                name = lane.thread or "main"
                self._track(pid, name, map(_slice, [*lane.background, *lane.bars, *_exit(lane)]))
                self._track(pid, f"{name}, sampled stacks", _samples(start, lane))

    def _process(self, name: str) -> int:
        pid = next(self._ids)
        self._describe("process_name", pid, pid, name=self._clean(name))
        self._describe("process_sort_index", pid, pid, sort_index=pid)
        return pid

    def _describe(self, what: str, pid: int, tid: int, /, **args: object) -> None:
        self.events.append({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": args})

    def _track(self, pid: int, name: str, slices: Iterable[TraceSlice]) -> None:
        """A track's slices must nest, so one that overlaps another goes on a track beside it."""
        timed = [(self._us(each.began), self._us(each.ended), each) for each in slices]
        tracks: list[tuple[int, list[int]]] = []  # Each has the ends of its open slices.
        for began, ended, each in sorted(timed, key=lambda item: (item[0], -item[1])):
            if ended <= began:
                continue
            for _, ends in tracks:
                while ends and ends[-1] <= began:
                    ends.pop()
            track = next((t for t in tracks if not t[1] or ended <= t[1][-1]), None)
            if track is None:
                tracks.append(track := (next(self._ids), []))
                title = name + (", continued" if tracks[1:] else "")
                self._describe("thread_name", pid, track[0], name=self._clean(title))
            track[1].append(ended)
            self.events.append(
                {
                    "ph": "X",
                    "name": self._clean(each.name),
                    "cat": each.cost.part,
                    "pid": pid,
                    "tid": track[0],
                    "ts": began,
                    "dur": ended - began,
                    "args": {"where": self._clean(each.cost.where)} if each.cost.where else {},
                }
            )

    def _us(self, moment: float) -> int:
        return max(0, round(1e6 * (moment - self._spawned)))


def _exit(lane: ThreadLane) -> list[LaneBar]:
    return [lane.exit] if lane.exit else []


def _slice(bar: LaneBar) -> TraceSlice:
    cost, span = bar.cost, bar.span
    if span and span.kind == "import":  # by module, where a result has only the package
        cost = Cost(span.part, span.name, span.where or span.importer)
    elif span and span.part == "waiting" and bar.around and bar.around.cost == cost:
        return TraceSlice(bar.began, bar.ended, f"waiting ({span.kind})", cost)
    return TraceSlice(bar.began, bar.ended, phrase(cost.part, cost.name), cost)


def _path(start: StartTimeline) -> Iterator[TraceSlice]:
    """The lanes that it runs on, and within each what it waited for."""
    for lane, on_lane in itertools.groupby(start.whole_path, key=lambda step: step.lane):
        steps = list(on_lane)
        yield TraceSlice(steps[0].began, steps[-1].ended, lane.label, Cost("lane", lane.label))
        for cost, same in itertools.groupby(steps, key=lambda step: step.cost):
            run = list(same)
            yield TraceSlice(run[0].began, run[-1].ended, phrase(cost.part, cost.name), cost)


def _samples(start: StartTimeline, lane: ThreadLane) -> Iterator[TraceSlice]:
    samples = start.samples.get((lane.process.pid, lane.tid), [])
    for cost, same in itertools.groupby(samples, key=lambda each: sampled_cost(each, "sampled")):
        if cost:
            run = list(same)
            yield TraceSlice(run[0].began, run[-1].ended, cost.name, cost)
