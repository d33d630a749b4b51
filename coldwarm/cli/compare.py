from pathlib import Path

import click

from coldwarm.cli import options, reading


@click.command("compare")
@click.argument("old", type=options.PATH)
@click.argument("new", type=options.PATH)
@reading.THRESHOLD
@click.option("--force", is_flag=True, help="Judge across machine types and scenario changes too.")
@reading.FORMAT
def command(old: Path, new: Path, threshold: float, force: bool, form: str) -> int:
    """Compare two result files, figure by figure. A store stands for its newest run.

    Each figure is faster, slower, the same or inconclusive. The exit status is 3 when one is
    slower, when a hit, an output or a whole result was lost, or when a run is empty or unfinished.

    \b
    Examples:
      coldwarm compare main.json branch.json
      coldwarm compare nightly/ branch.json --threshold 10 --format markdown
    """
    from coldwarm.api.reading import compare

    judgement = compare(old, new, threshold=threshold, force=force, warn=reading.warn)
    reading.show(judgement, form, every_figure=True)
    return reading.exit_status(judgement)
