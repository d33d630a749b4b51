"""A server's milestones and latencies in the terminal."""

from collections.abc import Iterator

from rich.console import Console

from coldwarm.judge.responses import describe_budget
from coldwarm.report import layout
from coldwarm.report.words import name_of
from coldwarm.results.model import Result, Times
from coldwarm.value_text import seconds

STREAMED_S = 0.05  # an answer whose first byte comes this much earlier gets a row for that
NO_REQUEST = (
    "No request was sent, so whatever it compiles for its first one was not seen. "
    "Send one with --request URL."
)


def show(out: Console, results: list[Result]) -> None:
    for result in results:
        if not (result.cold and result.warm and result.warm.serving):
            continue
        layout.heading(out, f"{name_of(result)}, from spawn to")
        cold, warm = dict(_milestones(result.cold)), dict(_milestones(result.warm))
        table = layout.table("", "cold", "warm")
        for name in {**cold, **warm}:
            layout.add_row(table, name, seconds(cold.get(name)), seconds(warm.get(name)))
        out.print(table)
        for line in _notes(result):
            layout.paragraph(out, line, indent=2, hang=2)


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


def _notes(result: Result) -> Iterator[str]:
    for shape in result.shapes:
        if (steady := shape.steady) and (spread := steady.wall):
            yield (
                f"Once warm, {shape.name} takes {seconds(steady.wall_s)}; the middle half of "
                f"{spread.calls} took {seconds(spread.q1_s)} to {seconds(spread.q3_s)}."
            )
    if not result.shapes:
        yield NO_REQUEST
    if result.startup_probe:
        yield describe_budget(result.startup_probe)
