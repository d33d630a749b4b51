"""The findings of several results, with their failures, skips and notes."""

import itertools
from collections.abc import Iterator, Sequence

from coldwarm.report.concerns import Concern, concerns
from coldwarm.report.result_text import name_of
from coldwarm.report.terminal.layout import Block, Element, Heading, Line, Paragraph
from coldwarm.results.model import Result
from coldwarm.value_text import counted, listed

MOST_EVIDENCE_LINES = 10


def blocks(results: list[Result]) -> list[Block]:
    """Return failures, then findings, then skips and notes. The first of each kind stays whole."""
    failures: list[Block] = []
    remarks = []
    for (word, text), names in _reasons(results).items():
        full, brief = _entry(names, word, text), _entry(names, word, text, cut=True)
        if word in ("error", "timeout"):
            failures.append(Block(full, brief, 2 if failures else 0, _stub(names, word)))
        else:
            remarks.append(Block(full, brief, drop_rank=4))
    found: list[Block] = []
    for concern in concerns(results):
        rank = (2 if found else 0) if concern.is_serious else 5
        stub = _stub(list(map(name_of, concern.results)), concern.code)
        found.append(Block(_every_case(concern), _first_case(concern), rank, stub))
    entries = [*failures, *found, *remarks]
    return [Block([Heading("Findings")]), *entries] if entries else []


def uncut(results: list[Result]) -> list[Element]:
    return [element for block in blocks(results) for element in block.full]


def _reasons(results: list[Result]) -> dict[tuple[str, str], list[str]]:
    """Return the names of the results that share each status and reason, or each note."""
    names: dict[tuple[str, str], list[str]] = {}
    for result in results:
        if result.reason and not (result.status == "wrong-output" and result.findings):
            names.setdefault((result.status, result.reason), []).append(name_of(result))
        if result.note:
            names.setdefault(("note", result.note), []).append(name_of(result))
    return names


def _every_case(concern: Concern) -> Iterator[Element]:
    """Yield each wording of the finding. Cases in a row that share their advice give it once."""
    for advice, cases in itertools.groupby(concern.cases, lambda case: case[0].advice):
        for case, results in cases:
            yield from _entry(list(map(name_of, results)), case.code, case.message, case.lines)
        yield _advice(advice)


def _first_case(concern: Concern) -> Iterator[Element]:
    """Name every result that has the finding, and give it in the words of the first."""
    (finding, alike), *others = concern.cases
    names = list(map(name_of, concern.results))
    message = finding.message
    if len(alike) < len(names):
        message = f"For {listed(map(name_of, alike))}: {message}"
    if more := sum(results[0] in alike for _, results in others):
        message += f" (-v has {counted(more, 'more case')}.)"
    yield from _entry(names, concern.code, message, finding.lines, cut=True)
    yield _advice(finding.advice)


def _entry(
    names: list[str], code: str, message: str, lines: Sequence[str] = (), cut: bool = False
) -> Iterator[Element]:
    first, *output = message.split("\n  ")  # A server's last lines follow its error.
    yield Paragraph(f"{listed(names, 8 if cut else len(names))} [{code}] {first}", 2)
    evidence = [*output, *lines]
    shown = [*output[-MOST_EVIDENCE_LINES:], *lines][:MOST_EVIDENCE_LINES] if cut else evidence
    for line in shown:
        yield Line(f"      {line}", crop=cut)
    if left_out := len(evidence) - len(shown):
        yield Line(f"      (-v has {counted(left_out, 'more line')})")


def _stub(names: list[str], code: str) -> Iterator[Element]:
    return _entry(names, code, "See -v.", cut=True)


def _advice(text: str) -> Paragraph:
    return Paragraph(text and f"-> {text}", 4, hang=3)
