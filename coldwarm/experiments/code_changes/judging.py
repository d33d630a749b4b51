"""What a change of code gains and costs, and which change to advise."""

import statistics
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from coldwarm.experiments.code_changes.arm import ChangeArm
from coldwarm.experiments.tuning import decision
from coldwarm.experiments.tuning.decision import Decision
from coldwarm.judge.statistics import USUAL_NOISE
from coldwarm.judge.summary import calls_to_pay
from coldwarm.results.model import Result
from coldwarm.results.tuning import Goal, Trade
from coldwarm.value_text import listed

STARTS: tuple[Goal, ...] = ("cold", "warm")
FEWEST_PAYING_CALLS = 1000  # A change that makes a call far slower must pay for this many.
NOT_ALIKE = (
    "It reaches the compiler's limit on recompiles, since the blocks cannot share a graph, and so "
    "part of the model runs uncompiled."
)


def decide(arm: ChangeArm, start: Goal, last: bool = True) -> Decision | None:
    """Apply the rule that keeps a cure to the arm's cold starts, or to its warm ones."""
    assert arm.unchanged
    old, new = arm.unchanged.times(start), arm.times(start)
    return decision.decide(old, new, decision.noise([old, new]), last=last)


def helps(arm: ChangeArm) -> list[Goal]:
    """Return the starts that the change shortens beyond the noise."""
    if not (arm.unchanged and arm.turns) or why_rejected(arm):
        return []
    return [each for each in STARTS if (found := decide(arm, each)) and found.outcome == "kept"]


def why_rejected(arm: ChangeArm) -> str | None:
    starts = [start for turn in arm.turns for start in turn.starts.values()]
    if wrong := next(filter(None, (start.wrong for start in starts)), None):
        return f"It changes the output: {wrong.detail.rstrip('.')}."
    if arm.unchanged and _reaches_limit(arm) and not _reaches_limit(arm.unchanged):
        return NOT_ALIKE
    return None


def _reaches_limit(arm: ChangeArm) -> bool:
    return any(turn.starts["cold"].evidence.covered_notes("recompile-limit") for turn in arm.turns)


def results(arms: Sequence[ChangeArm], goal: Goal) -> list[Result]:
    """Return a result for each arm. A change that fails is skipped, since the program is sound."""
    found = [
        replace(arm.builder.result(), findings=[], asked_for=False, trade=_trade(arm))
        for arm in arms
    ]
    for arm, result in zip(arms, found, strict=True):
        if why := why_rejected(arm):
            result.status, result.reason = "skipped", why
    if best := advised([result.trade for result in found if result.trade], goal):
        best.advised = True
    return found


def advised(trades: Sequence[Trade], goal: Goal) -> Trade | None:
    """Return the quickest change for the goal. If none shortens that start, the other one decides.

    The first of `trades` is the unchanged program's.
    """
    harmless = [
        each
        for each in trades[1:]
        if each.helps
        and not _is_ruinous(each)
        and getattr(each, f"{goal}_s") <= getattr(trades[0], f"{goal}_s") * (1 + USUAL_NOISE)
    ]
    for start in (goal, *STARTS):
        if able := [each for each in harmless if start in each.helps]:
            return min(able, key=lambda each: getattr(each, f"{start}_s"))
    return None


def _is_ruinous(trade: Trade) -> bool:
    is_far_slower = 1 + (trade.slower_by or 0) >= decision.STEADY_FAR_SLOWER
    return is_far_slower and max(trade.pays_for_calls.values(), default=0) < FEWEST_PAYING_CALLS


def _trade(arm: ChangeArm) -> Trade:
    changes, edits = [change for change, _ in arm.edits], [edit for _, edit in arm.edits]
    trade = Trade(
        title=listed(change.title for change in changes) if changes else "unchanged",
        lines="\n\n".join(edit.lines for edit in edits),
        alters=" ".join(edit.alters for edit in edits),
        helps=helps(arm),
    )
    if not arm.turns:
        return trade
    trade.cold_s, trade.warm_s = (_start_s(arm, start) for start in STARTS)
    old = arm.unchanged or arm
    before_s, trade.later_call_s = _later_calls_s(_later_calls(old), _later_calls(arm))
    if not (before_s and trade.later_call_s):
        why = old.records.why_not_repeated()
        trade.why_not_timed = (
            f"the program makes too few, and one must not be repeated, since {why}"
            if why
            else "none was seen"
        )
    elif trade.later_call_s > before_s * (1 + USUAL_NOISE):
        gains_s = {start: _start_s(old, start) - _start_s(arm, start) for start in trade.helps}
        trade.slower_by = trade.later_call_s / before_s - 1
        trade.pays_for_calls = {
            start: calls_to_pay(gain_s, before_s, trade.later_call_s) or 0
            for start, gain_s in gains_s.items()
        }
    return trade


def _start_s(arm: ChangeArm, start: Goal) -> float:
    return statistics.median(each.done_s for each in arm.times(start))


def _later_calls(arm: ChangeArm) -> Mapping[str, float]:
    """A scenario's steady state, or a server's latency, stands in for calls that were not timed."""
    return arm.records.later_calls() or decision.times_of(arm.turns[0].starts["warm"]).steady


def _later_calls_s(
    old: Mapping[str, float], new: Mapping[str, float]
) -> tuple[float, float] | tuple[None, None]:
    """Return both sides' mean over the kinds of call, if the change has a time for each of them."""
    if not old or old.keys() - new.keys():
        return None, None
    return statistics.mean(old.values()), statistics.mean(new[kind] for kind in old)
