"""What each graph cost, on the critical path or beside it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from coldwarm.evidence.model import Evidence
from coldwarm.results.timeline import GraphRow, GraphTimes
from coldwarm.timeline.attribution import StartTimeline
from coldwarm.timeline.faults import logging_faults
from coldwarm.timeline.model import LaneBar

COLUMNS = {"tracing": 0, "cache_load": 1, "compile": 2, "autotune": 2}


def rows(cold: StartTimeline | None, warm: StartTimeline | None) -> list[GraphRow]:
    """Return a row for each compiled function, the costliest first."""
    colds, warms = (_times(start) if start else {} for start in (cold, warm))
    found = [GraphRow(name, colds.get(name), warms.get(name)) for name in colds | warms]
    return sorted(
        found, key=lambda row: -sum(_total(each) for each in (row.cold, row.warm) if each)
    )


def seconds(start: Evidence) -> dict[tuple[int, int | None], float] | None:
    """Return the time of each graph by its process and number, as the timeline's table has it."""
    with logging_faults("the time of each graph"):
        found: dict[tuple[int, int | None], float] = defaultdict(float)
        for pid, graph, _, spent_s in _work(StartTimeline.of(start)) if start.graphs else ():
            found[pid, graph] += spent_s
        return found
    return None


def _work(start: StartTimeline) -> Iterator[tuple[int, int | None, int, float]]:
    """Yield the process, the graph, the column and the length of each stretch of work."""
    for lane in start.lanes:
        for began, ended, bar in lane.segments:
            if bar.cost.part in COLUMNS:
                yield lane.process.pid, graph_of(bar), COLUMNS[bar.cost.part], ended - began


def _total(times: GraphTimes) -> int:
    return times.tracing_ms + times.load_ms + times.compile_ms


def _times(start: StartTimeline) -> dict[str, GraphTimes]:
    names = {(graph.pid, graph.graph): graph.name for graph in start.evidence.graphs}
    counts = Counter((pid, name) for (pid, _), name in names.items())
    spent: dict[tuple[int, str], list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    for pid, graph, column, spent_s in _work(start):
        if name := names.get((pid, graph)):
            spent[pid, name][column] += spent_s
    found: dict[str, GraphTimes] = {}
    for (pid, name), count in counts.items():
        times = GraphTimes(count, *(round(1000 * each) for each in spent[pid, name]))
        found[name] = max(times, found.get(name, times), key=_total)
    return found


def graph_of(bar: LaneBar) -> int | None:
    return next((each.span.graph for each in (bar, *bar.ancestors()) if each.span), None)
