"""Whether a cure is kept: from interleaved starts with it and without it."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from coldwarm.judge.judged_start import JudgedStart
from coldwarm.judge.statistics import USUAL_NOISE, Deviation, difference, logs, pooled_noise
from coldwarm.judge.summary import calls_to_pay
from coldwarm.results.model import Result
from coldwarm.results.tuning import Outcome
from coldwarm.timeline.processes import pool_wait_s
from coldwarm.value_text import seconds

MOST_ROUNDS = 5
LEAST_GAIN, LEAST_GAIN_S = 0.02, 0.1
# One start on each side settles only a gain this large, which saves repeating a cold start.
OBVIOUS_GAIN, OBVIOUS_GAIN_S = 0.25, 2.0
# Until this run's starts say more, they are taken to vary this much, with the weight of so many.
PRIOR = Deviation(USUAL_NOISE / 2, 4)
# The significance level is 1%, or 5% if the cost that the cure is meant to remove fell too.
ALPHA, ALPHA_IF_COST_FELL = 0.01, 0.05
STEADY_SLOWER, STEADY_FAR_SLOWER = 1.15, 2.0
REQUEST_JITTER_S = 1e-3
COST_STAYED = "the cost that it should remove stayed"


class StartTimes(NamedTuple):
    """The clocks of one start. `done_s` decides. It ends with the last of the first answers."""

    done_s: float
    ready_s: float
    first_s: float  # to the first response, or to the end of the work
    busy_s: float  # `ready_s`, less the exit's wait for a compiler's idle workers
    steady: Mapping[str, float] = {}  # the time of a later call, by shape
    exits: bool = False  # `ready_s` runs to the exit
    serves: bool = False


class Decision(NamedTuple):
    outcome: Outcome
    saved_s: float
    detail: str = ""


def times_of(judged: JudgedStart) -> StartTimes:
    start = judged.start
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
    waited_s = pool_wait_s(judged.evidence.spans, judged.evidence.helpers)
    busy_s = start.ready_s - min(waited_s, start.parts.get("exit_s", 0.0))
    # No cure changes a container engine's time, which would only add its noise.
    engine_s = start.parts.get("container_s", 0.0)
    done_s, ready_s, first_s, busy_s = (
        t - engine_s for t in (done_s, start.ready_s, first_s, busy_s)
    )
    return StartTimes(done_s, ready_s, first_s, busy_s, steady, exits, bool(answers))


def noise(groups: Iterable[Sequence[StartTimes]]) -> Deviation:
    """Return the noise of a start, from all the setups that were started more than once."""
    return pooled_noise(
        (logs([each.done_s for each in group], "s") for group in groups if group), PRIOR
    )


def least_gain_s(start_s: float) -> float:
    return max(LEAST_GAIN * start_s, LEAST_GAIN_S)


class _Gain:
    """How much sooner the new starts were than the old ones, on one clock."""

    def __init__(
        self, old: Sequence[StartTimes], new: Sequence[StartTimes], clock: str, known: Deviation
    ) -> None:
        before, after = ([getattr(each, clock) for each in side] for side in (old, new))
        self.before_s = statistics.median(before)
        self.seconds: float = self.before_s - statistics.median(after)
        self._estimate = difference(logs(after, "s"), logs(before, "s"), known)
        self._single = min(len(old), len(new)) < 2

    def is_real(self, alpha: float = ALPHA) -> bool:
        least_s = least_gain_s(self.before_s)
        if self._single:
            least_s = max(OBVIOUS_GAIN * self.before_s, OBVIOUS_GAIN_S)
        return self.seconds >= least_s and self._estimate.difference > self._estimate.margin(alpha)

    def is_loss(self) -> bool:
        beyond = -self._estimate.difference > self._estimate.margin(ALPHA_IF_COST_FELL)
        return beyond and -self.seconds >= least_gain_s(self.before_s)


def decide(
    old: Sequence[StartTimes],
    new: Sequence[StartTimes],
    known: Deviation,
    *,
    cost_fell_s: float | None = None,
    last: bool = False,
) -> Decision | None:
    """Decide from the starts so far, or return None to ask for another round.

    `cost_fell_s` is by how much the cost fell that the cure is meant to remove, if it names one.
    `last` says that there is no time for another round.
    """
    rounds = min(len(old), len(new))
    last = last or rounds >= MOST_ROUNDS
    clocks = "done_s", "ready_s", "first_s", "busy_s"
    done, ready, first, busy = (_Gain(old, new, clock, known) for clock in clocks)
    least_s = least_gain_s(done.before_s)
    seen = cost_fell_s is not None and cost_fell_s >= max(least_s, done.seconds / 4)
    idle = cost_fell_s is not None and cost_fell_s < least_s / 2

    def ended(outcome: Outcome, detail: str = "") -> Decision:
        return Decision(outcome, done.seconds, detail)

    # If time runs out first, it is enough that the cost fell and the start gained half as much.
    is_cut_short = last and 1 < rounds < MOST_ROUNDS
    is_likely = is_cut_short and seen and done.seconds >= max(least_s, (cost_fell_s or 0) / 2)
    is_real = done.is_real(ALPHA_IF_COST_FELL if seen else ALPHA) and not (idle and rounds < 3)
    if is_real or is_likely:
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
    # If only the ready time improved, more rounds tell work that was put off from no effect.
    moved = ready.seconds > 3 * max(done.seconds, least_s) and rounds < 4
    futile = done.seconds < (least_s if rounds > 2 else 0) and rounds > 1 and not moved
    if last or futile or (done.is_loss() and -done.seconds > OBVIOUS_GAIN_S):
        return ended("no-gain")
    return None


def _slower(
    old: Sequence[StartTimes],
    new: Sequence[StartTimes],
    of_old: Callable[[list[float]], float],
    of_new: Callable[[list[float]], float],
    factor: float,
) -> str:
    """Name the first shape whose steady state is slower by the factor, if there is one."""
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


def against_eager(tuned: Result, eager: Result) -> str:
    """Say whether compiling pays, or return "" if either result has no figure."""
    if not (tuned.warm and eager.warm and tuned.status == eager.status == "ok"):
        return ""
    ours, theirs = (r.answer_s or 0 for r in (tuned.warm, eager.warm))
    later_s = ours - theirs
    if abs(later_s) <= max(USUAL_NOISE * theirs, LEAST_GAIN_S):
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
    if calls[0] * (1 + USUAL_NOISE) > calls[1]:
        return f"Compiling does not pay: {late}, and a call takes {each}."
    needed = float(f"{calls_to_pay(later_s, calls[0], calls[1]):.2g}")
    return f"Compiling pays after about {needed:,.0f} calls: {late}, but a call takes {each}."
