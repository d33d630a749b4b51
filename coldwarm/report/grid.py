"""Rows of figures under their names, which no name and no narrow terminal can break."""

import itertools
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from coldwarm.report.layout import STYLES
from coldwarm.report.words import plain

Cell = str | tuple[str, ...]  # a tuple has several lines
GAP = 2
ROOM_FOR_NAMES = 12  # that is kept when a table has to be split


def show(out: Console, headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    """A row is a name, a word and figures. A name that does not fit gets a line of its own."""
    cells = [["", *(tuple(header.split("\n")) for header in headers)], *rows]
    lines = [[tuple(map(plain, (c,) if isinstance(c, str) else c)) for c in row] for row in cells]
    widths = [max(cell_len(t) for cell in col for t in cell) for col in zip(*lines, strict=True)]
    for columns in _fitting(widths, out.width - min(widths[0], ROOM_FOR_NAMES)):
        room = out.width - sum(widths[column] + GAP for column in columns)
        name_width = max(n for row in lines if (n := cell_len(row[0][0])) <= room)
        for number, row in enumerate(lines):
            name, height = row[0][0], max(len(row[column]) for column in columns)
            if cell_len(name) > room:
                out.print(Text(name), soft_wrap=True)
                name = ""
            # Headers stand on the rule, and figures hang from the name.
            padded = [(*[""] * (0 if number else height - len(row[c])), *row[c]) for c in columns]
            for texts in itertools.zip_longest(*padded, fillvalue=""):
                line = Text(name + " " * (name_width - cell_len(name)), "" if number else "bold")
                for column, text in zip(columns, texts, strict=True):
                    blank = " " * (widths[column] - cell_len(text))
                    aligned = text + blank if column == 1 else blank + text
                    line.append(" " * GAP + aligned, STYLES.get(text, ""))
                line.rstrip()
                out.print(line, soft_wrap=True)
                name = ""
            if not number:
                out.print("─" * (out.width - room + name_width))


def _fitting(widths: Sequence[int], room: int) -> Iterator[list[int]]:
    """The columns after the name, in as few tables as fit."""
    columns: list[int] = []
    for column in range(1, len(widths)):
        if columns and sum(widths[each] + GAP for each in (*columns, column)) > room:
            yield columns
            columns = []
        columns.append(column)
    yield columns
