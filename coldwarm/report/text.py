"""Any run as text, in the form that suits the command which made it."""

from rich.console import Console

from coldwarm.report import layout, terminal, terminal_deployment, terminal_tuning
from coldwarm.results.model import Run


def show(run: Run, out: Console | None = None) -> None:
    out = out or layout.console()
    if any(result.variant == "as-is" for result in run.results):
        terminal_tuning.show(out, run)
    elif any(result.drill for result in run.results):
        terminal_deployment.show_drills(out, run)
    elif any(result.route for result in run.results):
        terminal_deployment.show_routes(out, run)
    else:
        terminal.show(out, run)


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
