"""What each graph cost, on the critical path or beside it."""

from collections import Counter, defaultdict

from coldwarm.results.timeline import GraphRow, GraphTimes
from coldwarm.timeline.attribution import StartTimeline
from coldwarm.timeline.model import LaneBar

COLUMNS = {"tracing": 0, "cache_load": 1, "compile": 2, "autotune": 2}


def rows(cold: StartTimeline | None, warm: StartTimeline | None) -> list[GraphRow]:
    """Return a row for each compiled function, the costliest first."""
    colds, warms = (_times(start) if start else {} for start in (cold, warm))
    found = [GraphRow(name, colds.get(name), warms.get(name)) for name in colds | warms]
    return sorted(
        found, key=lambda row: -sum(_total(each) for each in (row.cold, row.warm) if each)
    )


def _total(times: GraphTimes) -> int:
    return times.tracing_ms + times.load_ms + times.compile_ms


def _times(start: StartTimeline) -> dict[str, GraphTimes]:
    names = {(graph.pid, graph.graph): graph.name for graph in start.evidence.graphs}
    counts = Counter((pid, name) for (pid, _), name in names.items())
    seconds: dict[tuple[int, str], list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    for lane in start.lanes:
        for began, ended, bar in lane.segments:
            name = names.get((lane.process.pid, _graph(bar)))
            if name and bar.cost.part in COLUMNS:
                seconds[lane.process.pid, name][COLUMNS[bar.cost.part]] += ended - began
    found: dict[str, GraphTimes] = {}
    for (pid, name), count in counts.items():
        times = GraphTimes(count, *(round(1000 * each) for each in seconds[pid, name]))
        found[name] = max(times, found.get(name, times), key=_total)
    return found


def _graph(bar: LaneBar) -> int | None:
    return next((each.span.graph for each in (bar, *bar.ancestors()) if each.span), None)
