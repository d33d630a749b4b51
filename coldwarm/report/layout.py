"""Tables and paragraphs for the terminal, in which users' text stays text."""

import os
import re
import shlex
import sys
import textwrap

from rich import box
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from coldwarm.report.words import plain

WIDTH = 100
FIGURE, GLUE = re.compile(r"(\d) ([mu]?s|[kMG]?B)\b"), "\0"  # a unit stays on its number's line
STYLES = {
    "hit": "green",
    "ok": "green",
    "partial": "yellow",
    "unproven": "yellow",
    "warn": "yellow",
    "miss": "red",
    "error": "red",
    "timeout": "red",
    "wrong-output": "red",
    "skipped": "dim",
    "absent": "dim",
}


def console() -> Console:
    plain_console = Console(markup=False, highlight=False, emoji=False)
    has_width = sys.stdout.isatty() or "COLUMNS" in os.environ
    plain_console.width = min(plain_console.width, WIDTH) if has_width else WIDTH
    return plain_console


class TrimmedTable(Table):
    """Its lines end without blanks, so that they can be pasted into a review or a diff."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        rendered = super().__rich_console__(console, options)
        for line in Segment.split_lines(part for part in rendered if isinstance(part, Segment)):
            text = Text.assemble(*((part.text, part.style or "") for part in line), no_wrap=True)
            text.rstrip()
            yield text


def table(*headers: str, left: int = 1) -> Table:
    """The first `left` columns hold text, and the others figures."""
    new = TrimmedTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for index, header in enumerate(headers):
        new.add_column(
            Text("\n".join(map(plain, header.split("\n")))),
            justify="left" if index < left else "right",
            overflow="fold",
        )
    return new


def add_row(target: Table, *cells: str | tuple[str, ...]) -> None:
    """A tuple is a cell of several lines."""
    lines = [(cell,) if isinstance(cell, str) else cell for cell in cells]
    target.add_row(*(Text("\n".join(map(plain, c)), STYLES.get(c[0], "")) for c in lines))


def heading(out: Console, text: str) -> None:
    out.print()
    out.print(Text(plain(text), "bold"))


def command(out: Console, text: str) -> None:
    """Continued with backslashes, so that it can be pasted."""
    lines = [" "]
    for word in map(shlex.quote, shlex.split(text)):
        if len(lines[-1]) + len(word) + 3 > out.width and lines[-1].strip():
            lines.append("   ")
        lines[-1] += f" {word}"
    # A word with a line break in it cannot be shown as it is, and so cannot be pasted.
    out.print(Text(" \\\n".join(map(plain, lines)), "bold"), soft_wrap=True)


def paragraph(out: Console, text: str, indent: int = 0, hang: int = 0) -> None:
    """Wrapped between words only, so that paths and commands can be copied."""
    wrapped = textwrap.fill(
        FIGURE.sub(rf"\1{GLUE}\2", plain(text)),
        out.width,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hang),
        break_long_words=False,
        break_on_hyphens=False,
    )
    out.print(wrapped.replace(GLUE, " "), soft_wrap=True)
