import gc
import shlex
from pathlib import Path
from typing import Any

import click

from coldwarm.cli import options, reading


@click.command("check")
@click.argument("store", type=options.PATH)
@options.using(reading.HISTORY)
@options.repeated(
    "--accept",
    "[GLOB]",
    "Take what this run shows as the new normal, for all results or for these.",
    is_flag=False,
    flag_value="*",
)
@click.option("--note", default="", help="The reason, which is stored with an acceptance.")
@click.option("--all", "every_figure", is_flag=True, help="Show every figure and every step.")
@click.option("--quiet", is_flag=True, help="Print nothing if the run passes.")
@reading.FORMAT
def command(store: Path, every_figure: bool, quiet: bool, form: str, **params: Any) -> int:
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

    gc.disable()  # A history is millions of objects without cycles, so collecting only costs time.
    judgement = check(store, warn=reading.warn, **params)
    if params["accept"] or not (quiet and judgement.passed):
        reading.show(judgement, form, every_figure)
    if form == "text" and any(change.since_run for change in judgement.regressions):
        # The hint repeats the options that decide what alarms, so that it accepts what was shown.
        words = ["coldwarm", "check", str(store)]
        words += [word for pair in params["label"] for word in ("--label", pair)]
        if params["threshold"] != 5:
            words += ["--threshold", f"{params['threshold']:g}"]
        words += ["--run", judgement.run_id, "--accept"]
        click.echo(f"If this is intended: {shlex.join(words)}")
    return reading.exit_status(judgement)
