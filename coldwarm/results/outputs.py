"""What an output option may replace, so that a slip on the command line loses nothing."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from coldwarm.errors import BadInput
from coldwarm.results import files
from coldwarm.results.model import Run


class Format(NamedTuple):
    """A file is of a format if it has one of its suffixes, or begins as coldwarm begins one."""

    name: str
    suffixes: tuple[str, ...]
    beginning: bytes  # This is a regular expression.


RESULT = Format("a result", (".json",), rb'\{\s*"(format|run_id)"|\{.*"run_id"\s*:')
JSON = Format(
    "JSON of this kind",
    (".json",),
    rb'\[\s*\{\s*"(name|benchmark)"|\{\s*"(version|traceEvents|displayTimeUnit)"|\{.*"value":',
)
HTML = Format("an HTML page", (".html", ".htm"), rb"(?i)<!doctype html")
MARKDOWN = Format("Markdown", (".md", ".markdown"), rb"## coldwarm, ")
CSV = Format("CSV", (".csv",), rb"started,run_id,")
JUNIT = Format("XML", (".xml",), rb"<\?xml[^>]*>\s*<testsuites")
PROMETHEUS = Format("a Prometheus text file", (".prom",), rb"# HELP coldwarm_")


def check(path: Path, form: Format = RESULT, inputs: Iterable[str | Path] = ()) -> None:
    """Raise BadInput, before any work, unless writing `form` to `path` will work and lose nothing.

    `inputs` are what the command reads: paths, or words that may name one, as --config=a.json does.
    """
    files.check_writable(path)
    if not files.is_replaced(path):
        return
    if any(_names(word, path) for word in inputs):
        raise BadInput(f"{path} is a file that this command reads. Choose another path.")
    head = files.read_head(path).lstrip()
    if form is not RESULT and _begins_as(RESULT, head):
        raise BadInput(f"{path} is a result, and would be replaced. Choose another path.")
    if head and not (_begins_as(form, head) or path.resolve().suffix.lower() in form.suffixes):
        raise BadInput(
            f"{path} is not {form.name}, and would be replaced. "
            "Choose another path, or delete the file first."
        )


def write_run(run: Run, path: Path) -> bool:
    """Write a run, unless it has no results and the file has some. Returns whether it did."""
    if not run.results and holds_results(path):
        return False
    files.write(run, path)
    return True


def holds_results(path: Path) -> bool:
    try:
        return files.is_replaced(path) and bool(files.read(path).results)
    except files.NewerFormat:
        return True
    except files.Unreadable:
        return False


def _begins_as(form: Format, head: bytes) -> bool:
    return bool(re.match(form.beginning, head, re.DOTALL))


def _names(word: str | Path, path: Path) -> bool:
    text = os.fspath(word)
    candidates = (text, text.partition("=")[2], text.removeprefix("@"))
    return any(os.path.isfile(each) and path.samefile(each) for each in candidates)
