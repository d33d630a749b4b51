"""The terminal output of `compare` and `check`."""

from collections.abc import Iterator

from coldwarm.history.changes import Change, Judgement
from coldwarm.report import change_text
from coldwarm.report.result_text import grouped
from coldwarm.report.terminal.layout import Element, Line, Table

RECENT_STEPS, MOST_REASONS = 10, 4


def changes(judgement: Judgement, every_figure: bool) -> Iterator[Element]:
    if every_figure and (figures := [change for change in judgement.changes if change.unit]):
        rows = []
        for result_id, own in grouped(figures, lambda change: change.id).items():
            rows.append([result_id])
            rows += [[f"  {each.title}", *change_text.figure_cells(each)] for each in own]
        yield Table(["", *change_text.FIGURE_HEADERS], rows, left=2)
        yield Line()
    for title, own in change_text.sections(judgement, every_figure).items():
        yield from _section(title, own)


def elements(judgement: Judgement, every_figure: bool) -> Iterator[Element]:
    yield from changes(judgement, every_figure)
    title = "Earlier steps"
    steps = [s for s in judgement.steps if not s.regression and s not in judgement.accepted]
    if len(steps) > RECENT_STEPS and not every_figure:
        title += f" (the last {RECENT_STEPS} of {len(steps)}; --all shows each)"
        steps = steps[-RECENT_STEPS:]
    yield from _section(title, steps)
    yield from map(Line, (*judgement.notes, *judgement.undecided))
    colour = "red" if not judgement.passed else "yellow" if judgement.inconclusive else "green"
    yield Line(f"{change_text.headline(judgement)}.", f"bold {colour}")
    yield Line(f"Judged run {judgement.run_id} against {judgement.against}:")
    yield Line(f"{change_text.tally(judgement)}.")
    reasons = dict.fromkeys(change.detail for change in judgement.inconclusive)
    for reason in list(reasons)[:MOST_REASONS]:
        yield Line(f"Inconclusive: {reason}.", "dim")


def _section(title: str, changes: list[Change]) -> Iterator[Element]:
    if not changes:
        return
    yield Line(title, "bold")
    for result_id, group, changed_with in change_text.by_result(changes):
        yield Line(f"  {result_id}", "bold")
        for change in group:
            outcome = change_text.outcome(change)
            style = "red" if change.regression else "yellow" if change.accepted else "green"
            yield Line(f"    {outcome:8}{change_text.sentence(change)}", style)
            if cause := change_text.cause(change):
                yield Line(f"{'':12}{cause}")
        for difference in changed_with:
            yield Line(f"    with    {difference}")
    yield Line()
