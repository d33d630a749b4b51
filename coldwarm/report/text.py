"""Any run as text, in the form that suits the command which made it."""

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
from coldwarm.results.model import Run


def show(
    run: Run, out: Console | None = None, verbose: bool = False, asked: Asked | None = None
) -> None:
    out = out or layout.console()
    if not run.results:
        return
    if any(result.variant == "as-is" for result in run.results):
        terminal_tuning.show(out, run)
    elif any(result.drill for result in run.results):
        terminal_deployment.show_drills(out, run)
    elif any(result.route for result in run.results):
        terminal_deployment.show_routes(out, run)
    elif not verbose:
        screen.show(out, run, asked)
    else:
        screen.show_answer(out, run.results, asked)
        terminal.show(out, run)
        return
    if verbose:
        terminal_detail.show(out, [each for each in run.results if each.warm and each.samples])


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
