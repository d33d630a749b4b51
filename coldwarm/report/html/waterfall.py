"""A result's timeline, arranged for the page. Times are in ms."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from coldwarm.report.result_text import phase_name
from coldwarm.results.model import Result, Times
from coldwarm.results.timeline import Chart, Label, Lane, Timeline, Top
from coldwarm.timeline.chart import MOSTLY, SAMPLED
from coldwarm.timeline.labels import phrase, things
from coldwarm.value_text import seconds

MOST_TICKS = 5
UNKNOWN = 10
COLOURS = {  # The numbers are classes of page.css, and the parts are in the order of a start.
    "container": 20,
    "interpreter": 0,
    "imports": 1,
    "compiler_imports": 11,
    "bytecode": 9,
    "device": 15,
    "build": 12,
    "weights": 3,
    "tracing": 2,
    "cache_load": 4,
    "toolchain": 8,
    "compile": 5,
    "autotune": 13,
    "graph_capture": 17,
    "first_run": 6,
    "program": 7,
    "children": 18,
    "waiting": 16,
    "gc": 14,
    "exit": 19,
}


@dataclass
class WaterfallRow:
    text: str
    tip: list[str]
    at: int
    ms: int
    critical: list[
        tuple[int, int]
    ]  # Each stretch on the critical path has a beginning and a length.
    depth: int = 0
    colour: int | None = None  # A lane's own row has no colour.


@dataclass
class StartRows:
    name: str
    chart: Chart
    rows: list[WaterfallRow]


@dataclass
class Waterfall:
    ms: int
    starts: list[StartRows]
    legend: list[tuple[str, int]]
    tops: dict[str, list[Top]]  # These are the longest waits of each start.
    timeline: Timeline

    @property
    def tick_ms(self) -> int:
        """Return the least round step that gives at most five ticks. page.js has the same rule."""
        steps = (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))
        return next(int(step) for step in steps if MOST_TICKS * step >= self.ms)


def part_colours(keys: Iterable[str]) -> dict[str, int]:
    """Return the colour of each part by its key, such as "imports_s". All pages agree on it."""
    known = {f"{part}_s": colour for part, colour in COLOURS.items()}
    return known | {key: UNKNOWN for key in keys if key not in known}


def waterfall(result: Result) -> Waterfall | None:
    timeline = result.timeline or Timeline()
    named = {"cold": (timeline.cold, result.cold), "warm": (timeline.warm, result.warm)}
    labels = dict(enumerate(timeline.labels))
    starts = [
        StartRows(name, chart, [row for lane in chart.lanes for row in _rows(lane, labels, times)])
        for name, (chart, times) in named.items()
        if chart
    ]
    if not starts:
        return None
    used = {row.colour for start in starts for row in start.rows}
    return Waterfall(
        ms=max(1, *(start.chart.end_ms for start in starts)),
        starts=starts,
        legend=[(phase_name(part), c) for part, c in COLOURS.items() if c in used],
        tops={name: things(times.top) for name, (_, times) in named.items() if times and times.top},
        timeline=timeline,
    )


def _rows(lane: Lane, labels: dict[int, Label], times: Times | None) -> Iterator[WaterfallRow]:
    places = {Label(each.part, each.name): each.where for each in (times.top if times else ())}
    yield _row(lane.name, lane.began_ms, lane.ms, lane)
    for bar in lane.bars:
        label = labels.get(bar.label, Label("other", "unknown"))
        text = phrase(label.part, label.name)
        mark = {MOSTLY: "mostly " if label.name else "", SAMPLED: "~ "}.get(bar.guessed, "")
        row = _row(mark + text, bar.began_ms, bar.ms, lane)
        row.depth, row.colour = bar.depth + 1, COLOURS.get(label.part, UNKNOWN)
        row.tip += filter(None, [places.get(label)])
        if bar.guessed == SAMPLED:
            row.tip.append("The length is timed. The name is from the stacks of an untimed start.")
        yield row


def _row(text: str, at: int, ms: int, lane: Lane) -> WaterfallRow:
    overlaps = ((max(at, began), min(at + ms, ended)) for began, ended in lane.critical)
    critical = [(began, ended - began) for began, ended in overlaps if began < ended]
    on_path = sum(length for _, length in critical)
    if on_path in (0, ms):
        path = f"{'on' if on_path else 'beside'} the critical path"
    else:
        path = f"{seconds(on_path / 1000)} of it on the critical path"
    when = f"{seconds(ms / 1000)}, from {seconds(at / 1000)}; {path}"
    return WaterfallRow(text, [text, when], at, ms, critical)
