"""The judgement of a run with --against, which comes before its results."""

from collections.abc import Iterator

from coldwarm.history.changes import Judgement
from coldwarm.report import change_text
from coldwarm.report.terminal import judgement
from coldwarm.report.terminal.layout import Element, Line, Paragraph


def elements(found: Judgement) -> Iterator[Element]:
    headline = f"Against {found.against}: {change_text.headline(found).lower()}."
    yield Line(headline, "bold green" if found.passed else "bold red")
    yield from map(Paragraph, (*found.undecided, *found.notes))
    yield Line()
    yield from judgement.changes(found, every_figure=True)
