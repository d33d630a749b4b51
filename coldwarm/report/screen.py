"""The results of `run` and `exec` on one screen. What matters least gives way first."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from rich.console import Console
from rich.text import Text

from coldwarm.report import grid, layout, terminal, terminal_detail, terminal_server, terminal_top
from coldwarm.report.answer import Asked, answer
from coldwarm.report.concerns import Concern, concerns
from coldwarm.report.words import name_of, plain
from coldwarm.results.model import Result, Run, Times
from coldwarm.value_text import counted, listed, seconds

MOST_LINES = 45
MOST_EVIDENCE_LINES = 10
MORE = "-v prints all the detail: the proof, each shape, the parts of a start and the steady state."


@dataclass
class Block:
    draw: Callable[[Console], None]
    short: Callable[[Console], None] | None = None  # what stands for it where it does not fit
    rank: int = 0  # those of the highest give way first; 0 never does


def show(out: Console, run: Run, asked: Asked | None = None) -> None:
    for index, (name, group) in enumerate(itertools.groupby(run.results, lambda r: r.scenario)):
        if index:
            out.print()
        blocks = list(_blocks(name, list(group), run, asked))
        heights = [_height(out, block.draw) for block in blocks]
        for at in sorted(range(len(blocks)), key=lambda at: (blocks[at].rank, at), reverse=True):
            if sum(heights) > MOST_LINES and blocks[at].rank:
                blocks[at].draw = blocks[at].short or (lambda _: None)
                heights[at] = _height(out, blocks[at].draw)
        for block in blocks:
            block.draw(out)


def _height(out: Console, draw: Callable[[Console], None]) -> int:
    with out.capture() as captured:
        draw(out)
    return sum(max(-(-Text.from_ansi(x).cell_len // out.width), 1) for x in _lines(captured.get()))


def _lines(text: str) -> list[str]:
    return text.split("\n")[:-1]


def _blocks(name: str, results: list[Result], run: Run, asked: Asked | None) -> Iterator[Block]:
    measured = [result for result in results if result.warm]
    yield Block(partial(show_answer, results=results, asked=asked))
    yield Block(partial(layout.paragraph, text=terminal.title(name, results, run)))
    yield Block(partial(_table, results=results))
    yield from _remarks(measured)
    troubles, found = _troubles(results), concerns(results)
    if troubles or found:
        yield Block(partial(layout.heading, text="Findings"))
    for number, ((word, text), names) in enumerate(troubles.items()):
        draw = partial(_told, names=names, code=word, message=text)
        named = partial(_told, names=names, code=word, message="")
        if word in ("error", "timeout"):
            yield Block(draw, named, 2 if number else 0)
    for number, each in enumerate(found):
        names = [name_of(result) for result in each.results]
        rank = (2 if number else 0) if each.is_serious else 5
        named = partial(_told, names=names, code=each.code, message="")
        yield Block(partial(_concern, concern=each), named, rank)
    for (word, text), names in troubles.items():
        if word not in ("error", "timeout"):
            yield Block(partial(_told, names=names, code=word, message=text), rank=4)
    for result in measured:
        yield Block(partial(terminal_server.show, results=[result]), rank=3)
    for result in sorted(measured, key=lambda each: -((each.warm and each.warm.ready_s) or 0))[:1]:
        named_as = name_of(result) if len(results) > 1 else ""
        yield Block(partial(terminal_top.show, result=result, name=named_as), rank=4)
    if measured:
        yield Block(partial(terminal_detail.show_proofs, results=measured), rank=6)
        yield Block(partial(_footer))


def show_answer(out: Console, results: list[Result], asked: Asked | None) -> None:
    text, command = answer(results, asked)
    layout.paragraph(out, text)
    if command:
        layout.command(out, command)
    out.print()


def _footer(out: Console) -> None:
    out.print()
    layout.paragraph(out, MORE)


def _table(out: Console, results: list[Result]) -> None:
    def of_start(side: str, key: str) -> list[float | None]:
        return [getattr(getattr(result, side) or Times(), key) for result in results]

    def steady(key: str) -> list[float | None]:
        return [getattr(r.shapes[0].steady, key, None) if r.shapes else None for r in results]

    goal = "result"
    if results[0].command:
        goal = "ready" if any(result.warm and result.warm.serving for result in results) else "exit"
    columns = {
        f"cold start\nto {goal}": of_start("cold", "ready_s"),
        f"warm start\nto {goal}": of_start("warm", "ready_s"),
        "cold start\nto response": of_start("cold", "first_response_s"),
        "warm start\nto response": of_start("warm", "first_response_s"),
        "compile +\nfirst run": of_start("cold", "first_run_s"),
        "cache load\n+ run": of_start("warm", "first_run_s"),
        f"a later\n{'request' if results[0].command else 'call'}": steady("wall_s"),
        "its GPU\ntime": steady("device_s"),
    }
    shown = {header: figures for header, figures in columns.items() if any(figures)}
    rows = [
        [terminal.row_name(result, results), terminal.outcome(result), *map(seconds, figures)]
        for result, *figures in zip(results, *shown.values(), strict=True)
    ]
    grid.show(out, ["verdict", *shown], rows)


def _remarks(results: list[Result]) -> Iterator[Block]:
    """What coldwarm did to the starts, or could not do, and so is never left out."""
    said: dict[str, list[str]] = {}
    for result in results:
        for text in terminal_detail.caveats(result):
            said.setdefault(text, []).append(name_of(result))
    for text, names in said.items():
        whose = f"{listed(names)}: " if len(names) < len(results) else ""
        yield Block(partial(layout.paragraph, text=whose + text, hang=2))


def _troubles(results: list[Result]) -> dict[tuple[str, str], list[str]]:
    said: dict[tuple[str, str], list[str]] = {}
    for result in results:
        if result.reason and not (result.status == "wrong-output" and result.findings):
            said.setdefault((result.status, result.reason), []).append(name_of(result))
        if result.note:
            said.setdefault(("note", result.note), []).append(name_of(result))
    return said


def _concern(out: Console, concern: Concern) -> None:
    """In the words of its first result."""
    finding, alike = concern.forms[0]
    names = [name_of(result) for result in concern.results]
    whose = f"For {listed(map(name_of, alike))}: " if len(alike) < len(names) else ""
    others = [other for other, results in concern.forms[1:] if results[0] in alike]
    more = f" (-v has {counted(len(others), 'more case')}.)" if others else ""
    _told(out, names, concern.code, whose + finding.message + more, finding.lines, finding.advice)


def _told(
    out: Console,
    names: list[str],
    code: str,
    message: str,
    lines: list[str] | None = None,
    advice: str = "",
) -> None:
    first, *output = (message or "See -v.").split("\n  ")  # a server's last lines follow its error
    layout.paragraph(out, f"{listed(names, 8)} [{code}] {first}", indent=2, hang=2)
    evidence = [*output[-MOST_EVIDENCE_LINES:], *(lines or ())]
    for line in evidence[:MOST_EVIDENCE_LINES]:
        out.print(Text(f"      {plain(line)}"), no_wrap=True, overflow="ellipsis")
    if left := len(evidence[MOST_EVIDENCE_LINES:]):
        out.print(f"      (-v has {counted(left, 'more line')})")
    if advice:
        layout.paragraph(out, f"-> {advice}", indent=4, hang=3)
