"""What the commands that read results have in common. Slow imports wait until they are needed."""

from __future__ import annotations

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coldwarm.cli import options
from coldwarm.errors import BadInput
from coldwarm.value_text import printable

if TYPE_CHECKING:
    from coldwarm.history.changes import Judgement
    from coldwarm.history.gate import Gate
    from coldwarm.results.model import Run
    from coldwarm.results.outputs import Format


THRESHOLD = options.value(
    "--threshold",
    "PERCENT",
    "The smallest change that counts. Default: 5.",
    default="5",
    callback=options.percent,
)
FORMAT = click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "json"]),
    default="text",
    help="How to print the judgement. Default: text.",
)
HISTORY = [
    options.value("--run", "ID|FILE", "Take this run as the newest."),
    options.repeated("--label", "K=V", "Take only the runs with this label."),
    THRESHOLD,
    options.value(
        "--confirm",
        "RUNS",
        "How many runs must show a slowdown; 2 rules out single spikes. Default: 1.",
        type=click.IntRange(1, 10),
        default=1,
    ),
    options.value("--max-age", "HOURS", "Fail if the newest run is older.", type=options.POSITIVE),
    options.BUDGET,
    options.FAIL_ON,
]


def open_source(path: Path, **params: Any) -> tuple[Run, Gate | None]:
    """Return the run in a file, or a store's newest run with its history."""
    from coldwarm.api.reading import open_store
    from coldwarm.results import files

    if not path.is_dir():
        if params["budget"] or params["max_age"] or params.get("fail_on"):
            gates = "--fail-on, --budget and --max-age"
            raise BadInput(f"{gates} judge a store, and {path} is not one.")
        return files.read(path), None
    gc.disable()  # A history is millions of objects without cycles, so collecting only costs time.
    gate = open_store(path, warn=warn, **params)
    return files.read(gate.history.newest.stamp.path), gate


def warn(message: str) -> None:
    click.echo(printable(message), err=True)


def show(judgement: Judgement, form: str, every_figure: bool) -> None:
    """Print a judgement in the form that --format chose."""
    import msgspec

    from coldwarm.report.exports.markdown import judgement_markdown
    from coldwarm.report.terminal.judgement import elements
    from coldwarm.report.terminal.layout import print_elements

    if form == "json":
        emit(msgspec.json.format(msgspec.json.encode(judgement), indent=1).decode() + "\n", None)
    elif form == "markdown":
        emit(judgement_markdown(judgement), None)
    else:
        print_elements(elements(judgement, every_figure))


def exit_status(judgement: Judgement) -> int:
    return 3 if judgement.regressions else 0 if judgement.passed else 1


def emit(text: str, path: Path | None) -> None:
    """Write the text to a file or to standard output, as UTF-8 whatever the locale is."""
    from coldwarm.results import files

    data = text.encode("utf-8", "backslashreplace")
    if path is None or str(path) == "-":
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    else:
        files.write_bytes(data, path)


def check_output(path: Path | None, form: Format, *sources: Path) -> None:
    """Refuse an output that would replace one of the sources, or a file of another format."""
    from coldwarm.results import outputs

    if path is not None and str(path) != "-":
        stored = [file for source in sources if source.is_dir() for file in source.glob("*.json")]
        outputs.check(path, form, [*sources, *stored])
