"""Judge the working tree against another revision, from samples that were taken in turns.

The judgement follows from the stored run alone. The same rule ends the measuring, so it is asked
after every round, and its significance levels allow for that.
"""

import math
import re
from collections.abc import Iterator, Sequence
from statistics import median

from msgspec.structs import replace

from coldwarm.history import comparison, explanations, observations
from coldwarm.history.changes import Change, Judgement, Outcome
from coldwarm.history.metrics import STATES, Metric, State
from coldwarm.judge import statistics
from coldwarm.judge.statistics import Estimate
from coldwarm.results.model import Result, Run
from coldwarm.value_text import counted, listed

ALPHA_SLOWER, ALPHA_PASS = 0.0005, 0.025
OTHER_FIGURES = re.compile(r"^steady\.|(tree|device|cache)_bytes$")


def decide(
    old: Sequence[float], new: Sequence[float], threshold: float
) -> tuple[Outcome, Estimate]:
    """Judge one time from its value in each round. `threshold` is a share.

    It is slower if it grew by more than the threshold, and by more than noise would explain. It
    passes if it grew by less, and the noise leaves no room for twice the threshold.
    """
    estimate = statistics.paired(statistics.logs(old, "s"), statistics.logs(new, "s"))
    growth, least = estimate.difference, math.log1p(threshold)
    if abs(growth) > max(least, estimate.margin(ALPHA_SLOWER)):
        return "slower" if growth > 0 else "faster", estimate
    has_room = growth + estimate.margin(ALPHA_PASS) >= math.log1p(2 * threshold)
    return "inconclusive" if growth > least or has_room else "same", estimate


def is_decided(old: Result, new: Result) -> bool:
    """Whether more rounds are needless. One regression settles it."""
    found = list(_changes(Run(run_id="", started=""), old, new))
    return any(c.regression for c in found) or all(c.outcome != "inconclusive" for c in found)


def judge(run: Run) -> Judgement | None:
    """Return the judgement of a run that was made with --against, or None for any other."""
    by_id = {result.id: result for result in run.results}
    pairs = [(r, by_id.get(r.id.rpartition("@")[0])) for r in run.results if r.revision]
    if not (pairs and (revision := pairs[0][0].revision)):
        return None
    against = f"{revision.name} (commit {observations.short_commit(revision.commit)})"
    found = Judgement(run_id=run.run_id, started=run.started, against=against)
    found.notes += revision.notes
    for old, new in pairs:
        if new is None:
            continue
        found.changes += (changes := list(_changes(run, old, new)))
        if old.status == "skipped" and new.status == "ok":
            found.notes.append(f"{new.id} is not judged: {old.reason}")
        elif old.status not in ("ok", "skipped"):
            found.undecided.append(f"{new.id} has nothing to be compared with: {old.id} failed.")
        elif any(c.regression for c in changes):
            if any(c.outcome == "inconclusive" for c in changes):
                found.notes.append(f"{new.id}: the rounds ended at its first regression.")
        else:
            found.undecided += [
                f"{new.id}: {c.title} is undecided after {counted(len(old.samples), 'round')}. "
                "Raise --max-runs or --threshold, or use a quieter machine."
                for c in changes
                if c.outcome == "inconclusive"
            ]
    if all(old.status == "skipped" for old, _ in pairs) and not run.shard:
        found.undecided.append("Nothing was measured on both sides.")
    if not run.complete:
        found.undecided.append("The run is not complete.")
    return found


def _changes(run: Run, old: Result, new: Result) -> Iterator[Change]:
    """Yield the cold and the warm start, each fact that changed, and the other figures that did."""
    assert old.revision
    sides = [replace(run, results=[replace(r, id=new.id)], complete=True) for r in (old, new)]
    before, after = ([observations.observe(side)[new.id]] for side in sides)
    share = old.revision.threshold / 100
    for state in STATES if old.status == new.status == "ok" else ():
        if change := _start(old, new, state, share):
            if change.outcome in ("slower", "faster"):
                explanations.explain(change, Metric(f"{state}.ready_s"), before, after)
            yield change
    for change in comparison.compare(sides[0], sides[1], share, force=True).changes:
        is_other_figure = bool(OTHER_FIGURES.search(change.subject))
        if change.subject == "recompiles" and change.regression:
            change.detail += _in_new_functions(old, new)
        if change.id == new.id and not change.unit:
            yield change
        elif is_other_figure and change.outcome in ("slower", "faster"):
            # The rounds do not go on until these are decided, so they are shown and gate nothing.
            yield replace(change, regression=False)


def _in_new_functions(old: Result, new: Result) -> str:
    """Name the functions that recompile and are new, since they have no count to compare."""
    known = {row.name for row in old.compiled or ()}
    rows = [row for row in new.compiled or () if row.graphs > 1 and row.name not in known]
    named = listed(f"the new {row.name} makes {row.graphs} graphs" for row in rows)
    return f": {named}" if rows else ""


def _start(old: Result, new: Result, state: State, threshold: float) -> Change | None:
    starts = zip(*([getattr(s, state) for s in r.samples] for r in (old, new)), strict=False)
    rounds = [(a, b) for a, b in starts if a and b and a.answer_s and b.answer_s]
    if not rounds:
        return None
    metric = Metric(f"{state}.{'first_response_s' if rounds[0][0].first_response_s else 'ready_s'}")
    before, after = ([start.answer_s for start in side] for side in zip(*rounds, strict=True))
    change = Change.of(new.id, metric, after=median(after))
    change.before = median(before)
    threshold = max(threshold, metric.least_change / change.before)
    change.outcome, estimate = decide(before, after, threshold)
    change.regression, change.ratio = change.outcome == "slower", math.exp(estimate.difference)
    change.low, change.high = estimate.ratio_interval()
    return change
