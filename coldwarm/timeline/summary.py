"""Make a result's `top` lists and its timeline from the evidence of its starts."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from coldwarm.evidence.model import Evidence
from coldwarm.results.timeline import Label, Timeline, Top
from coldwarm.timeline import attribution, graphs
from coldwarm.timeline.attribution import StartTimeline
from coldwarm.timeline.chart import chart
from coldwarm.timeline.faults import logging_faults


class Detail(NamedTuple):
    share: float  # A bar is left out if it is shorter than this share of the start.
    cold_top: int
    warm_top: int
    graphs: int


DETAILS = (
    Detail(0.005, 20, 40, 40),
    Detail(0.01, 12, 30, 20),
    Detail(0.015, 8, 24, 12),
    Detail(0.02, 6, 20, 8),
    Detail(0.025, 6, 15, 6),
    Detail(0.03, 5, 12, 6),
    Detail(0.04, 5, 9, 5),
    Detail(0.06, 5, 7, 4),
    Detail(0.1, 5, 5, 3),
)


class Analysis(NamedTuple):
    cold_top: list[Top]
    warm_top: list[Top]
    timeline: Timeline | None


def middle(starts: Iterable[Evidence]) -> list[Evidence]:
    """Return the one or two starts whose mean `ready_s` is the median."""
    ready = [start for start in starts if start.ready is not None]
    ready.sort(key=lambda start: (start.ready or 0) - start.spawned)
    return ready[(len(ready) - 1) // 2 : len(ready) // 2 + 1]


def analyse(
    colds: Iterable[Evidence],
    warms: Iterable[Evidence],
    sampled: Evidence | None = None,
    most_bytes: int | None = None,
) -> Analysis:
    """Analyse the timed starts of all samples. `sampled` is the untimed start with stack samples.

    As with `parts`, a list is that of the median start, or the mean of the middle two. The chart is
    of the median start, or the quicker of the two. Detail is dropped until all fits `most_bytes` as
    JSON, down to the five largest costs.
    """
    cold, warm = (
        [StartTimeline.of(start) for start in middle(starts)] for starts in (colds, warms)
    )
    stacks = StartTimeline(sampled) if sampled and sampled.ready is not None else None
    with logging_faults("a timeline"):
        return _analyse(cold, warm, stacks, most_bytes)
    return Analysis([], [], None)


def _analyse(
    cold: list[StartTimeline],
    warm: list[StartTimeline],
    stacks: StartTimeline | None,
    most_bytes: int | None,
) -> Analysis:
    cold_top = attribution.mean([attribution.top(start) for start in cold])
    warm_top = attribution.mean([attribution.top(start, stacks) for start in warm])
    rows = graphs.rows(cold[0] if cold else None, warm[0] if warm else None)
    for detail in DETAILS:
        labels: dict[Label, int] = {}
        timeline = Timeline(
            cold=chart(cold[0], None, detail.share, labels) if cold else None,
            warm=chart(warm[0], stacks, detail.share, labels) if warm else None,
            graphs=rows[: detail.graphs],
            graphs_left_out=len(rows[detail.graphs :]),
        )
        timeline.labels = list(labels)
        analysis = Analysis(
            attribution.largest(cold_top, detail.cold_top),
            attribution.largest(warm_top, detail.warm_top),
            timeline,
        )
        if most_bytes is None or len(msgspec.json.encode(analysis)) <= most_bytes:
            break
    return analysis
