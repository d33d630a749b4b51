"""coldwarm check"""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coldwarm.cli import judging
from coldwarm.errors import BadInput, suggest

if TYPE_CHECKING:
    from coldwarm.history.changes import Judgement
    from coldwarm.history.gate import Gate


@click.command("check", short_help="Judge a store's newest run against its history.")
@click.argument("store", type=judging.PATH)
@judging.history_options
@click.option(
    "--accept",
    multiple=True,
    is_flag=False,
    flag_value="*",
    metavar="[GLOB]",
    help="Take what this run shows as the new normal, for all results or for these.",
)
@click.option("--note", default="", help="Why, kept with an acceptance.")
@click.option(
    "--max-age",
    type=click.FloatRange(min=0, min_open=True),
    metavar="HOURS",
    help="Also alarm when the newest run is older than this.",
)
@click.option("--all", "every_figure", is_flag=True, help="Show every figure and every step.")
@click.option("--quiet", is_flag=True, help="Print nothing unless there is a regression.")
@judging.format_option
def command(
    store: Path,
    accept: Sequence[str],
    note: str,
    max_age: float | None,
    every_figure: bool,
    quiet: bool,
    form: str,
    **options: Any,
) -> None:
    """Judge the newest run in STORE against the runs before it, and find earlier steps.

    The exit status is 3 on a regression, in this run and in later ones, until it is undone or
    accepted, or is 30 runs old.

    \b
    Examples:
      coldwarm check nightly/
      coldwarm check nightly/ --accept 'rmsnorm/*' --note "torch 2.13 compiles more"
      coldwarm check nightly/ --label branch=main --format markdown
    """
    if not store.exists():
        raise BadInput(f"{store} does not exist. Give the folder that --store filled.")
    if not store.is_dir():
        raise BadInput(
            f"{store} is not a store, which is the folder given to --store. "
            "For two result files, use coldwarm compare."
        )
    gate = judging.open_store(store, **options)
    judgement = gate.judge()
    if accept:
        judgement = _accept(gate, judgement, store, accept, note)
    if max_age is not None:
        judgement.changes += gate.too_old(max_age)
    if judgement.regressions or not quiet:
        judging.show(judgement, form, every_figure)
    if judgement.regressions:
        if form == "text" and any(change.since_run for change in judgement.regressions):
            words = ["coldwarm", "check", str(store), *_repeated(options)]
            words += ["--run", judgement.run_id, "--accept"]
            click.echo(f"If this is intended: {shlex.join(words)}")
        sys.exit(judging.REGRESSION)


def _accept(
    gate: Gate, judgement: Judgement, store: Path, globs: Sequence[str], note: str
) -> Judgement:
    from coldwarm.history.gate import Gate, accept
    from coldwarm.results import accepted

    for glob in globs:
        if not any(accepted.matches(result_id, glob) for result_id in gate.history.series):
            raise BadInput(f"No result matches {glob!r}. {suggest(glob, gate.history.series)}")
    acceptance = accept(judgement, globs, note)
    path = accepted.add(acceptance, store)
    judging.warn(f"Accepted, with {len(acceptance.steps)} regressions. To undo that, delete {path}")
    acceptances = [*gate.acceptances, acceptance]
    return Gate(gate.history, acceptances, gate.threshold, gate.confirm).judge()


def _repeated(options: dict[str, Any]) -> list[str]:
    """The options that decide what alarms, so that the hint accepts just what was shown."""
    words = [word for pair in options["label"] for word in ("--label", pair)]
    if options["threshold"] != 0.05:
        words += ["--threshold", f"{options['threshold'] * 100:g}"]
    return words
