"""coldwarm compare"""

import sys
from pathlib import Path

import click

from coldwarm.cli import reading


@click.command("compare", short_help="Say what got faster or slower between two results.")
@click.argument("old", type=reading.PATH)
@click.argument("new", type=reading.PATH)
@reading.threshold_option
@click.option("--force", is_flag=True, help="Judge across machine types and scenario changes too.")
@reading.format_option
def command(old: Path, new: Path, threshold: float, force: bool, form: str) -> None:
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
    sys.exit(reading.exit_status(judgement))
