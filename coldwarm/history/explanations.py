"""What may explain a change: where the time went, and what else changed with it."""

from collections.abc import Mapping, Sequence
from statistics import median

from coldwarm.history import observations
from coldwarm.history.changes import Growth
from coldwarm.history.metrics import Metric
from coldwarm.history.observations import Observation
from coldwarm.redact import HIDDEN
from coldwarm.results.timeline import Top
from coldwarm.timeline import wording
from coldwarm.value_text import listed

_FIRST_RUN_PHASES = ("compile_call_s", "first_call_s")
_MOST_VERSION_LINES = 6


def differences(old: Observation, new: Observation, skip: tuple[str, ...] = ()) -> list[str]:
    """What else changed between two observations, but for names that begin with one of `skip`."""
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


def growth(
    metric: Metric, old: Sequence[Observation], new: Sequence[Observation], grew: bool
) -> tuple[Growth | None, Growth | None]:
    """The phase and the kind of work that moved the most in the direction of a start's time."""
    state, _, name = metric.name.partition(".")
    if name not in ("first_run_s", "ready_s"):
        return None, None

    def largest(table: str, only: Sequence[str] = ()) -> Growth | None:
        before, after = (
            [getattr(getattr(each, state), table, {}) for each in side] for side in (old, new)
        )
        if not (before and after and all(before) and all(after)):
            return None
        moves = [
            Growth(
                name=key,
                before_s=median(times.get(key, 0.0) for times in before),
                after_s=median(times.get(key, 0.0) for times in after),
            )
            for key in sorted({key for times in before + after for key in times})
            if not only or key in only
        ]
        sign = 1 if grew else -1
        moves = [move for move in moves if sign * (move.after_s - move.before_s) > 0]
        return max(moves, key=lambda move: abs(move.after_s - move.before_s), default=None)

    if name == "ready_s":
        return largest("phases"), largest("parts")
    # Parts span the whole start, so one that grew may lie outside the first run.
    phase = largest("phases", _FIRST_RUN_PHASES)
    return phase, largest("parts") if phase == largest("phases") else None


def what_grew(metric: Metric, old: Sequence[Observation], new: Sequence[Observation]) -> list[str]:
    """By name, between the median starts of both sides."""
    state, _, name = metric.name.partition(".")
    if name != "ready_s":  # `top` spans the whole start
        return []

    def typical_top(side: Sequence[Observation]) -> list[Top]:
        starts = [times for each in side if (times := getattr(each, state)) and times.top]
        starts.sort(key=lambda times: times.ready_s)
        return starts[len(starts) // 2].top if starts else []

    return wording.grew(typical_top(old), typical_top(new))


def _unchanged(before: str | None, after: str | None) -> bool:
    """A value that is hidden now is no change, and what it was must not be shown."""
    return before == after or (before is not None and HIDDEN in (after or ""))


def _versions(old: Mapping[str, str], new: Mapping[str, str], measured: bool) -> list[str]:
    """A command may import dozens of packages. A side without any version did not record them."""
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
