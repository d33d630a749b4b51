"""Changes and figures in words, the same in the terminal, in Markdown and on the page."""

import re
from collections import Counter
from collections.abc import Iterable

from coldwarm.history.changes import Change, Growth, Judgement
from coldwarm.results.model import Ratio, Result
from coldwarm.value_text import counted, seconds, size

# Control characters, line separators, lone surrogates and what reorders text on screen.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def plain(text: str) -> str:
    """One line that no terminal, XML parser or label reader takes for anything but text."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def name_of(result: Result) -> str:
    return f"{result.name}@{result.variant}" if result.variant else result.name


def amount(value: float | None, unit: str | None) -> str:
    return size(value) if unit == "bytes" else seconds(value)


def share(ratio: float) -> str:
    if ratio >= 3:
        return f"{ratio:.1f}x" if ratio < 1000 else f"{ratio:.0e}x"
    return f"{ratio - 1:+.1%}" if abs(ratio - 1) < 0.0995 else f"{ratio - 1:+.0%}"


def day(started: str | None) -> str:
    return (started or "")[:10]


def moment(started: str) -> str:
    return re.sub(r"^(.{10})T(..:..):..(\.\d+)?Z$", r"\1 \2 UTC", started)


def phase_name(key: str) -> str:
    return key.removesuffix("_s").replace("_", " ")


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x"


def speedup(result: Result) -> Ratio | None:
    """None is shown where no cache can be behind it."""
    return None if result.verdict == "none" else result.speedup


def output(result: Result) -> str:
    outcomes = {check.outcome for check in result.checks}
    if "different" in outcomes:
        return "WRONG"
    return "right" if "same" in outcomes and result.status == "ok" else "-"


def healing(heals: bool | None) -> str:
    return "-" if heals is None else "heals" if heals else "does not heal"


def route_order(result: Result) -> tuple[bool, bool, int]:
    rank = result.route.rank if result.route else None
    return not result.eager, result.status == "skipped", rank or 1000


def outcome(change: Change) -> str:
    if change.unit == "bytes":
        return {"slower": "larger", "faster": "smaller"}.get(change.outcome, change.outcome)
    return change.outcome


def interval(change: Change) -> str:
    if change.low is None or change.high is None:
        return ""
    return f"{share(change.low)} to {share(change.high)}"


def sentence(change: Change, since: bool = True) -> str:
    """What moved, by how much and since when."""
    parts = []
    if change.before is not None:
        parts.append(f"{amount(change.before, change.unit)} -> {amount(change.after, change.unit)}")
    elif change.after is not None:
        parts.append(amount(change.after, change.unit))
    if change.ratio is not None:
        parts.append(share(change.ratio) + (f" ({bounds})" if (bounds := interval(change)) else ""))
    if change.detail:
        parts.append(change.detail.rstrip("."))
    if since and change.since and change.runs > 1:
        parts.append(f"since {day(change.since)} ({change.runs} runs)")
    if change.accepted:
        parts.append("accepted")
    return f"{change.title}: {', '.join(parts)}"


def cause(change: Change) -> str:
    """Where in the start the time went."""
    named = (("phase", change.phase), ("work", change.part))
    kinds = [f"{kind}: {_growth(growth)}" for kind, growth in named if growth]
    return "; ".join([*change.grew, *kinds])


def headline(judgement: Judgement) -> str:
    regressions = judgement.regressions
    if not regressions and judgement.inconclusive:
        figures = counted(sum(bool(change.unit) for change in judgement.changes), "figure")
        return f"Inconclusive for {len(judgement.inconclusive)} of {figures}"
    if not regressions:
        return "No regression"
    results = len({change.id for change in regressions})
    return f"{counted(len(regressions), 'regression')} in {counted(results, 'result')}"


def tally(judgement: Judgement) -> str:
    counts = Counter(change.outcome for change in judgement.changes)
    return ", ".join(f"{number} {word}" for word, number in counts.most_common()) or "no figures"


def news(judgement: Judgement) -> list[Change]:
    """What moved in this run without being a regression."""
    return [
        change
        for change in judgement.changes
        if not change.regression and change.outcome not in ("same", "inconclusive")
    ]


def grouped(changes: Iterable[Change]) -> list[tuple[str, list[Change], list[str]]]:
    """By result and first run, each group with what else changed in that run."""
    groups: dict[tuple[str, str | None], list[Change]] = {}
    for change in changes:
        groups.setdefault((change.id, change.since_run), []).append(change)
    return [
        (result_id, group, list(dict.fromkeys(c for each in group for c in each.changed_with)))
        for (result_id, _), group in groups.items()
    ]


def _growth(growth: Growth) -> str:
    return f"{phase_name(growth.name)} {seconds(growth.before_s)} -> {seconds(growth.after_s)}"
