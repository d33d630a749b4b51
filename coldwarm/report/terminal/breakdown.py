"""Where the time of a start goes: its waits, parts and shapes, and a server's milestones."""

from collections.abc import Iterator

from coldwarm.judge.responses import describe_budget
from coldwarm.protocol.parts import PARTS
from coldwarm.report.result_text import PEAKS, goal, name_of, phase_name, warm_word
from coldwarm.report.terminal.layout import Element, Heading, Paragraph, Table
from coldwarm.results.model import Result, Times
from coldwarm.timeline.labels import phrase, things
from coldwarm.timeline.workers import NEAR_READY_S
from coldwarm.value_text import seconds, size

MOST_WAITS, FEW_WAITS = 5, 3
STREAMED_S = 0.05  # An answer's first byte gets a row if it comes this much before the last.
SAMPLED = "~ is an estimate: a share of the unnamed time, by the stacks of an untimed start."
NO_REQUEST = (
    "No request was sent, so whatever the server compiles for its first one was not seen. "
    "Send one with --request URL."
)
WORKER_NOT_READY = "A worker had not been seen to take connections when the server was stopped."
READY_BEFORE_WORKERS = (
    "The warm start counts as ready {} before its first worker was. Give --ready-url, so that its "
    "time and its costs include that worker's."
)
PART_NAMES = {
    "container": "the container engine",
    "compiler_imports": "the compiler's imports",
    "bytecode": "missing bytecode",
    "build": "builder and inputs",
    "toolchain": "toolchain set-up",
    "compile": "kernel compiles",
    "autotune": "autotuning",
    "program": "the program's own work",
    "weights": "weight loading",
    "graph_capture": "CUDA graph capture",
    "children": "child processes",
    "gc": "garbage collection",
}


def waits(results: list[Result], among: list[Result]) -> Iterator[Element]:
    """List the longest waits of each warm start, which is named if it is `among` others."""
    for result in results:
        yield from _waits(result.warm, warm_word(result), result, among, MOST_WAITS)


def cold_waits(results: list[Result], among: list[Result], most: int) -> Iterator[Element]:
    for result in results:
        yield from _waits(result.cold, "cold", result, among, most)


def is_cold_the_trouble(result: Result) -> bool:
    """Return whether what a cold start adds is more than the whole of a warm one."""
    cold_s, warm_s = ((times and times.ready_s) or 0 for times in (result.cold, result.warm))
    return cold_s - warm_s > warm_s


def _waits(
    start: Times | None, state: str, result: Result, among: list[Result], most: int
) -> Iterator[Element]:
    if not (start and start.ready_s and (longest := things(start.top)[:most])):
        return
    whose = f" of {name_of(result)}" if len(among) > 1 else ""
    yield Heading(f"What the {state} start{whose} waited for, along its inferred critical path")
    for each in longest:
        time = f"{'~' if each.sampled is True else ''}{seconds(each.spent_s)}"
        what = phrase(each.part, each.name) + (f" ({each.where})" if each.where else "")
        yield Paragraph(f"{time:>8} {each.spent_s / start.ready_s:>4.0%}  {what}", 1, hang=15)
    if any(each.sampled is True for each in longest):
        yield Paragraph(SAMPLED, 2)


def shapes(results: list[Result]) -> Iterator[Element]:
    rows = [
        [
            "" if index else name_of(result),
            shape.name,
            "first" if not index else "recompiled" if shape.recompiled else "reused",
            "-" if shape.verdict in (None, "none") else str(shape.verdict),
            seconds(shape.cold.first_call_s),
            seconds(shape.warm.first_call_s),
            seconds(shape.steady.wall_s if shape.steady else None),
        ]
        for result in results
        if len(result.shapes) > 1 and result.verdict != "none"
        for index, shape in enumerate(result.shapes)
    ]
    if rows:
        yield Heading("First call of each shape")
        yield Table(["", "shape", "graph", "disk cache", "cold", "warm", "steady"], rows, left=4)


def parts(results: list[Result]) -> Iterator[Element]:
    """Tabulate the kinds of work in each start. Code that compiles nothing has no cold column."""
    starts: dict[str, Times] = {}
    for result in results:
        if result.verdict != "none" and result.cold:
            starts[f"{name_of(result)}\ncold"] = result.cold
        starts[f"{name_of(result)}\n{warm_word(result)}"] = result.warm or Times()
    if not starts:
        return
    rows = []
    for part in PARTS:
        spent = [times.parts.get(f"{part}_s", 0.0) for times in starts.values()]
        if max(spent) >= 0.005:
            rows.append([_part_name(part), *(f"{each:.2f}" if each else "" for each in spent)])
    rows.append([f"spawn to {goal(results)}", *(f"{t.ready_s:.2f}" for t in starts.values())])
    for key, title in PEAKS.items():
        if any(peaks := [getattr(times, key) for times in starts.values()]):
            rows.append([f"peak {title}", *map(size, peaks)])
    yield Heading("Where a start goes, in seconds")
    yield Table(["", *starts], rows)
    for result in results:
        if saving := result.saving:
            text = (
                f"{name_of(result)}: the largest removable part of a warm start is "
                f"{_part_name(saving.part)}, {seconds(saving.saves_s)}. {saving.advice}"
            )
            yield Paragraph(text, 2)


def parts_in_a_line(results: list[Result]) -> Iterator[Element]:
    """Give the kinds of work that took a hundredth of each warm start or more, largest first."""
    for warm in filter(None, (result.warm for result in results)):
        least_s = (warm.ready_s or 0) / 100
        spent = sorted(warm.parts.items(), key=lambda pair: -pair[1])
        told = (f"{_part_name(k.removesuffix('_s'))} {seconds(s)}" for k, s in spent if s > least_s)
        yield Paragraph(f"By kind of work: {', '.join(told)}.", 2)


def milestones(result: Result) -> Iterator[Element]:
    """Give a server's milestones, its latencies and the start-up probe that it needs."""
    if not (result.cold and result.warm and result.warm.serving):
        return
    cold, warm = dict(_milestones(result.cold)), dict(_milestones(result.warm))
    rows = [[name, seconds(cold.get(name)), seconds(warm.get(name))] for name in {**cold, **warm}]
    yield Heading(f"{name_of(result)}, from spawn to")
    yield Table(["", "cold", "warm"], rows)
    servings = [times.serving for times in (result.cold, result.warm) if times.serving]
    if any(each.workers and each.last_worker_s is None for each in servings):
        yield Paragraph(WORKER_NOT_READY, 2)
    early_s = (result.warm.serving.first_worker_s or 0) - (result.warm.ready_s or 0)
    if early_s > NEAR_READY_S:
        yield Paragraph(READY_BEFORE_WORKERS.format(seconds(early_s)), 2)
    for shape in result.shapes:
        if (steady := shape.steady) and (spread := steady.wall):
            text = (
                f"Once warm, {shape.name} takes {seconds(steady.wall_s)}; the middle half of "
                f"{spread.calls} took {seconds(spread.q1_s)} to {seconds(spread.q3_s)}."
            )
            yield Paragraph(text, 2)
    if not result.shapes:
        yield Paragraph(NO_REQUEST, 2)
    if result.startup_probe:
        yield Paragraph(describe_budget(result.startup_probe), 2)


def _milestones(times: Times) -> Iterator[tuple[str, float | None]]:
    serving = times.serving
    if serving is None:
        return
    early = {"listening": serving.listening_s, "healthy": serving.healthy_s}
    yield from ((name, at) for name, at in early.items() if at is not None)
    if times.ready_s not in early.values():
        yield "ready", times.ready_s
    for answer in serving.answers:
        if answer.response_s - answer.first_byte_s >= STREAMED_S:
            yield f"first byte of {answer.name}", answer.first_byte_s
        yield f"answer to {answer.name}", answer.response_s
    if (serving.workers or 0) > 1:
        yield f"all {serving.workers} workers ready", serving.last_worker_s


def _part_name(part: str) -> str:
    return PART_NAMES.get(part, phase_name(part))
