"""Infer the critical path: walk back from the result, and leave each wait for what ended it."""

from __future__ import annotations

import bisect
from collections.abc import Iterable
from typing import TYPE_CHECKING

from coldwarm.protocol.resolution import LONGEST_LOOK_AWAY_S
from coldwarm.timeline.model import Bar, Idle, Lane, Step, Thing

if TYPE_CHECKING:
    from coldwarm.evidence.model import Evidence

AT_ONCE_S = LONGEST_LOOK_AWAY_S + 0.02  # moments as close as this may be cause and effect
LONG_IDLE_S = 0.25  # a server that was idle for longer before it was ready waited for another
LEAST_CPU_SHARE = 0.1  # below it, a thread's unnamed time was spent blocked where we cannot see
LAST_WORK_S = 0.25  # a child's exit is the command's if less work than this comes after it

Place = tuple[Lane, float]


def critical_path(evidence: Evidence, lanes: list[Lane], until: float) -> list[Step]:
    """Steps in order, with no gap and no overlap, from the spawn to `until`."""
    stops_at_exit = evidence.is_command and until == evidence.exited
    walk = _Walk(lanes, until if evidence.is_command and not stops_at_exit else None)
    steps: list[Step] = []
    lane, moment, work_s = lanes[0], until, 0.0
    left: set[Lane] = set()  # at this very moment, so that two lanes cannot blame each other
    while moment > evidence.spawned:
        piece = lane.piece_before(moment)
        if piece is None:
            lane = lane.started_by or lanes[0]
            continue
        cause = walk.cause(lane, piece.bar, moment, left | {lane})
        following, began = cause or (lane, max(piece.began, evidence.spawned))
        if began < moment:
            thing = piece.bar.thing
            if thing.part == "exit" and not (stops_at_exit and work_s < LAST_WORK_S):
                thing = Thing("children", f"exit of {thing.name}")
            elif cause and piece.bar.span and piece.bar.span.kind == "sleep":
                thing = Thing("waiting", "the next poll", thing.where)
            if thing.part not in ("exit", "waiting"):
                work_s += moment - began
            steps.append(Step(began, moment, lane, thing, piece.bar))
            left.clear()
        else:
            left.add(lane)
        lane, moment = following, began
    return steps[::-1]


class _Walk:
    def __init__(self, lanes: list[Lane], serving: float | None) -> None:
        self._serving = serving  # when a server was ready, which ends no wait of its own
        self._by_id = {(lane.process.pid, lane.tid): lane for lane in lanes}
        self._mains = {lane.process.pid: lane for lane in lanes if not lane.thread}
        self._guessed: set[Idle] = set()

    def cause(self, lane: Lane, bar: Bar, moment: float, barred: set[Lane]) -> Place | None:
        """Where the path comes from, if `bar` is a wait that another lane held up."""
        if not (idle := bar.idle):
            return None
        serving = self._serving is not None and idle.began < self._serving <= idle.ended + AT_ONCE_S
        if bar.span is None:
            return self._child(lane, bar, moment, barred, serving and moment == self._serving)
        if bar.span.other:
            return self._known(lane, bar, moment, barred)
        if idle in self._guessed:
            return None
        self._guessed.add(idle)
        kind = bar.span.kind
        if kind == "sleep" and idle.count == 1 and not serving:
            return None
        others = [each for each in self._others(lane, kind) if each not in barred]
        # A loop notices up to one round late, and so does the check of a server.
        late_s = AT_ONCE_S + idle.longest_s + (LONG_IDLE_S if serving else 0)
        stopped = _stopped_nearest(others, max(idle.began, moment - late_s), moment)
        if stopped or not (
            kind in ("pipe", "peer", "child") or (serving and moment - idle.began > LONG_IDLE_S)
        ):
            return stopped
        return _busy_latest([each for each in others if not each.thread], idle.began, moment)

    def _others(self, lane: Lane, kind: str) -> list[Lane]:
        """Those that can end a wait of this kind."""
        process = lane.process
        mains = [
            main
            for main in self._mains.values()
            if main.process is not process
            and not main.process.is_helper
            and not main.process.is_tracker
        ]
        below = [main for main in mains if process in main.process.ancestors()]
        pythons = [main for main in mains if main.process.is_python]
        if kind == "peer":
            return pythons
        if kind == "child":
            return [main for main in below if main.process.parent is process]
        if kind in ("pipe", "lock"):
            return list(dict.fromkeys([*pythons, *below]))
        return [*process.lanes, *below]

    def _known(self, lane: Lane, bar: Bar, moment: float, barred: set[Lane]) -> Place | None:
        span = bar.span
        assert span and span.other
        is_child = span.kind == "child"
        other = self._mains.get(span.other) if is_child else self._by_id.get((span.pid, span.other))
        if not other or other in barred or other.ended <= bar.began or moment <= other.began:
            return None
        if span.other_cpu_s is not None:
            unnamed_s = sum(
                min(piece.ended, moment) - piece.began
                for piece in other.pieces
                if piece.bar.thing.unnamed and piece.began < moment
            )
            if unnamed_s > AT_ONCE_S and span.other_cpu_s < LEAST_CPU_SHARE * unnamed_s:
                return None
        elif span.kind != "job" and other.ended > bar.ended + AT_ONCE_S:
            still_waiting = self._serving is not None and bar.ended >= self._serving
            return (other, moment) if still_waiting else None  # else it timed out
        return other, min(moment, other.ended)

    def _child(
        self, lane: Lane, bar: Bar, moment: float, barred: set[Lane], serving: bool
    ) -> Place | None:
        """For a process whose waits are not seen."""
        children = [
            main
            for main in self._mains.values()
            if main.process.parent is lane.process and main not in barred and main.began < moment
        ]
        done = [each for each in children if bar.began < each.ended <= moment + AT_ONCE_S]
        last = max(done, key=lambda each: each.ended, default=None)
        if serving and (running := [each for each in children if each.ended >= moment]):
            listeners = [main.process for main in self._mains.values() if main.process.listens]
            lines = {process for each in listeners for process in (each, *each.ancestors())}
            server = max(running, key=lambda each: (each.process in lines, each.began))
            if server.process in lines or not last or last.ended < moment - AT_ONCE_S:
                return server, moment
        return (last, min(moment, last.ended)) if last else None


def _busy_before(lane: Lane, moment: float) -> tuple[float, float] | None:
    index = bisect.bisect_left(lane.busy, (moment - 1e-3,))
    return lane.busy[index - 1] if index else None


def _stopped_nearest(lanes: Iterable[Lane], earliest: float, moment: float) -> Place | None:
    """The lane whose work stopped closest to the end of a wait."""
    stops = [(lane, busy[1]) for lane in lanes if (busy := _busy_before(lane, moment))]
    near = [(lane, stop) for lane, stop in stops if earliest < stop <= moment + AT_ONCE_S]
    if not near:
        return None
    lane, stop = min(near, key=lambda pair: abs(pair[1] - moment))
    return lane, min(stop, moment)


def _busy_latest(lanes: Iterable[Lane], earliest: float, moment: float) -> Place | None:
    stops = [(lane, busy[1]) for lane in lanes if (busy := _busy_before(lane, moment))]
    late = [(lane, stop) for lane, stop in stops if stop > earliest]
    if not late:
        return None
    lane, stop = max(
        late, key=lambda pair: (min(pair[1], moment), pair[0].process.listens, pair[0].began)
    )
    return lane, min(stop, moment)
