"""Infer the critical path: walk back from the result, and leave each wait for what ended it."""

import bisect
import math
from collections.abc import Iterator

from coldwarm.evidence.model import Evidence
from coldwarm.protocol.resolution import LONGEST_LOOK_AWAY_S
from coldwarm.timeline import workers
from coldwarm.timeline.model import Cost, IdlePeriod, LaneBar, PathStep, ThreadLane

AT_ONCE_S = LONGEST_LOOK_AWAY_S + 0.02  # Moments as close as this may be cause and effect.
LONG_IDLE_S = 0.25  # A server that was idle for longer before it was ready waited for another.
LEAST_CPU_SHARE = 0.1  # A thread that ran for less of its unnamed time was blocked unseen.
# A child's exit counts as the command's if the work after it is under either of these.
LAST_WORK_S, LAST_WORK_SHARE = 0.25, 0.05

Position = tuple[ThreadLane, float]


def critical_path(evidence: Evidence, lanes: list[ThreadLane], until: float) -> list[PathStep]:
    """Return the steps from the spawn to `until`, in order, with no gap and no overlap.

    The walk ends on any lanes. Each turn moves back to one of finitely many moments, or adds a
    lane to `left`, or goes to the first lane, whose next turn does one of the other two.
    """
    stops_at_exit = evidence.is_command and until == evidence.exited
    walk = _Walk(lanes, until if evidence.is_command and not stops_at_exit else None)
    last_work_s = max(LAST_WORK_S, LAST_WORK_SHARE * (until - evidence.spawned))
    steps: list[PathStep] = []
    answering = workers.answering(evidence, until)
    lane = next((each for each in lanes if each.process.pid == answering), lanes[0])
    moment, work_s = until, 0.0
    left: set[ThreadLane] = set()  # The walk has been on these at this very moment.
    while moment > evidence.spawned:
        segment = lane.segment_before(moment)
        starter = None if lane in left else lane.started_by
        left.add(lane)
        if segment is None:
            if lane is lanes[0]:
                break
            lane = starter or lanes[0]
            continue
        cause = walk.cause(lane, segment.bar, moment, left)
        following, began = cause or (lane, segment.began)
        began = max(began, evidence.spawned)
        if began < moment:
            cost = segment.bar.cost
            if cost.part == "exit" and not (stops_at_exit and work_s < last_work_s):
                cost = Cost("children", f"exit of {cost.name}")
            elif cause and segment.bar.span and segment.bar.span.kind == "sleep":
                cost = Cost("waiting", "the next poll", cost.where)
            if cost.part not in ("exit", "waiting"):
                work_s += moment - began
            steps.append(PathStep(began, moment, lane, cost, segment.bar))
            left.clear()
        lane, moment = following, began
    return steps[::-1]


class _Walk:
    def __init__(self, lanes: list[ThreadLane], serving: float | None) -> None:
        self._serving = serving  # A server was ready at this time, which ends no wait.
        self._by_id = {(lane.process.pid, lane.tid): lane for lane in lanes}
        self._mains = {lane.process.pid: lane for lane in lanes if not lane.thread}
        self._by_end = sorted(lanes, key=lambda lane: lane.ended)
        self._unexplained: set[IdlePeriod] = set()

    def _alive(self, since: float, moment: float, visited: set[ThreadLane]) -> Iterator[ThreadLane]:
        """Yield the lanes that lived at some time between the two, the last to end first.

        The walk only goes back, so a lane that began later is dropped for good. That keeps the
        walk linear in the number of processes that follow one another.
        """
        for index in reversed(range(len(self._by_end))):
            lane = self._by_end[index]
            if lane.ended <= since:
                return
            if lane.began >= moment:
                del self._by_end[index]
            elif lane not in visited:
                yield lane

    def cause(
        self, lane: ThreadLane, bar: LaneBar, moment: float, visited: set[ThreadLane]
    ) -> Position | None:
        """Return where the path comes from, if `bar` is a wait that another lane held up."""
        if not (idle := bar.idle):
            return None
        # A loop's last wait is lost if the server is killed in it.
        lasts = idle.ended + (idle.longest_s + AT_ONCE_S if idle.count > 1 else 0)
        serving = self._serving is not None and idle.began < self._serving <= lasts
        if bar.span is None:
            return self._child(lane, bar, moment, visited, serving and moment == self._serving)
        if bar.span.other:
            return self._known(lane, bar, moment, visited)
        if idle in self._unexplained or (
            bar.span.kind == "sleep" and idle.count == 1 and not serving
        ):
            return None
        found = self._likeliest(lane, bar.span.kind, idle, moment, visited, serving)
        if not found:
            self._unexplained.add(idle)
        return found

    def _likeliest(
        self,
        lane: ThreadLane,
        kind: str,
        idle: IdlePeriod,
        moment: float,
        visited: set[ThreadLane],
        serving: bool,
    ) -> Position | None:
        """Return the lane whose work stopped as the wait ended, or else the last one at work."""
        # Ranks leave a collective together, so only what they did before it tells them apart.
        before = moment - (min(AT_ONCE_S, (moment - idle.began) / 2) if kind == "peer" else 0)
        end = _arrival if kind == "peer" else _end_of_work

        def stops_since(since: float) -> dict[ThreadLane, float]:
            others = (
                o for o in self._alive(since, moment, visited) if _can_end_wait(kind, lane, o)
            )
            return {other: stop for other in others if (stop := end(other, before)) > since}

        # A loop notices up to one round late, and so does the check of a server.
        late_s = AT_ONCE_S + idle.longest_s + (LONG_IDLE_S if serving else 0)
        stops = stops_since(max(idle.began, moment - late_s))
        if idle.count > 1:  # A thread can end between a loop's last wait and its next look.
            soon = min(moment + AT_ONCE_S, lane.process.ended)
            running = self._alive(moment, moment, visited)
            stops |= {o: o.ended for o in running if o.process is lane.process and o.ended < soon}
        near = [each for each, stop in stops.items() if stop - moment <= AT_ONCE_S]
        found = min(near, key=lambda each: (abs(stops[each] - moment), each.began), default=None)
        long_idle = serving and moment - idle.began > LONG_IDLE_S
        if not found and (kind in ("pipe", "peer", "child") or long_idle):
            stops = stops_since(idle.began)
            found = max(
                (each for each in stops if not each.thread),
                key=lambda each: (min(stops[each], moment), each.process.listens, each.began),
                default=None,
            )
        return (found, min(stops[found], moment)) if found else None

    def _known(
        self, lane: ThreadLane, bar: LaneBar, moment: float, visited: set[ThreadLane]
    ) -> Position | None:
        span = bar.span
        assert span and span.other
        is_child = span.kind == "child"
        other = self._mains.get(span.other) if is_child else self._by_id.get((span.pid, span.other))
        if not other or other in visited or other.ended <= bar.began or moment <= other.began:
            return None
        if span.other_cpu_s is not None:
            unnamed_s = other.unnamed_s(moment)
            if unnamed_s > AT_ONCE_S and span.other_cpu_s < LEAST_CPU_SHARE * unnamed_s:
                return None
        elif span.kind != "job" and other.ended > bar.ended + AT_ONCE_S:
            still_waiting = self._serving is not None and bar.ended >= self._serving
            return (other, moment) if still_waiting else None  # Otherwise it timed out.
        return other, min(moment, other.ended)

    def _child(
        self, lane: ThreadLane, bar: LaneBar, moment: float, visited: set[ThreadLane], serving: bool
    ) -> Position | None:
        """Return the child that held up a process whose waits are not seen, such as a shell."""

        def children(since: float) -> Iterator[ThreadLane]:
            alive = self._alive(since, moment, visited)
            return (o for o in alive if o.process.parent is lane.process and not o.thread)

        last = next((o for o in children(bar.began) if o.ended <= moment + AT_ONCE_S), None)
        if serving and (running := list(children(math.nextafter(moment, -math.inf)))):
            listeners = [main.process for main in self._mains.values() if main.process.listens]
            lines = {process for each in listeners for process in (each, *each.ancestors())}
            server = max(running, key=lambda each: (each.process in lines, each.began))
            if server.process in lines or not last or last.ended < moment - AT_ONCE_S:
                return server, moment
        return (last, min(moment, last.ended)) if last else None


def _can_end_wait(kind: str, waiting: ThreadLane, other: ThreadLane) -> bool:
    """Return whether the `other` lane can end a wait of this kind."""
    process = other.process
    if process is waiting.process:
        return kind not in ("peer", "child", "pipe", "lock")
    if other.thread or process.is_helper or process.is_tracker:
        return False
    if kind == "peer":
        return process.is_python
    if kind == "child":
        return process.parent is waiting.process
    is_below = waiting.process in process.ancestors()
    return is_below or (kind in ("pipe", "lock") and process.is_python)


def _arrival(lane: ThreadLane, moment: float) -> float:
    """Return when a rank reached a collective. A wait of its own, as for a download, delays it."""
    segment = lane.segment_before(moment)
    if (
        segment
        and (idle := segment.bar.idle)
        and segment.bar.span
        and segment.bar.span.kind != "peer"
    ):
        return idle.ended if idle.ended <= moment + AT_ONCE_S else _end_of_work(lane, moment)
    return _end_of_work(lane, moment)


def _end_of_work(lane: ThreadLane, moment: float) -> float:
    """Return the end of the last stretch of work that had begun by `moment`."""
    index = bisect.bisect_left(lane.busy, (moment,))
    return lane.busy[index - 1][1] if index else -math.inf
