"""Judge one metric of one series: its newest value, and the steps before it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from coldwarm.history import changepoints, explanations
from coldwarm.history.changepoints import WINDOW
from coldwarm.history.changes import Change
from coldwarm.history.series import MetricSeries, Series
from coldwarm.judge.statistics import Estimate, Levels, borrow_noise, ratio
from coldwarm.value_text import counted

FEWEST_RUNS = 5  # A figure is called the same only after this many earlier runs.
_SHARP = 4.0  # A reported step beats a straight line by this many standard errors.
_TALL = 4.0  # An earlier step alarms only if it is this many times the noise from run to run.


@dataclass(frozen=True)
class AlarmRules:
    threshold: float  # A change below this share is of no interest.
    alpha: float  # This is the chance of a false alarm, for one metric in one run.
    confirm: int = 1  # This many runs must show a slowdown.


class MetricJudge:
    """`accepted_rows` are the runs that were accepted, and steps begin at the `known_rows`."""

    def __init__(
        self,
        series: Series,
        figures: MetricSeries,
        rules: AlarmRules,
        accepted_rows: Sequence[int] = (),
        known_rows: Sequence[int] = (),
    ) -> None:
        self.series, self.figures, self.rules = series, figures, rules
        self.last = len(figures.values) - 1
        self.accepted = [bisect_right(figures.rows, row) - 1 for row in accepted_rows]
        known = [bisect_left(figures.rows, row) for row in known_rows]
        self.past = changepoints.segment(figures.logs[:-1], known)
        self.levels: Levels | None = self.past.recent() if self.last else None

    def newest(self) -> Change:
        """Judge the newest value against what the recent runs predict."""
        change = Change.of(self.series.id, self.figures.metric, after=self.figures.values[-1])
        if self.levels is None:
            change.detail = "no history yet"
            return change
        value = float(self.figures.logs[-1])
        estimate = self.levels.next_value(self.last, value)
        expected = value - estimate.difference
        self._fill(change, expected, estimate)
        size = abs(estimate.difference)
        matters = self._matters(expected, estimate.difference)
        if matters and size > self._limit(estimate):
            since = self._first_like_newest(expected, estimate.difference)
            self._explain(change, since, estimate.difference > 0)
            self._flag_regression(change, since, value, self.levels.noise)
            if size <= estimate.margin(self.rules.alpha):
                change.detail = "judged by its size alone, since the history is short"
            if change.regression and change.runs < self.rules.confirm:
                change.regression, change.outcome = False, "inconclusive"
                change.detail = f"slower in {change.runs} of the {self.rules.confirm} runs needed"
            elif change.regression and change.runs == 1 and (spikes := self._recent_spikes()):
                change.detail = f"may be a spike, like {spikes} of the last {WINDOW} runs"
        elif self.last < FEWEST_RUNS:
            change.detail = f"only {counted(self.last, 'earlier run')}"
        elif matters and size > estimate.margin(0.025):
            change.detail = "unusual, but within the noise of this many figures"
        else:
            change.outcome = "same"
        return change

    def earlier_steps(self, current: bool) -> list[Change]:
        """Return the steps. In a `current` series, a recent one that stands is a regression."""
        found = []
        for step in self.past.steps:
            size = step.estimate.difference
            # Any of a window's nights could have been the one, hence the stricter test.
            sure = abs(size) > step.estimate.margin(self.rules.alpha / WINDOW / 4)
            if not (step.known or (sure and step.sharpness > _SHARP)):
                continue
            if not self._matters(step.before, size):
                continue
            change = Change.of(self.series.id, self.figures.metric)
            self._fill(change, step.before, step.estimate)
            change.after = self._from_log(step.before + size)
            self._explain(change, step.position, size > 0)
            self._flag_regression(change, step.position, step.before + size, step.noise)
            # A series that wanders has many small steps. Those are listed, and do not alarm.
            is_clear = step.known or (step.sharpness > _SHARP + 1 and size > _TALL * step.noise)
            change.regression &= current and is_clear and self._stands(step)
            change.regression &= change.runs >= self.rules.confirm
            found.append(change)
        return found

    def drift(self) -> float | None:
        """Return the ratio by which the figure has drifted in the recent runs, if that is clear."""
        if self.levels is None or abs(self.levels.slope_t) < 6 or self.last < 10:
            return None
        size = self.levels.slope * min(self.last, WINDOW)
        return ratio(size) if self._matters(float(self.levels.means[-1]), size) else None

    def _limit(self, estimate: Estimate) -> float:
        size = changepoints.GROSS_SIZE if estimate.dof > 1 else changepoints.TWOFOLD
        gross = max(size, changepoints.GROSS_ERRORS * estimate.error)
        return min(estimate.margin(self.rules.alpha), gross)

    def _matters(self, before: float, size: float) -> bool:
        moved = abs(ratio(before + size) - ratio(before))
        return abs(size) > math.log1p(self.rules.threshold) and (
            moved > self.figures.metric.least_change
        )

    def _first_like_newest(self, expected: float, size: float) -> int:
        level_start = self.past.steps[-1].position if self.past.steps else 0
        since = self.last
        while since - 1 > level_start and (self.figures.logs[since - 1] - expected) / size > 0.5:
            since -= 1
        return since

    def _stands(self, step: changepoints.ChangePoint) -> bool:
        if self.levels is None or self.last - step.position >= WINDOW:
            return False
        value = float(self.figures.logs[-1])
        newest = self.levels.next_value(self.last, value)
        level = value if newest.difference < -newest.margin(0.01) else value - newest.difference
        left = level - step.before
        # What is left of a large step must be more than noise, too.
        least = min(step.estimate.difference / 2, 4 * step.noise)
        return left > least and self._matters(step.before, left)

    def _recent_spikes(self) -> int:
        spikes = self.past.spikes(max(self.last - WINDOW, 0))
        assert self.levels is not None
        return int((self.figures.logs[spikes] > self.levels.means[-1]).sum())

    def _flag_regression(self, change: Change, since: int, level: float, noise: float) -> None:
        if change.outcome != "slower":
            return
        # Noise can hide the first night or two of a small step, which was accepted all the same.
        change.accepted = any(
            until >= since
            or (until >= max(since - 2, 0) and level - self.figures.logs[until] < 3 * noise)
            for until in self.accepted
        )
        change.regression = not change.accepted

    def _explain(self, change: Change, since: int, grew: bool) -> None:
        around = [
            self.series.observations[row]
            for row in self.figures.rows[max(since - 5, 0) : since + 3]
        ]
        old, new = around[: min(since, 5)], around[min(since, 5) :]
        run = self.series.runs[self.figures.rows[since]].run
        change.outcome = "slower" if grew else "faster"
        change.since, change.since_run, change.runs = run.started, run.run_id, self.last - since + 1
        explanations.explain(change, self.figures.metric, old, new)

    def _fill(self, change: Change, before: float, estimate: Estimate) -> None:
        change.before = self._from_log(before)
        if change.before and change.after != 0:
            change.ratio = ratio(estimate.difference)
            change.low, change.high = estimate.ratio_interval()

    def _from_log(self, logarithm: float) -> float:
        """Undo `statistics.logs`, which counts a size of 0 as one byte."""
        value = ratio(logarithm)
        return 0 if self.figures.metric.unit == "bytes" and value < 1.5 else value


def share_noise(judges: Iterable[MetricJudge]) -> None:
    """Let the series of each kind of figure learn their noise from one another."""
    kinds: dict[str, list[tuple[MetricJudge, Levels]]] = {}
    for judge in judges:
        if judge.levels:
            kinds.setdefault(judge.figures.metric.name, []).append((judge, judge.levels))
    for alike in kinds.values():
        shared = borrow_noise([levels for _, levels in alike])
        for (judge, _), levels in zip(alike, shared, strict=True):
            judge.levels = levels
