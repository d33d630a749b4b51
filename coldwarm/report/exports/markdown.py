"""GitHub-flavoured Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterable, Sequence

from coldwarm.history import observations
from coldwarm.history.changes import Change, Judgement
from coldwarm.report import change_text, result_text
from coldwarm.results.model import Result, Run, Times
from coldwarm.value_text import printable, seconds, size

# These characters begin inline markup, HTML, entities, table cells, maths, emoji codes or links.
_MARKUP = re.compile(r"[\\`*_\[\]<&|~$!]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
# GitHub finds mentions, issue numbers and addresses after it has read escapes. A word joiner,
# which has no width, hides them.
_MENTION = re.compile(r"[@#](?=\w)|:(?=//)|(?<=www)(?=\.)", re.IGNORECASE)


def markdown(run: Run, judgement: Judgement | None = None) -> str:
    machine = observations.machine_type(run.machine)
    commit = f", commit {observations.short_commit(run.git_commit)}" if run.git_commit else ""
    blocks = [
        f"## coldwarm, {escape(result_text.moment(run.started))}",
        f"On {escape(machine + commit)}." + ("" if run.complete else " **The run is incomplete.**"),
    ]
    if judgement:
        blocks += _changes(judgement)
        if any(result.revision for result in run.results):
            blocks += _figures(judgement)
    warm = result_text.warm_word(run.results[0]) if run.results else "warm"
    second = "cache load + run" if warm == "warm" else f"{warm} first run"
    header = ["result", "verdict", "compile + first run", second, "speed-up"]
    header += ["cold, spawn to result", f"{warm}, spawn to result", "cache"]
    blocks.append(_table(header, 2, map(_result_row, run.results)))
    steady = [
        (result.id, shape.name, *map(seconds, (shape.steady.wall_s, shape.steady.device_s)))
        for result in run.results
        for shape in result.shapes
        if shape.steady
    ]
    if steady:
        table = _table(("result", "shape", "wall time", "device time"), 2, steady)
        blocks.append(_folded("Steady state, per call", table))
    # What is wrong with the other revision of --against matters only if it failed.
    own = [r for r in run.results if not r.revision or r.status not in ("ok", "skipped")]
    if findings := [line for result in own for line in _finding_lines(result)]:
        blocks += ["### Findings", "\n".join(findings)]
    return "\n\n".join(blocks) + "\n"


def judgement_markdown(judgement: Judgement) -> str:
    figures = (_folded("Every figure", table) for table in _figures(judgement))
    return "\n\n".join([*_changes(judgement), *figures]) + "\n"


def _figures(judgement: Judgement) -> list[str]:
    """Return the table of the judged figures, if there are any."""
    figures = [change for change in judgement.changes if change.unit]
    rows = ([each.id, each.title, *change_text.figure_cells(each)] for each in figures)
    return [_table(("result", "figure", *change_text.FIGURE_HEADERS), 3, rows)] if figures else []


def escape(text: str) -> str:
    hidden = _MENTION.sub("\\g<0>\u2060", printable(text))
    return _MARKUP.sub(r"\\\g<0>", hidden)


def _changes(judgement: Judgement) -> list[str]:
    tally = f"Run {judgement.run_id} against {judgement.against}: {change_text.tally(judgement)}."
    blocks = [f"### {change_text.headline(judgement)}", escape(tally)]
    for title, changes in change_text.sections(judgement).items():
        if changes:
            blocks += [f"{title}:", "\n".join(_change_lines(changes))]
    blocks += [f"Note: {escape(note)}" for note in (*judgement.undecided, *judgement.notes)]
    return blocks


def _change_lines(changes: Iterable[Change]) -> Iterable[str]:
    for result_id, group, changed_with in change_text.by_result(changes):
        yield f"- {_bold(result_id)}"
        for change in group:
            cause = change_text.cause(change)
            text = change_text.sentence(change) + (f"; {cause}" if cause else "")
            yield f"  - **{change_text.outcome(change)}**, {escape(text)}"
        if changed_with:
            yield f"  - with {escape('; '.join(changed_with))}"


def _result_row(result: Result) -> Sequence[str]:
    cold, warm = result.cold or Times(), result.warm or Times()
    return (
        result.id,
        result_text.outcome(result),
        seconds(cold.first_run_s),
        seconds(warm.first_run_s),
        result_text.speedup(result),
        seconds(cold.ready_s),
        seconds(warm.ready_s),
        size(result.cache_bytes),
    )


def _finding_lines(result: Result) -> Iterable[str]:
    if result.reason:
        yield f"- {_bold(result.id)}, {result.status}: {escape(result.reason)}"
    for finding in result.findings:
        text = escape(f"{finding.message} {finding.advice}")
        yield f"- {_bold(result.id)}, `{finding.code}`: {text}"


def _bold(text: str) -> str:
    # Asterisks would not count as emphasis beside a space or some punctuation.
    return f"<b>{escape(text)}</b>"


def _table(header: Sequence[str], left: int, rows: Iterable[Sequence[str]]) -> str:
    rule = ["---"] * left + ["---:"] * (len(header) - left)
    lines = (header, rule, *([escape(cell) for cell in row] for row in rows))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"
