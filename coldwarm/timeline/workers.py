"""The workers of a server that forks: when each became ready, and which one answered."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from coldwarm.evidence.model import Evidence
from coldwarm.protocol.events import Accepting, ProcessStarted, Span

NEAR_READY_S = 0.25  # A worker says that it is ready within this time of taking connections.


class Worker(NamedTuple):
    pid: int
    began: float
    ready: float | None  # It began to take connections at this time, if that was seen.


def among(
    processes: Iterable[ProcessStarted], spans: Iterable[Span], accepting: Iterable[Accepting]
) -> list[Worker]:
    """Return the children that take connections, with their parents and their like.

    Two children are alike if one parent started both from the same function.
    """
    ready = {each.pid: each.t for each in accepting}
    began = {each.pid: each.t for each in processes}
    kinds: dict[int, tuple[int, str]] = {}
    for span in spans if ready else ():
        if span.kind == "spawn" and span.other and span.starter:
            kinds[span.other] = span.pid, span.starter
            began[span.other] = span.began
    serving = {kind for pid, kind in kinds.items() if pid in ready}
    pids = {pid for pid, kind in kinds.items() if kind in serving}
    pids |= {parent for parent, _ in serving if parent in ready and parent in began}
    return sorted((Worker(p, began[p], ready.get(p)) for p in pids), key=lambda each: each.began)


def of_start(start: Evidence) -> list[Worker]:
    """Return the workers, without those that had died by the answer or later replaced one."""
    if not (start.served and start.served.answered):
        return []
    ends = {each.pid: each.ended for each in start.tree if each.ended}
    found = among(start.processes, start.spans, start.accepting)
    found = [each for each in found if ends.get(each.pid, math.inf) > start.served.answered]
    first_end = min((ends.get(each.pid, math.inf) for each in found), default=math.inf)
    return [each for each in found if each.began < first_end]


def answering(start: Evidence, moment: float) -> int | None:
    """Return the pid of the process behind the server's milestone at `moment`, if that is known."""
    if not (served := start.served):
        return None
    ports = {each.ended: each.client_port for each in served.responses}
    if served.healthy:
        ports[served.healthy] = served.health_client_port
    port = ports.get(moment)
    if takers := [e for e in start.accepted if e.client_port == port and e.t <= moment]:
        return max(takers, key=lambda each: each.t).pid
    # A line of output has no connection, and a proxy in between hides the client's port.
    since = -math.inf if moment in ports else moment - NEAR_READY_S
    distances = {
        each.pid: abs(each.ready - moment)
        for each in of_start(start)
        if each.ready and since <= each.ready <= moment + NEAR_READY_S and each.began < moment
    }
    return min(distances, key=lambda pid: distances[pid], default=None)
