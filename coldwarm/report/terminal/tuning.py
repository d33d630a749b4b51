"""The results of `tune` and `pack` in the terminal."""

from collections.abc import Iterator

from msgspec.structs import replace

from coldwarm.report.ladder import Ladder, ladder, of_pack
from coldwarm.report.result_text import title
from coldwarm.report.terminal import deployment, findings, proof
from coldwarm.report.terminal.layout import Element, Heading, Line, Paragraph, Table
from coldwarm.results.model import Result, Run


def section(results: list[Result], run: Run) -> Iterator[Element]:
    found = ladder(results)
    if len(results) == 1:
        yield Paragraph(f"{found.of} [{results[0].status}]")
        yield from findings.uncut(results)
        return
    yield Paragraph(title(found.of, found.results[1:2], run), hang=0)
    yield Line()
    yield Table(found.headers, found.rungs)
    yield Line()
    yield from _notes(found)
    # The findings of the untuned results are hidden, since the table shows what cured them.
    yield from findings.uncut(
        [
            replace(each, findings=[]) if each.variant != "tuned" and each.status == "ok" else each
            for each in found.results
        ]
    )
    if found.trades:
        yield Heading(found.trades.heading)
        yield Table(found.trades.headers, found.trades.rows)
        yield Line()
        yield from map(Paragraph, found.trades.notes)
        yield from (Line(f"    {line}") for line in f"\n{found.trades.lines}".splitlines())
    if found.package:
        yield Heading("To start from the package")
        yield from deployment.recipe(found.package)


def packed(results: list[Result], run: Run) -> Iterator[Element]:
    yield from _notes(of_pack(results[0]))
    yield from findings.uncut(results)
    yield from proof.proof([result for result in results if result.verdict])


def _notes(found: Ladder) -> Iterator[Element]:
    yield from map(Paragraph, found.notes)
    for heading, lines in found.lists.items():
        yield Heading(heading)
        yield from (Paragraph(line, 2) for line in lines)
