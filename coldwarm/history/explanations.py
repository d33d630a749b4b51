"""What may explain a change: where the time went, and what else changed with it."""

from collections.abc import Mapping, Sequence
from statistics import median

from coldwarm.history import observations
from coldwarm.history.changes import Change, Growth
from coldwarm.history.metrics import Metric
from coldwarm.history.observations import Observation
from coldwarm.redact import HIDDEN
from coldwarm.results.model import Times
from coldwarm.results.timeline import Top
from coldwarm.timeline import labels
from coldwarm.value_text import listed

_FIRST_RUN_PHASES = ("compile_call_s", "first_call_s")
_MOST_VERSION_LINES = 6


def explain(
    change: Change, metric: Metric, old: Sequence[Observation], new: Sequence[Observation]
) -> None:
    """Add to a slower or faster figure where the time changed, and what else changed with it."""
    grew = change.outcome == "slower"
    state, _, name = metric.name.partition(".")
    change.changed_with = differences(old[-1], new[0])
    if name not in ("first_run_s", "ready_s"):
        return
    before, after = ([getattr(each, state) or Times() for each in side] for side in (old, new))
    phases = _moves([each.phases for each in before], [each.phases for each in after], grew)
    parts = _moves([each.parts for each in before], [each.parts for each in after], grew)
    phase, part = next(iter(phases), None), next(iter(parts), None)
    if name == "ready_s":
        change.phase, change.part = phase, part
        change.grew = labels.grew(_median_top(before), _median_top(after)) if grew else []
    else:
        # Parts span the whole start, so one that grew may lie outside the first run.
        change.phase = next((each for each in phases if each.name in _FIRST_RUN_PHASES), None)
        change.part = part if change.phase == phase else None


def differences(old: Observation, new: Observation, skip: tuple[str, ...] = ()) -> list[str]:
    """List what else changed between two observations. `skip` holds prefixes to leave out."""
    # A start that failed may not have reported its versions or flags, which is no change in them.
    measured = old.status == new.status == "ok"
    found = _versions(old.versions, new.versions, measured)
    if observations.edited(old, new) and "edit" not in skip:
        found.insert(0, f"an edit of the {'command' if new.is_command else 'scenario'}")
    return found + [
        f"{name} {before.get(name, '(unset)')} -> {after.get(name, '(unset)')}"
        for before, after in ((old.flags, new.flags), (old.about_run, new.about_run))
        if before is not after and (measured or (before and after))
        for name in {**after, **before}
        if not _unchanged(before.get(name), after.get(name))
        and not name.startswith(skip)
        and (measured or (name in before and name in after) or name.startswith(("flag ", "label ")))
    ]


def _moves(old: list[dict[str, float]], new: list[dict[str, float]], grew: bool) -> list[Growth]:
    """Return the phases or parts whose median moved in the given direction, the largest first."""
    if not (all(old) and all(new)):
        return []
    moves = [
        Growth(
            name=key,
            before_s=median(times.get(key, 0.0) for times in old),
            after_s=median(times.get(key, 0.0) for times in new),
        )
        for key in sorted({key for times in old + new for key in times})
    ]
    moves.sort(key=lambda move: -abs(move.after_s - move.before_s))
    return [m for m in moves if m.after_s != m.before_s and (m.after_s > m.before_s) == grew]


def _median_top(starts: Sequence[Times]) -> list[Top]:
    """Return the longest waits of the median start."""
    known = sorted((times for times in starts if times.top), key=lambda times: times.ready_s or 0)
    return known[len(known) // 2].top if known else []


def _unchanged(before: str | None, after: str | None) -> bool:
    """A value that is now hidden as a secret counts as unchanged, so its old text is not shown."""
    return before == after or (before is not None and HIDDEN in (after or ""))


def _versions(old: Mapping[str, str], new: Mapping[str, str], measured: bool) -> list[str]:
    """List the changed versions in a few lines. A side that has none did not record them."""
    if old is new or not (old and new):
        return []
    lines = [f"{name} {old[name]} -> {to}" for name, to in new.items() if old.get(name, to) != to]
    if len(lines) > _MOST_VERSION_LINES:
        lines[_MOST_VERSION_LINES - 1 :] = [", ".join(lines[_MOST_VERSION_LINES - 1 :])]
    for title, these, others in (("now uses", new, old), ("no longer uses", old, new)):
        only = [f"{name} {version}" for name, version in these.items() if name not in others]
        if only and measured:
            lines.append(f"{title} {listed(only, most=5)}")
    return lines
