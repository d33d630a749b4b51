"""coldwarm compare"""

import sys
from pathlib import Path

import click

from coldwarm.cli import judging


@click.command("compare", short_help="Say what got faster or slower between two results.")
@click.argument("old", type=judging.PATH)
@click.argument("new", type=judging.PATH)
@judging.threshold_option
@click.option("--force", is_flag=True, help="Judge across machine types and scenario changes too.")
@judging.format_option
def command(old: Path, new: Path, threshold: float, force: bool, form: str) -> None:
    """Compare two result files, figure by figure. A store stands for its newest run.

    Each figure is faster, slower, the same or inconclusive. The exit status is 3 when one is
    slower, or when a hit, an output or a whole result was lost.

    \b
    Examples:
      coldwarm compare main.json branch.json
      coldwarm compare nightly/ branch.json --threshold 10 --format markdown
    """
    from coldwarm.history.comparison import compare
    from coldwarm.results import source

    before, after = (source.newest(path, judging.warn) for path in (old, new))
    judgement = compare(before, after, threshold, force)
    judging.show(judgement, form, every_figure=True)
    if judgement.regressions:
        sys.exit(judging.REGRESSION)
