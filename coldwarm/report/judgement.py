"""The terminal output of `compare` and `check`. Everything is Text, so no name is markup."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from coldwarm.history.changes import Change, Judgement
from coldwarm.report import words
from coldwarm.report.judgement_outline import headline, sections
from coldwarm.report.layout import TrimmedTable

RECENT_STEPS = 10


def render(console: Console, judgement: Judgement, every_figure: bool) -> None:
    if every_figure:
        _figures(console, [change for change in judgement.changes if change.unit])
    for title, changes in sections(judgement, every_figure):
        _section(console, title, changes)
    steps = [s for s in judgement.steps if not s.regression and s not in judgement.accepted]
    if len(steps) > RECENT_STEPS and not every_figure:
        title = f"Earlier steps (the last {RECENT_STEPS} of {len(steps)}; --all shows each)"
        _section(console, title, steps[-RECENT_STEPS:])
    else:
        _section(console, "Earlier steps", steps)
    for note in (*judgement.notes, *judgement.undecided):
        _line(console, note)
    colour = "red" if not judgement.passed else "yellow" if judgement.inconclusive else "green"
    _line(console, f"{headline(judgement)}.", f"bold {colour}")
    _line(console, f"Judged run {judgement.run_id} against {judgement.against}:")
    _line(console, f"{words.tally(judgement)}.")
    reasons = (change.detail for change in judgement.inconclusive)
    for reason in list(dict.fromkeys(reasons))[:4]:
        _line(console, f"Inconclusive: {reason}.", "dim")


def _figures(console: Console, changes: list[Change]) -> None:
    if not changes:
        return
    table = TrimmedTable(box=None, pad_edge=False, header_style="bold")
    table.add_column("", overflow="fold")
    for name in ("before", "after", "change", "95% interval"):
        table.add_column(name, justify="right", no_wrap=True)
    table.add_column("", no_wrap=True)
    previous = None
    for change in changes:
        if change.id != previous:
            table.add_row(Text(words.plain(previous := change.id), "bold"))
        table.add_row(
            Text("  " + words.plain(change.title)),
            words.amount(change.before, change.unit),
            words.amount(change.after, change.unit),
            "-" if change.ratio is None else words.share(change.ratio),
            words.interval(change) or "-",
            Text(words.outcome(change), _style(change)),
        )
    console.print(table)
    console.print()


def _section(console: Console, title: str, changes: Iterable[Change]) -> None:
    groups = words.grouped(changes)
    if not groups:
        return
    _line(console, title, "bold")
    for result_id, group, changed_with in groups:
        _line(console, f"  {result_id}", "bold")
        for change in group:
            text = Text.assemble(
                (f"    {words.outcome(change):8}", _style(change)),
                words.plain(words.sentence(change)),
            )
            console.print(text, soft_wrap=True)
            if cause := words.cause(change):
                _line(console, f"{'':12}{cause}")
        for difference in changed_with:
            _line(console, f"    with    {difference}")
    console.print()


def _line(console: Console, text: str, style: str = "") -> None:
    console.print(Text(words.plain(text), style), soft_wrap=True)


def _style(change: Change) -> str:
    if change.regression:
        return "red"
    return {"faster": "green", "fixed": "green", "same": "dim"}.get(change.outcome, "yellow")
