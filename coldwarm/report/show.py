"""Any run as text, in the form that suits the command which made it."""

from msgspec.structs import replace
from rich.console import Console

from coldwarm.report import (
    layout,
    screen,
    terminal,
    terminal_deployment,
    terminal_detail,
    terminal_tuning,
)
from coldwarm.report.answer import Asked
from coldwarm.results.model import Result, Run

LAYOUTS = {
    "tune": terminal_tuning.show,
    "rehearse": terminal_deployment.show_drills,
    "routes": terminal_deployment.show_routes,
}


def show(
    run: Run, out: Console | None = None, verbose: bool = False, asked: Asked | None = None
) -> None:
    out = out or layout.console()
    groups: dict[str, list[Result]] = {}
    for result in run.results:
        groups.setdefault(result.made_by, []).append(result)
    for index, (made_by, results) in enumerate(groups.items()):
        if index:
            out.print()
        part = replace(run, results=results)
        if made_by in LAYOUTS:
            LAYOUTS[made_by](out, part)
            terminal_detail.show(out, [r for r in results if verbose and r.warm and r.samples])
        elif verbose:
            screen.show_answer(out, results, asked)
            terminal.show(out, part)
        else:
            screen.show(out, part, asked)


def as_text(run: Run) -> str:
    out = Console(
        width=layout.WIDTH,
        markup=False,
        highlight=False,
        emoji=False,
        force_jupyter=False,
        color_system=None,
    )
    with out.capture() as captured:
        show(run, out)
    return captured.get()
