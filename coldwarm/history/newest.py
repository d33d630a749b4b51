"""Find a store's newest run, and say when it may not be tonight's.

A run has two times: the date in it, from the clock of its machine, and the time at which its
file was written. Where they tell different stories, one clock was wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from coldwarm.errors import BadInput
from coldwarm.history.changes import Change, gap
from coldwarm.history.observations import StoredRun
from coldwarm.results.source import CLOCK_SLACK, DamagedFile, ended

_APART_NS = 500_000_000  # The files of a copied store are written closer together than this.
_FEWEST_IN_ORDER = 5  # The order of this many files is no accident.
_FAR_AHEAD = timedelta(days=7)


@dataclass
class RunOrder:
    runs: list[StoredRun]  # The oldest comes first, and the one to judge last.
    gaps: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def order(
    runs: Sequence[StoredRun], damaged: Sequence[DamagedFile], until: str | None, now: datetime
) -> RunOrder:
    """Put the runs in order. `until` is the id of the run to judge, if it is not the newest."""
    by_date = sorted(runs, key=lambda stored: stored.stamp)
    by_arrival = sorted(runs, key=_arrival)
    named = next((stored for stored in by_date[::-1] if stored.run.run_id == until), None)
    # The run that was asked for may be the very one that cannot be read.
    if until is not None and not (named or any(_is_newer(f, by_date[-1], now) for f in damaged)):
        raise BadInput(f"There is no run {until!r}; the newest is {by_date[-1].run.run_id!r}.")
    ahead = [stored for stored in by_date if stored.stamp.started > now + CLOCK_SLACK]
    past = [
        stored
        for stored in ahead
        if stored is not named and _is_superseded(stored, by_arrival, now)
    ]
    found = RunOrder([stored for stored in by_date if stored not in past])
    found.notes += [f"Skipped: {_dated(stored)}, which is in the future." for stored in past]
    by_arrival = [stored for stored in by_arrival if stored not in past]
    last, latest = by_arrival[-1], found.runs[-1]
    if named in (None, last) and _came_late(last, latest, by_arrival):
        found.runs.sort(key=lambda stored: stored is last)
        detail = f"{_dated(last)}, yet it was stored after a run of {latest.run.started}. "
        found.gaps.append(gap("order", detail + "Check the clock, or choose a run with --run."))
    elif latest in ahead and (named in (None, latest) or _written(latest) > now):
        detail = f"{_dated(latest)}, and this clock says {now:%Y-%m-%dT%H:%M:%SZ}. "
        found.gaps.append(gap("order", detail + "Set the wrong clock, or delete the file."))
    if named:
        del found.runs[found.runs.index(named) + 1 :]
    else:
        newest = by_date[-1] if until is not None else found.runs[-1]
        found.gaps += [
            gap("unreadable", f"a later run cannot be read. {file.problem}")
            for file in damaged
            if _is_newer(file, newest, now)
        ]
    return found


def _arrival(stored: StoredRun) -> tuple[int, datetime]:
    return stored.stamp.written_ns, stored.stamp.started


def _written(stored: StoredRun) -> datetime:
    return datetime.fromtimestamp(stored.stamp.written_ns / 1e9, UTC)


def _dated(stored: StoredRun) -> str:
    return f"{stored.stamp.path.name} is dated {stored.run.started}"


def _is_superseded(ahead: StoredRun, by_arrival: Sequence[StoredRun], now: datetime) -> bool:
    """Return whether a run that is dated in the future was followed by one with a sound date."""
    sound = [stored for stored in by_arrival if stored.stamp.started <= now + CLOCK_SLACK]
    if sound and sound[-1].stamp.written_ns > ahead.stamp.written_ns:
        return True
    # This machine's own clock has gone back since. Had it gone back too far, more runs than one
    # would lie ahead of it.
    written_ahead = _written(ahead) > now + _FAR_AHEAD
    return written_ahead and len(sound) == len(by_arrival) - 1 > 1


def _came_late(last: StoredRun, latest: StoredRun, by_arrival: Sequence[StoredRun]) -> bool:
    """Return whether the file that was written last has a date from before its job's latest run."""
    if latest.stamp.started <= ended(last.run, last.stamp.started) + CLOCK_SLACK:
        return False
    if last.observations and last.observations.keys().isdisjoint(latest.observations):
        return False  # It is another job's, and its file may have taken longer to arrive.
    earlier = [stored.stamp for stored in by_arrival[:-1]]
    if last.stamp.written_ns - earlier[-1].written_ns > _APART_NS:
        return True
    swaps = sum(one.started > following.started for one, following in pairwise(earlier))
    return len(earlier) >= _FEWEST_IN_ORDER and not swaps


def _is_newer(file: DamagedFile, newest: StoredRun, now: datetime) -> bool:
    if file.started is None or file.started == newest.stamp.started or file.started > now:
        return file.written_ns >= newest.stamp.written_ns
    return file.started > newest.stamp.started
