"""What `compare` and `check` found, as text for the terminal, exports and the page."""

from collections import Counter
from collections.abc import Iterable

from coldwarm.history.changes import Change, Judgement
from coldwarm.report.result_text import grouped, phase_name
from coldwarm.value_text import amount, counted, seconds

FIGURE_HEADERS = ("outcome", "before", "after", "change", "95% interval")


def headline(judgement: Judgement) -> str:
    if regressions := _judged_regressions(judgement):
        results = counted(len({change.id for change in regressions}), "result")
        found = f"{counted(len(regressions), 'regression')} in {results}"
        return f"Could not be judged; {found}" if judgement.gaps else found
    if judgement.gaps:
        return "Could not be judged"
    if judgement.undecided:
        return "Could not be decided"
    if judgement.inconclusive:
        figures = counted(sum(bool(change.unit) for change in judgement.changes), "figure")
        return f"Inconclusive for {len(judgement.inconclusive)} of {figures}"
    return "No regression"


def tally(judgement: Judgement) -> str:
    counts = Counter(change.outcome for change in judgement.changes)
    return ", ".join(f"{number} {word}" for word, number in counts.most_common()) or "no figures"


def sections(judgement: Judgement, has_table: bool = False) -> dict[str, list[Change]]:
    """Return the changes by their headings. With `has_table`, only regressions repeat a figure."""
    return {
        "Not judged": judgement.gaps,
        "Regressions": _judged_regressions(judgement),
        "Accepted": judgement.accepted,
        "Not accepted, since this run did not measure them": judgement.not_accepted,
        "Other changes": [c for c in other_changes(judgement) if not (has_table and c.unit)],
    }


def other_changes(judgement: Judgement) -> list[Change]:
    """Return what moved in this run, unless it is a regression or has just been accepted."""
    accepted = {(change.id, change.subject) for change in judgement.accepted}
    return [
        change
        for change in judgement.changes
        if not change.regression
        and change.outcome not in ("same", "inconclusive")
        and (change.id, change.subject) not in accepted
    ]


def by_result(changes: Iterable[Change]) -> list[tuple[str, list[Change], list[str]]]:
    """Group a result's changes that began in one run, and add what else changed in that run."""
    return [
        (result_id, group, list(dict.fromkeys(c for each in group for c in each.changed_with)))
        for (result_id, _), group in grouped(changes, lambda c: (c.id, c.since_run)).items()
    ]


def outcome(change: Change) -> str:
    if change.unit == "bytes":
        return {"slower": "larger", "faster": "smaller"}.get(change.outcome, change.outcome)
    return change.outcome


def figure_cells(change: Change) -> list[str]:
    """Return a change's cells under `FIGURE_HEADERS`."""
    before, after = amount(change.before, change.unit), amount(change.after, change.unit)
    return [outcome(change), before, after, _percent(change.ratio), _interval(change) or "-"]


def sentence(change: Change, since: bool = True) -> str:
    """Say what moved, by how much and since when."""
    values = [amount(v, change.unit) for v in (change.before, change.after) if v is not None]
    parts = [" -> ".join(values)]
    if change.ratio is not None:
        interval = _interval(change)
        parts.append(_percent(change.ratio) + (f" ({interval})" if interval else ""))
    parts.append(change.detail.rstrip("."))
    if since and change.since and change.runs > 1:
        parts.append(f"since {day(change.since)} ({change.runs} runs)")
    if change.accepted:
        parts.append("accepted")
    return f"{change.title}: {', '.join(filter(None, parts))}"


def cause(change: Change) -> str:
    """Say in which part of the start the time changed."""
    kinds = [
        f"{kind}: {phase_name(growth.name)} {seconds(growth.before_s)} -> {seconds(growth.after_s)}"
        for kind, growth in (("phase", change.phase), ("work", change.part))
        if growth
    ]
    return "; ".join([*change.grew, *kinds])


def day(started: str | None) -> str:
    return (started or "")[:10]


def _judged_regressions(judgement: Judgement) -> list[Change]:
    gaps = judgement.gaps
    return [change for change in judgement.regressions if change not in gaps]


def _percent(ratio: float | None) -> str:
    """Give a ratio as a signed percentage, or as a factor if it is large."""
    if ratio is None:
        return "-"
    if ratio >= 3:
        return f"{ratio:.1f}x" if ratio < 1000 else f"{ratio:.0e}x"
    return f"{ratio - 1:+.1%}" if abs(ratio - 1) < 0.0995 else f"{ratio - 1:+.0%}"


def _interval(change: Change) -> str:
    return "" if change.low is None else f"{_percent(change.low)} to {_percent(change.high)}"
