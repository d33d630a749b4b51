"""What the commands that read results have in common. Heavy imports wait until they are used."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from coldwarm.errors import BadInput

if TYPE_CHECKING:
    from coldwarm.history.changes import Judgement
    from coldwarm.history.gate import Gate
    from coldwarm.results.model import Run
    from coldwarm.results.outputs import Format

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)


def _percent(context: click.Context, option: click.Parameter, text: str) -> float:
    try:
        percent = float(text.removesuffix("%"))
    except ValueError:
        percent = -1
    if not 0 < percent <= 1000:
        raise click.BadParameter(f"{text!r} is no percentage above 0. Write it as in 5 or 12.5%.")
    return percent


threshold_option = click.option(
    "--threshold",
    default="5",
    show_default=True,
    metavar="PERCENT",
    callback=_percent,
    help="The smallest change that counts.",
)
format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "json"]),
    default="text",
    show_default=True,
    help="How to print the judgement.",
)


def history_options(function: F) -> F:
    """The options of `api.reading.open_store`."""
    for option in (
        click.option(
            "--budget",
            multiple=True,
            metavar="FIGURE=LIMIT",
            help="Also alarm when a figure is over this limit, as in warm.ready_s=10.",
        ),
        click.option(
            "--max-age",
            type=click.FloatRange(min=0, min_open=True),
            metavar="HOURS",
            help="Also alarm when the newest run is older than this.",
        ),
        click.option(
            "--confirm",
            type=click.IntRange(1, 10),
            default=1,
            show_default=True,
            metavar="RUNS",
            help="Runs that must show a slowdown; 2 rules out single spikes.",
        ),
        threshold_option,
        click.option("--label", multiple=True, metavar="K=V", help="Only runs with this label."),
        click.option("--run", metavar="ID|FILE", help="Take this run as the newest."),
    ):
        function = option(function)
    return function


def pause_collector() -> None:
    """A history is millions of objects without cycles, and each pass would visit them all."""
    gc.disable()


def open_source(path: Path, **options: Any) -> tuple[Run, Gate | None]:
    """The run in a file; or a store's newest run, with its history."""
    from coldwarm.api.reading import open_store
    from coldwarm.results import files

    if not path.is_dir():
        if options["budget"] or options["max_age"]:
            raise BadInput(f"--budget and --max-age judge a store, and {path} is not one.")
        return files.read(path), None
    pause_collector()
    gate = open_store(path, warn=warn, **options)
    return files.read(gate.history.newest.stamp.path), gate


def warn(message: str) -> None:
    from coldwarm.report.words import plain

    click.echo(plain(message), err=True)


def show(judgement: Judgement, form: str, every_figure: bool) -> None:
    if form == "json":
        import msgspec

        emit(msgspec.json.format(msgspec.json.encode(judgement), indent=1).decode() + "\n", None)
    elif form == "markdown":
        from coldwarm.report.exports.markdown import judgement_markdown

        emit(judgement_markdown(judgement), None)
    else:
        from rich.console import Console

        from coldwarm.report.judgement import render

        render(Console(width=None if sys.stdout.isatty() else 100), judgement, every_figure)


def exit_status(judgement: Judgement) -> int:
    return 3 if judgement.regressions else 0 if judgement.passed else 1


def emit(text: str, path: Path | None) -> None:
    """As UTF-8 whatever the locale, to a file or to standard output."""
    from coldwarm.results import files

    data = text.encode("utf-8", "backslashreplace")
    if path is None or str(path) == "-":
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    else:
        files.write_bytes(data, path)


def check_output(path: Path | None, form: Format, *sources: Path) -> None:
    from coldwarm.results import outputs

    if path is not None and str(path) != "-":
        stored = [file for source in sources if source.is_dir() for file in source.glob("*.json")]
        outputs.check(path, form, [*sources, *stored])
