"""The output of `explain`."""

from collections.abc import Iterator

from coldwarm.report.terminal.layout import Element, Line, Paragraph
from coldwarm.results.cache_keys import KeyComparison
from coldwarm.value_text import counted

IF_IT_COMPILED = (
    "If B compiled all the same, its keys are not the cause. `coldwarm watch -- COMMAND`, run "
    "where B runs, shows what it did."
)
IF_IT_WAS_SLOW = "If B was slow all the same, `coldwarm show` says where its seconds went."


def elements(found: KeyComparison) -> Iterator[Element]:
    yield Line(f"A (-)  {found.a}")
    yield Line(f"B (+)  {found.b}")
    yield Line()
    held = f"A holds {found.held_by_a} of B's {counted(found.keys_in_b, 'key')}"
    if found.findings:
        yield Line(f"{held}. {counted(len(found.findings), 'cause')}:", "bold")
    else:
        yield Line(f"Nothing differs{' in what was read' * bool(found.notes)}: {held}.", "bold")
        yield Paragraph(IF_IT_WAS_SLOW if found.b_is_start else IF_IT_COMPILED, hang=0)
    for finding in found.findings:
        yield Line()
        yield Paragraph(f"[{finding.code}] {finding.message}", 2)
        yield from (Line(f"      {line}") for line in finding.lines)
        yield Paragraph(f"-> {finding.advice}", 4, hang=3)
    for note in found.notes:
        yield Line()
        yield Paragraph(note)
