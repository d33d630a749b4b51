from pathlib import Path

import click

from coldwarm.cli import options, reading


@click.command("show")
@click.argument("source", type=options.PATH, metavar="RESULT")
@options.VERBOSE
def command(source: Path, verbose: bool) -> None:
    """Print a result file again, or the newest run of a store.

    \b
    Examples:
      coldwarm show result.json
      coldwarm show nightly/ -v
    """
    from coldwarm.report.show import show
    from coldwarm.report.terminal.layout import console

    defaults = {
        "run": None,
        "label": (),
        "threshold": 5,
        "confirm": 1,
        "max_age": None,
        "budget": (),
    }
    run, _ = reading.open_source(source, **defaults)
    if not run.results:
        click.echo("This run has no results.")
    show(run, console(), verbose)
