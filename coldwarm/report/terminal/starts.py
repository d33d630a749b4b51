"""The results of `run` and `exec`, as one list of blocks. A new topic is one more block in it."""

from collections.abc import Iterator

from coldwarm.report import ranking, result_text
from coldwarm.report.answer import Invocation, answer
from coldwarm.report.result_text import first_steady, name_of, outcome
from coldwarm.report.terminal import breakdown, compiled, findings, image, proof, steady
from coldwarm.report.terminal.layout import Block, CommandLine, Element, Line, Paragraph, Table
from coldwarm.results.model import Result, Run, Times
from coldwarm.value_text import seconds

MORE = "-v prints all the detail: the proof, each shape, the parts of a start and the steady state."


def blocks(results: list[Result], run: Run, invoked: Invocation | None) -> list[Block]:
    """Return the blocks of one scenario's results, from the top down."""
    measured = [result for result in results if result.warm and result.samples]
    scenario, conclusion = results[0].scenario, answer(results, invoked)
    has_others = any(result.scenario != scenario for result in run.results)
    label = f"{scenario}: " if has_others and not results[0].command else ""
    return [
        Block([Paragraph(label + conclusion.text, hang=0)]),
        Block([Paragraph(line, 2) for line in ranking.compile_costs(results)], drop_rank=2),
        Block([Paragraph(conclusion.advice, hang=0)]),
        Block([CommandLine(conclusion.command)] if conclusion.command else []),
        Block([Line(), Paragraph(result_text.title(scenario, results, run), hang=0)]),
        Block([_times(results)]),
        Block(_gains(measured), brief=()),
        Block(proof.caveats(results)),
        *findings.blocks(results),
        Block(image.written(results), drop_rank=1),
        *detail(results),
        Block((), brief=[Line(), Paragraph(MORE, hang=0)] if measured else ()),
    ]


def detail(results: list[Result]) -> list[Block]:
    """Return the blocks that follow the findings. Every other command shows them under `-v`."""
    measured = [result for result in results if result.warm and result.samples]
    slowest = sorted(measured, key=lambda result: -((result.warm or Times()).ready_s or 0))[:1]
    chosen = [result for result in measured if not result.eager] or slowest
    troubled = list(filter(breakdown.is_cold_the_trouble, measured))
    coldest = sorted(troubled, key=lambda result: -((result.cold or Times()).ready_s or 0))[:1]
    return [
        *(Block(breakdown.milestones(result), drop_rank=3) for result in measured),
        Block(compiled.table(measured, results), compiled.table(measured, results, True), 5),
        Block(
            breakdown.cold_waits(
                [r for r in chosen if r.verdict != "none"], results, breakdown.MOST_WAITS
            ),
            breakdown.cold_waits(coldest, results, breakdown.FEW_WAITS),
            drop_rank=3,
        ),
        Block(breakdown.waits(chosen, results), breakdown.waits(slowest, results), drop_rank=4),
        Block(proof.proof(measured, with_reasons=True), proof.proof(measured), drop_rank=6),
        Block(breakdown.shapes(measured), brief=()),
        Block(breakdown.parts(measured), brief=()),
        Block(steady.tables([result for result in results if not result.command]), brief=()),
    ]


def _times(results: list[Result]) -> Table:
    """Return the main table. A column in which no result has a figure is left out."""
    cold, warm = [r.cold or Times() for r in results], [r.warm or Times() for r in results]
    goal, call = result_text.goal(results), "request" if results[0].command else "call"
    columns = {
        f"cold start\nto {goal}": [times.ready_s for times in cold],
        f"warm start\nto {goal}": [times.ready_s for times in warm],
        "cold start\nto response": [times.first_response_s for times in cold],
        "warm start\nto response": [times.first_response_s for times in warm],
        "compile +\nfirst run": [times.first_run_s for times in cold],
        "cache load\n+ run": [times.first_run_s for times in warm],
        f"a later\n{call}": [first_steady(result).wall_s for result in results],
        "its GPU\ntime": [first_steady(result).device_s for result in results],
    }
    shown = {header: figures for header, figures in columns.items() if any(figures)}
    rows = [
        [name_of(result, results), outcome(result), *map(seconds, figures)]
        for result, *figures in zip(results, *shown.values(), strict=True)
    ]
    return Table(["", "verdict", *shown], rows, left=2)


def _gains(results: list[Result]) -> Iterator[Element]:
    if rows := [[name_of(each), *result_text.gains(each).values()] for each in results]:
        yield Line()
        yield Table(["", *result_text.gains(results[0])], rows)
