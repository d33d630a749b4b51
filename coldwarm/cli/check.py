"""coldwarm check"""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from coldwarm.cli import reading


@click.command("check", short_help="Judge a store's newest run against its history.")
@click.argument("store", type=reading.PATH)
@reading.history_options
@click.option(
    "--accept",
    multiple=True,
    is_flag=False,
    flag_value="*",
    metavar="[GLOB]",
    help="Take what this run shows as the new normal, for all results or for these.",
)
@click.option("--note", default="", help="Why, kept with an acceptance.")
@click.option("--all", "every_figure", is_flag=True, help="Show every figure and every step.")
@click.option("--quiet", is_flag=True, help="Print nothing if the run passes.")
@reading.format_option
def command(
    store: Path,
    accept: Sequence[str],
    note: str,
    every_figure: bool,
    quiet: bool,
    form: str,
    **options: Any,
) -> None:
    """Judge the newest run in STORE against the runs before it, and find earlier steps.

    The exit status is 3 on a regression, in this run and in later ones, until it is undone or
    accepted, or is 30 runs old. It is also 3 if the newest run is unreadable, unfinished, empty or
    out of order, and 1 if a busy machine has spoiled three runs in a row.

    \b
    Examples:
      coldwarm check nightly/
      coldwarm check nightly/ --accept 'rmsnorm/*' --note "torch 2.13 compiles more"
      coldwarm check nightly/ --label branch=main --format markdown
    """
    from coldwarm.api.reading import check

    reading.pause_collector()
    judgement = check(store, accept=accept, note=note, warn=reading.warn, **options)
    if accept or not (quiet and judgement.passed):
        reading.show(judgement, form, every_figure)
    if form == "text" and any(change.since_run for change in judgement.regressions):
        words = ["coldwarm", "check", str(store), *_repeated(options)]
        words += ["--run", judgement.run_id, "--accept"]
        click.echo(f"If this is intended: {shlex.join(words)}")
    sys.exit(reading.exit_status(judgement))


def _repeated(options: dict[str, Any]) -> list[str]:
    """The options that decide what alarms, so that the hint accepts just what was shown."""
    words = [word for pair in options["label"] for word in ("--label", pair)]
    if options["threshold"] != 5:
        words += ["--threshold", f"{options['threshold']:g}"]
    return words
