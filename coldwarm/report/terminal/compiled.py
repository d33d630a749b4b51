"""The table of compiled functions."""

from collections.abc import Iterator

from coldwarm.report.result_text import name_of, warm_word
from coldwarm.report.terminal.layout import Element, Heading, Paragraph, Table
from coldwarm.results.compiled import Compiled
from coldwarm.results.model import Result
from coldwarm.value_text import counted, seconds

MOST_ROWS, MOST_PHRASES, LONGEST_PHRASE = 4, 2, 80


def table(results: list[Result], among: list[Result], brief: bool = False) -> Iterator[Element]:
    """List each result's functions. The brief form has the costliest with several graphs."""
    found = [(result, row) for result in results for row in result.compiled or ()]
    shown = found
    if brief:
        repeated = [(result, row) for result, row in found if row.graphs > 1]
        shown = sorted(repeated, key=lambda pair: -(pair[1].cold_s or pair[1].warm_s or 0))
        shown = shown[:MOST_ROWS]
    if not shown:
        return
    rows = []
    for result, row in shown:
        whose = f"{name_of(result)}: " if len(among) > 1 else ""
        name = whose + row.name + (f" ({row.where})" if row.where else "")
        first, *more = _phrases(row, brief) or [""]
        rows.append([name, first, str(row.graphs), seconds(row.cold_s), seconds(row.warm_s)])
        rows += [["", phrase, "", "", ""] for phrase in more]
    yield Heading("Functions with more than one graph" if brief else "Compiled functions")
    yield Table(["", "what differed", "graphs", "cold", warm_word(shown[0][0])], rows, left=2)
    if brief and (left_out := len(repeated) - len(shown)):
        yield Paragraph(f"(-v has {counted(left_out, 'more function')}.)", 2)


def _phrases(row: Compiled, brief: bool) -> list[str]:
    if not brief:
        return row.varies
    cut = [p if len(p) <= LONGEST_PHRASE else f"{p[:LONGEST_PHRASE]}..." for p in row.varies]
    if len(cut) > MOST_PHRASES + 1:
        cut[MOST_PHRASES:] = [f"and {len(cut) - MOST_PHRASES} more things"]
    return cut
