"""A result's timeline, arranged for the page. Times are in ms."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from coldwarm.report import words
from coldwarm.results.model import Result, Times
from coldwarm.results.timeline import Chart, GraphRow, Label, Lane, Timeline
from coldwarm.timeline.chart import MOSTLY, SAMPLED
from coldwarm.timeline.wording import phrase, things
from coldwarm.value_text import seconds

UNKNOWN = 10
COLOURS = {  # of page.css, in the order of a start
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

Stretch = tuple[int, int]  # its beginning and its length


@dataclass
class Row:
    text: str
    tip: list[str]
    at: int
    ms: int
    critical: list[Stretch]
    depth: int = 0
    colour: int | None = None  # none for a lane's own row


@dataclass
class Start:
    name: str
    chart: Chart
    rows: list[Row]


@dataclass
class Waterfall:
    ms: int
    starts: list[Start]
    legend: list[tuple[str, int]]
    tops: dict[str, list[tuple[str, str, str]]]  # for each start: seconds, thing and place
    graphs: list[GraphRow]
    graphs_left_out: int


def part_colours(keys: Iterable[str]) -> dict[str, int]:
    """A part has the same colour on every page. Keys end in "_s"."""
    known = {f"{part}_s": colour for part, colour in COLOURS.items()}
    return known | {key: UNKNOWN for key in keys if key not in known}


def waterfall(result: Result) -> Waterfall | None:
    timeline = result.timeline or Timeline()
    named = {"cold": (timeline.cold, result.cold), "warm": (timeline.warm, result.warm)}
    labels = dict(enumerate(timeline.labels))
    starts = [
        Start(name, chart, [row for lane in chart.lanes for row in _rows(lane, labels, times)])
        for name, (chart, times) in named.items()
        if chart
    ]
    if not starts:
        return None
    used = {row.colour for start in starts for row in start.rows}
    return Waterfall(
        ms=max(1, *(start.chart.end_ms for start in starts)),
        starts=starts,
        legend=[(words.phase_name(part), c) for part, c in COLOURS.items() if c in used],
        tops={name: _top(times) for name, (_, times) in named.items() if times and times.top},
        graphs=timeline.graphs,
        graphs_left_out=timeline.graphs_left_out,
    )


def _top(times: Times) -> list[tuple[str, str, str]]:
    return [
        (
            ("~" if each.sampled is True else "") + seconds(each.spent_s),
            phrase(each.part, each.name),
            each.where,
        )
        for each in things(times.top)
    ]


def _rows(lane: Lane, labels: dict[int, Label], times: Times | None) -> Iterator[Row]:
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


def _row(text: str, at: int, ms: int, lane: Lane) -> Row:
    overlaps = ((max(at, began), min(at + ms, ended)) for began, ended in lane.critical)
    critical = [(began, ended - began) for began, ended in overlaps if began < ended]
    on_path = sum(length for _, length in critical)
    if on_path in (0, ms):
        path = f"{'on' if on_path else 'beside'} the critical path"
    else:
        path = f"{seconds(on_path / 1000)} of it on the critical path"
    when = f"{seconds(ms / 1000)}, from {seconds(at / 1000)}; {path}"
    return Row(text, [text, when], at, ms, critical)
