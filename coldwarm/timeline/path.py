"""Infer the critical path: walk back from the result, and leave each wait for what ended it."""

from __future__ import annotations

import bisect
import math
from typing import TYPE_CHECKING

from coldwarm.protocol.resolution import LONGEST_LOOK_AWAY_S
from coldwarm.timeline.model import Bar, Idle, Lane, Step, Thing

if TYPE_CHECKING:
    from coldwarm.evidence.model import Evidence

AT_ONCE_S = LONGEST_LOOK_AWAY_S + 0.02  # moments as close as this may be cause and effect
LONG_IDLE_S = 0.25  # a server that was idle for longer before it was ready waited for another
LEAST_CPU_SHARE = 0.1  # below it, a thread's unnamed time was spent blocked where we cannot see
# A child's exit counts as the command's if the work after it is under either of these.
LAST_WORK_S, LAST_WORK_SHARE = 0.25, 0.05

Place = tuple[Lane, float]


def critical_path(evidence: Evidence, lanes: list[Lane], until: float) -> list[Step]:
    """Steps in order, with no gap and no overlap, from the spawn to `until`."""
    stops_at_exit = evidence.is_command and until == evidence.exited
    walk = _Walk(lanes, until if evidence.is_command and not stops_at_exit else None)
    last_work_s = max(LAST_WORK_S, LAST_WORK_SHARE * (until - evidence.spawned))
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
            if thing.part == "exit" and not (stops_at_exit and work_s < last_work_s):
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
        self._unexplained: set[Idle] = set()

    def cause(self, lane: Lane, bar: Bar, moment: float, barred: set[Lane]) -> Place | None:
        """Where the path comes from, if `bar` is a wait that another lane held up."""
        if not (idle := bar.idle):
            return None
        # A loop's last wait is lost if the server is killed in it.
        lasts = idle.ended + (idle.longest_s + AT_ONCE_S if idle.count > 1 else 0)
        serving = self._serving is not None and idle.began < self._serving <= lasts
        if bar.span is None:
            return self._child(lane, bar, moment, barred, serving and moment == self._serving)
        if bar.span.other:
            return self._known(lane, bar, moment, barred)
        if idle in self._unexplained or (
            bar.span.kind == "sleep" and idle.count == 1 and not serving
        ):
            return None
        found = self._likeliest(lane, bar.span.kind, idle, moment, barred, serving)
        if not found:
            self._unexplained.add(idle)
        return found

    def _likeliest(
        self, lane: Lane, kind: str, idle: Idle, moment: float, barred: set[Lane], serving: bool
    ) -> Place | None:
        """The lane whose work stopped as the wait ended; failing that, the last to be at work."""
        # Ranks leave a collective together, so only what they did before it tells them apart.
        before = moment - (min(AT_ONCE_S, (moment - idle.began) / 2) if kind == "peer" else 0)
        end = _arrival if kind == "peer" else _end_of_work
        stops = {
            other: stop
            for other in self._others(lane, kind)
            if other not in barred and (stop := end(other, before)) > idle.began
        }
        if idle.count > 1:  # a thread can end between a loop's last wait and its next look
            soon = min(moment + AT_ONCE_S, lane.process.ended)
            threads = (each for each in lane.process.lanes if each not in barred)
            stops |= {each: each.ended for each in threads if moment < each.ended < soon}
        # A loop notices up to one round late, and so does the check of a server.
        late_s = AT_ONCE_S + idle.longest_s + (LONG_IDLE_S if serving else 0)
        near = [each for each, stop in stops.items() if -late_s < stop - moment <= AT_ONCE_S]
        found = min(near, key=lambda each: abs(stops[each] - moment), default=None)
        long_idle = serving and moment - idle.began > LONG_IDLE_S
        if not found and (kind in ("pipe", "peer", "child") or long_idle):
            found = max(
                (each for each in stops if not each.thread),
                key=lambda each: (min(stops[each], moment), each.process.listens, each.began),
                default=None,
            )
        return (found, min(stops[found], moment)) if found else None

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
            unnamed_s = other.unnamed_s(moment)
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


def _arrival(lane: Lane, moment: float) -> float:
    """A rank is also late if a wait of its own, as for a download, held it up until just now."""
    piece = lane.piece_before(moment)
    if piece and (idle := piece.bar.idle) and piece.bar.span and piece.bar.span.kind != "peer":
        return idle.ended if idle.ended <= moment + AT_ONCE_S else _end_of_work(lane, moment)
    return _end_of_work(lane, moment)


def _end_of_work(lane: Lane, moment: float) -> float:
    """When the last stretch of work that had begun by then came to an end."""
    index = bisect.bisect_left(lane.busy, (moment,))
    return lane.busy[index - 1][1] if index else -math.inf
