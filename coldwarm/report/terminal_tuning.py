"""The results of `tune` in the terminal."""

import textwrap

from msgspec.structs import replace
from rich.console import Console

from coldwarm.report import layout, terminal, terminal_deployment
from coldwarm.report.ladder import Ladder, ladders
from coldwarm.results.model import Result, Run

FIGURES_WIDTH = 38  # of the columns beside a rung's name


def show(out: Console, run: Run) -> None:
    for index, ladder in enumerate(ladders(run)):
        if index:
            out.print()
        if len(first := ladder.results) == 1:
            layout.paragraph(out, f"{ladder.of} [{first[0].status}]")
            terminal.findings(out, first)
        else:
            _ladder(out, ladder, run)


def _ladder(out: Console, ladder: Ladder, run: Run) -> None:
    layout.paragraph(out, terminal.title(ladder.of, ladder.results[1:2], run))
    out.print()
    table = layout.table("", f"spawn to\n{ladder.goal}", "took off", "ships", "output")
    width = max(out.width - FIGURES_WIDTH, 20)
    for name, *figures in ladder.rungs:
        # Indented, so that a long cure's second line is not read as a rung of its own.
        lines = textwrap.wrap(name, width, subsequent_indent="  ")
        layout.add_row(table, tuple(lines), *figures)
    out.print(table)
    out.print()
    for note in ladder.notes:
        layout.paragraph(out, note, hang=2)
    for heading, lines in ladder.lists:
        layout.heading(out, heading)
        for line in lines:
            layout.paragraph(out, line, indent=2, hang=2)
    terminal.findings(out, list(map(_news, ladder.results)))
    if package := ladder.package:
        layout.heading(out, "To start from the package")
        terminal_deployment.recipe(out, package)


def _news(result: Result) -> Result:
    """What ailed the program as deployed is what the ladder is about."""
    is_told = result.variant != "tuned" and result.status == "ok"
    return replace(result, findings=[]) if is_told else result
