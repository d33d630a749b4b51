"""Whether a cure is kept: from interleaved starts with it and without it."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from coldwarm.evidence.model import Evidence
from coldwarm.judge import outputs
from coldwarm.judge.attempts import Attempt
from coldwarm.judge.responses import compare_responses
from coldwarm.judge.statistics import Estimate, logs
from coldwarm.results.model import Check, Result
from coldwarm.results.tuning import Outcome
from coldwarm.timeline.processes import pool_wait_s
from coldwarm.wording import seconds

MOST_ROUNDS = 5
LEAST_GAIN, LEAST_GAIN_S = 0.02, 0.1
# One start a side settles only a gain this large, which saves repeating a cold start.
OBVIOUS_GAIN, OBVIOUS_GAIN_S = 0.25, 2.0
# Starts are taken to vary by this much, with the weight of that many, until more is known.
USUAL_NOISE, USUAL_WEIGHT = 0.04, 4
# That noise passes as a gain. It may be higher where the timeline shows the cost going too.
CHANCE, CHANCE_IF_SEEN = 0.01, 0.05
STEADY_SLOWER, STEADY_FAR_SLOWER = 1.15, 2.0
REQUEST_JITTER_S = 1e-3
RUN_ITSELF_S = 1.0  # at most, for checking the manifest and copying the caches
COST_STAYED = "the cost that it should remove stayed"


class Reading(NamedTuple):
    """One start. `done_s` decides: every first answer is in, and the exit is left out."""

    done_s: float
    ready_s: float
    first_s: float  # the first response, or the end of the work
    busy_s: float  # `ready_s`, less the exit's wait for a compiler's idle workers
    steady: Mapping[str, float] = {}  # by shape
    exits: bool = False  # `ready_s` runs to the exit
    serves: bool = False


class Noise(NamedTuple):
    spread: float  # of a start's logarithm
    freedom: int


class Decision(NamedTuple):
    outcome: Outcome
    saved_s: float
    detail: str = ""
    hopeful: bool = False  # a gain may hide in the noise


def read(attempt: Attempt) -> Reading:
    start = attempt.start
    assert start.ready_s is not None
    answers = start.serving.answers if start.serving else []
    done_s = start.ready_s - start.parts.get("exit_s", 0.0)
    if answers:
        done_s = max(answer.response_s for answer in answers)
    elif start.shapes:
        done_s += sum(call.first_call_s or 0 for call in start.shapes[1:])
    first_s, steady = start.first_response_s or done_s, {}
    for call in start.shapes:
        if (found := call.steady) and found.wall_s:
            steady[call.name] = found.wall_s
            # Work that was put off until a later call does not show in a median.
            done_s += max((found.second_call_s or 0) - found.wall_s, 0)
            if found.wall:
                done_s += (
                    max(found.wall.mean_s - found.wall_s, 0) * found.wall.calls * bool(answers)
                )
    exits = not (start.serving or start.shapes)
    # A quicker program only waits longer for the compiler's workers.
    waited_s = pool_wait_s(attempt.evidence.spans, attempt.evidence.helpers)
    busy_s = start.ready_s - min(waited_s, start.parts.get("exit_s", 0.0))
    return Reading(done_s, start.ready_s, first_s, busy_s, steady, exits, bool(answers))


def noise(groups: Iterable[Sequence[Reading]]) -> Noise:
    """Pooled over all settings that were started more than once."""
    squares, freedom = USUAL_WEIGHT * USUAL_NOISE**2, USUAL_WEIGHT
    for group in filter(None, groups):
        squares += float(logs([each.done_s for each in group], "s").var()) * len(group)
        freedom += len(group) - 1
    return Noise(math.sqrt(squares / freedom), freedom)


def least_gain_s(start_s: float) -> float:
    return max(LEAST_GAIN * start_s, LEAST_GAIN_S)


class _Gain:
    """Of the new starts over the old ones, on one clock."""

    def __init__(
        self, old: Sequence[Reading], new: Sequence[Reading], clock: str, known: Noise
    ) -> None:
        before, after = ([getattr(each, clock) for each in side] for side in (old, new))
        self.before_s = statistics.median(before)
        self.seconds: float = self.before_s - statistics.median(after)
        difference = float(logs(before, "s").mean() - logs(after, "s").mean())
        error = known.spread * math.sqrt(1 / len(old) + 1 / len(new))
        self._estimate = Estimate(difference, error, known.freedom)
        self._single = min(len(old), len(new)) < 2

    def is_real(self, chance: float = CHANCE) -> bool:
        least_s = least_gain_s(self.before_s)
        if self._single:
            least_s = max(OBVIOUS_GAIN * self.before_s, OBVIOUS_GAIN_S)
        return self.seconds >= least_s and self._estimate.difference > self._estimate.margin(chance)

    def is_loss(self) -> bool:
        beyond = -self._estimate.difference > self._estimate.margin(CHANCE_IF_SEEN)
        return beyond and -self.seconds >= least_gain_s(self.before_s)


def decide(
    old: Sequence[Reading],
    new: Sequence[Reading],
    known: Noise,
    *,
    cost_fell_s: float | None = None,
    last: bool = False,
) -> Decision | None:
    """None asks for another round. `cost_fell_s` is for a cure that names the cost it removes."""
    rounds = min(len(old), len(new))
    last = last or rounds >= MOST_ROUNDS
    clocks = "done_s", "ready_s", "first_s", "busy_s"
    done, ready, first, busy = (_Gain(old, new, clock, known) for clock in clocks)
    least_s = least_gain_s(done.before_s)
    seen = cost_fell_s is not None and cost_fell_s >= max(least_s, done.seconds / 4)
    idle = cost_fell_s is not None and cost_fell_s < least_s / 2

    def ended(outcome: Outcome, detail: str = "", hopeful: bool = False) -> Decision:
        return Decision(outcome, done.seconds, detail, hopeful)

    if done.is_real(CHANCE_IF_SEEN if seen else CHANCE) and not (idle and rounds < 3):
        if first.is_loss():
            return ended("deferred", f"the first response came {seconds(-first.seconds)} later")
        if old[0].exits and busy.seconds < done.seconds / 3:
            return ended("deferred", "the exit took as much longer") if last or rounds > 2 else None
        slower = _slower(old, new, statistics.median, statistics.median, STEADY_SLOWER)
        if not slower:
            return ended("kept")
        if last or rounds > 2:
            factor = STEADY_SLOWER if rounds > 1 else STEADY_FAR_SLOWER
            certain = _slower(old, new, max, min, factor)
            if certain or last:
                return ended("slower-steady", slower) if certain else ended("kept")
        return None
    if ready.is_real() and done.seconds < ready.seconds / 3:
        if old[0].exits:
            return ended("exit-only", f"it took {seconds(ready.seconds)} off the exit alone")
        return ended("deferred", f"ready {seconds(ready.seconds)} sooner, but not its answers")
    if idle and done.seconds < OBVIOUS_GAIN * done.before_s:
        return ended("no-gain", COST_STAYED)
    # A cure that only moves work is told from one that does nothing, if another round can.
    moved = ready.seconds > 3 * max(done.seconds, least_s) and rounds < 4
    futile = done.seconds < (least_s if rounds > 2 else 0) and rounds > 1 and not moved
    if last or futile or (done.is_loss() and -done.seconds > OBVIOUS_GAIN_S):
        return ended("no-gain", hopeful=done.seconds > 0 and not idle)
    return None


def _slower(
    old: Sequence[Reading],
    new: Sequence[Reading],
    of_old: Callable[[list[float]], float],
    of_new: Callable[[list[float]], float],
    factor: float,
) -> str:
    """The first shape whose steady state is slower by the factor, in words."""
    for shape in old[0].steady:
        before, after = (
            [r.steady[shape] for r in side if shape in r.steady] for side in (old, new)
        )
        if not after:
            return f"{shape} could no longer be repeated"
        if of_new(after) > factor * of_old(before) + REQUEST_JITTER_S * old[0].serves:
            was, now = (seconds(statistics.median(side)) for side in (before, after))
            return f"{shape} then takes {now} a call, not {was}"
    return ""


def held_to(attempt: Attempt, one: Evidence, other: Evidence) -> Attempt:
    """A command's outputs against two starts as deployed, whatever start filled its cache."""
    new = attempt.evidence
    if not new.is_command:
        return attempt
    checks: list[Check] = []
    if new.digests and not new.error:
        checks.append(outputs.check(new.digests, one.digests, other.digests))
    if new.served and new.served.responses and not new.error:
        colds = [each.served.responses for each in (one, other) if each.served]
        checks.append(compare_responses(new.served.responses, colds).check)
    return attempt._replace(checks=checks)


def holds_when_saved(watched: Sequence[Attempt], saved: Sequence[Attempt]) -> tuple[bool, str]:
    """Whether starts from the saved folder were as good as the search's; if not, a warning."""
    old, new = ([read(each) for each in side] for side in (watched, saved))
    if any(each.evidence.builds for each in saved) and not any(e.evidence.builds for e in watched):
        return False, "From the saved folder it ran a compiler, which it did not in the search."
    gain = _Gain(old, new, "ready_s", noise([old, new]))
    if gain.is_loss() and -gain.seconds > max(OBVIOUS_GAIN * gain.before_s, RUN_ITSELF_S):
        return False, f"From the saved folder it took {seconds(-gain.seconds)} more than before."
    return True, ""


def against_eager(tuned: Result, eager: Result) -> str:
    """Whether compiling pays, in a sentence; nothing where either has no figure."""
    if not (tuned.warm and eager.warm and tuned.status == eager.status == "ok"):
        return ""
    ours, theirs = (r.first_response_s or r.ready_s or 0 for r in (tuned.warm, eager.warm))
    later_s = ours - theirs
    if abs(later_s) <= max(2 * USUAL_NOISE * theirs, LEAST_GAIN_S):
        return "Compiling costs this start nothing beyond the noise."
    if later_s < 0:
        return f"Compiling pays from the first start: eager is {seconds(-later_s)} later."
    late = f"eager is {seconds(later_s)} sooner"
    calls = [r.shapes[0].steady.wall_s for r in (tuned, eager) if r.shapes and r.shapes[0].steady]
    if len(calls) < 2 or not (calls[0] and calls[1]):
        if tuned.warm.serving:
            return f"{late.capitalize()}. Give a --request to learn whether compiling pays."
        return f"Compiling does not pay for what was run: {late}."
    each = f"{seconds(calls[0])} compiled and {seconds(calls[1])} eager"
    if calls[0] * (1 + 2 * USUAL_NOISE) > calls[1]:
        return f"Compiling does not pay: {late}, and a call takes {each}."
    needed = float(f"{math.ceil(later_s / (calls[1] - calls[0])):.2g}")
    return f"Compiling pays after about {needed:,.0f} calls: {late}, but a call takes {each}."
