"""The elements of terminal output, and the blocks that fit them on one screen.

Every element escapes its text, so nothing in a user's names is markup or a control sequence.
"""

import itertools
import math
import os
import re
import shlex
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from coldwarm.value_text import printable

WIDTH, SCREEN_LINES = 100, 45
COLUMN_GAP = 2
NARROWEST_WRAP = 12  # A table is split before its wrapped column gets narrower than this.
AMOUNT = re.compile(r"(\d) ([mun]?s|[kMG]?B)\b")
WORD_STYLES = {
    **dict.fromkeys(("hit", "ok", "faster", "smaller", "fixed"), "green"),
    **dict.fromkeys(("partial", "unproven", "warn", "inconclusive"), "yellow"),
    **dict.fromkeys(("miss", "error", "timeout", "wrong-output", "slower", "larger"), "red"),
    **dict.fromkeys(("skipped", "absent", "same"), "dim"),
}


class Element(Protocol):
    def lines(self, width: int) -> Iterable[Text]:
        """Lay the element out for a terminal of this many columns."""


Elements = Iterable[Element]


@dataclass
class Line:
    """A line that is never wrapped. With `crop`, it ends in an ellipsis if it is too long."""

    text: str = ""
    style: str = ""
    crop: bool = False

    def lines(self, width: int) -> Iterator[Text]:
        line = Text(printable(self.text).rstrip(), self.style)
        line.truncate(width, overflow="ellipsis" if self.crop else "ignore")
        yield line


@dataclass
class Heading:
    text: str

    def lines(self, width: int) -> list[Text]:
        return [Text(), *(Text(each, "bold") for each in _wrap(printable(self.text), width, 0, 2))]


@dataclass
class Paragraph:
    """Wrapped text. Its later lines are indented by `hang` more than its first."""

    text: str
    indent: int = 0
    hang: int = 2

    def lines(self, width: int) -> Iterable[Text]:
        return map(Text, _wrap(printable(self.text), width, self.indent, self.hang))


@dataclass
class CommandLine:
    """A shell command. It is continued with backslashes, so that it can be pasted."""

    text: str

    def lines(self, width: int) -> Iterator[Text]:
        line = " "
        for word in map(shlex.quote, shlex.split(self.text)):
            if len(line) + len(word) + 3 > width and line.strip():
                yield Text(printable(f"{line} \\"), "bold")
                line = "   "
            line += f" {word}"
        yield Text(printable(line), "bold")


@dataclass
class Table:
    """The first `left` columns hold text, and the others figures, which are never broken.

    The widest column of text is wrapped, and a table that is still too wide is split in two. A row
    of one cell is a subheading.
    """

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1

    def lines(self, width: int) -> Iterator[Text]:
        upwards = (reversed(header.split("\n")) for header in self.headers)
        head = list(itertools.zip_longest(*upwards, fillvalue=""))[::-1]
        rows = [[printable(cell) for cell in row] for row in (*head, *self.rows)]
        columns = zip(*(row for row in rows if len(row) > 1), strict=True)
        widths = [max(map(cell_len, column)) for column in columns]
        wrapped = max(range(self.left), key=widths.__getitem__)
        room = width - (sum(widths) - widths[wrapped]) - COLUMN_GAP * (len(widths) - 1)
        if room < min(widths[wrapped], NARROWEST_WRAP) and len(widths) > 2:
            yield from self._halves(width)
            return
        widths[wrapped] = min(widths[wrapped], max(room, NARROWEST_WRAP))
        for number, row in enumerate(rows, 1):
            if len(row) == 1:
                yield Text(row[0], "bold")
                continue
            pieces = _wrap(row[wrapped], widths[wrapped], 0, 2) or [""]
            if wrapped == 0 and cell_len(pieces[0]) > widths[0]:
                yield Text(row[0])  # A name that is one long word gets a line of its own.
                pieces = [""]
            for piece in pieces:
                row[wrapped] = piece
                yield self._aligned(row, widths, "bold" if number <= len(head) else "")
                row = [""] * len(row)
            if number == len(head):
                yield Text("─" * (sum(widths) + COLUMN_GAP * (len(widths) - 1)))

    def _halves(self, width: int) -> Iterator[Text]:
        """Lay the columns out as two tables, each of which begins with the names."""
        middle = (len(self.headers) + 1) // 2
        for part, left in ((slice(1, middle), self.left), (slice(middle, None), 1)):
            headers, *rows = ([row[0], *row[part]] for row in (self.headers, *self.rows))
            yield from Table(headers, rows, min(left, len(headers))).lines(width)

    def _aligned(self, cells: Sequence[str], widths: Sequence[int], style: str) -> Text:
        line = Text(style=style)
        for column, (cell, width) in enumerate(zip(cells, widths, strict=True)):
            blank = " " * (width - cell_len(cell))
            aligned = cell + blank if column < self.left else blank + cell
            line.append(aligned + " " * COLUMN_GAP, WORD_STYLES.get(cell, ""))
        line.rstrip()
        return line


@dataclass
class Block:
    """One topic of the output. `-v` prints every block in `full`.

    Without `-v`, a block's `brief` form is printed if it has one. While the output is taller than
    the screen, the block with the highest `drop_rank` gives way to its `stub`. Rank 0 never does.
    """

    full: Elements
    brief: Elements | None = None
    drop_rank: int = 0
    stub: Elements = ()


def console() -> Console:
    """Return a console for standard output that is no wider than `WIDTH`."""
    out = Console()
    has_width = sys.stdout.isatty() or "COLUMNS" in os.environ
    out.width = min(out.width, WIDTH) if has_width else WIDTH
    return out


def print_blocks(out: Console, blocks: Iterable[Block], verbose: bool = False) -> None:
    def lines(elements: Elements) -> list[Text]:
        return [line for element in elements for line in element.lines(out.width)]

    blocks = list(blocks)
    shown = [lines(each.full if verbose or each.brief is None else each.brief) for each in blocks]
    droppable = [(each.drop_rank, at) for at, each in enumerate(blocks) if each.drop_rank]
    for _, at in sorted(droppable, reverse=True):
        height = sum(math.ceil(line.cell_len / out.width) or 1 for part in shown for line in part)
        if height > SCREEN_LINES and not verbose:
            shown[at] = lines(blocks[at].stub)
    for line in itertools.chain(*shown):
        out.print(line, soft_wrap=True)


def print_elements(elements: Elements) -> None:
    print_blocks(console(), [Block(elements)])


def _wrap(text: str, width: int, indent: int, hang: int) -> list[str]:
    """Break only between words, so that paths can be copied. A unit stays with its number."""
    lines = textwrap.wrap(
        AMOUNT.sub("\\1\0\\2", text),
        width,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + hang),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]
