"""Judge the newest run of a history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import takewhile

from coldwarm.history import budget, facts, fail_on, observations
from coldwarm.history.changepoints import WINDOW
from coldwarm.history.changes import Change, Judgement, gap
from coldwarm.history.metric_series import AlarmRules, MetricJudge, share_noise
from coldwarm.history.observations import StoredRun
from coldwarm.history.series import History, MetricSeries, Series
from coldwarm.results import files
from coldwarm.results.accepted import Acceptance, AcceptedStep, matches
from coldwarm.value_text import counted

FALSE_ALARMS = 0.003  # This share of unchanged runs may alarm, over all their figures together.
THRESHOLD = 0.05
MOST_BUSY_RUNS = 2  # After more busy runs in a row, silence would pass for good news.


@dataclass
class Gate:
    """A history, with the options of `check` by which it is judged. `max_age` is in hours."""

    history: History
    acceptances: Sequence[Acceptance] = ()
    threshold: float = THRESHOLD
    confirm: int = 1
    max_age: float | None = None
    budgets: Sequence[budget.Budget] = ()
    codes: Sequence[str] = ()  # A finding with one of these codes fails the run.

    def __post_init__(self) -> None:
        figures = sum(len(seen.values) for seen in self.history.newest.observations.values())
        self.rules = AlarmRules(self.threshold, FALSE_ALARMS / max(figures, 1), self.confirm)
        self._accepted: dict[StoredRun, list[Acceptance]] = {}
        runs = {(stored.run.run_id, stored.run.started): stored for stored in self.history.runs}
        for acceptance in self.acceptances:
            if stored := runs.get((acceptance.run_id, acceptance.started)):
                self._accepted.setdefault(stored, []).append(acceptance)
        self._steps: dict[tuple[Series, str, str], list[Change]] = {}

    def judge(self) -> Judgement:
        history, newest, earlier = self.history, self.history.newest, len(self.history.runs) - 1
        judgement = Judgement(
            run_id=newest.run.run_id,
            started=newest.run.started,
            against=counted(earlier, "earlier run"),
            changes=[*history.gaps, *observations.gaps(newest.run, newest.observations)],
            notes=list(history.notes),
        )
        judgement.changes += self._too_old() + facts.vanished(history, self._is_accepted)
        judges = {
            result_id: [self._metric_judge(series, series.by_metric[m]) for m in seen.values]
            for result_id, seen in newest.observations.items()
            for series in history.series[result_id][-1:]
        }
        share_noise(judge for each in judges.values() for judge in each)
        for result_id in newest.observations:
            judgement.notes += _new_series(history.series[result_id])
            judgement.changes += facts.changes(history, result_id, self._is_accepted)
            for judge in judges[result_id]:
                self._judge_metric(judge, judgement)
            self._judge_spoiled(result_id, judgement)
        if self.budgets or self.codes:
            run = files.read(newest.stamp.path)
            judgement.changes += budget.judge(run, self.budgets) + fail_on.judge(run, self.codes)
        judgement.steps.sort(key=lambda step: step.since or "")
        return judgement

    def steps(self, series: Series, figures: MetricSeries) -> list[Change]:
        """Return the earlier steps of a metric, whether the newest run measured it or not."""
        key = (series, figures.metric.subject, figures.metric.how)
        if key not in self._steps:
            self._steps[key] = self._metric_judge(series, figures).earlier_steps(current=False)
        return self._steps[key]

    def acceptable(self, globs: Sequence[str]) -> list[Change]:
        """Return all that accepting the newest run would silence, also at the default options."""
        strict = replace(self, threshold=min(self.threshold, THRESHOLD), confirm=1, budgets=())
        found = {
            (change.id, change.subject, change.since_run): change
            for gate in (strict, self)
            for change in _chosen(gate.judge().regressions, globs)
        }
        return list(found.values())

    def unmeasured_slowdowns(self, globs: Sequence[str]) -> list[Change]:
        """Return the standing regressions of figures that the newest run did not measure."""
        found = []
        recent = set(self.history.runs[-WINDOW - 1 :])
        for result_id, (*_, series) in self.history.series.items():
            seen = self.history.newest.observations.get(result_id)
            for metric, figures in series.by_metric.items():
                if not (seen and metric in seen.values) and series.runs[figures.rows[-1]] in recent:
                    judge = self._metric_judge(series, figures)
                    found += [judge.newest(), *judge.earlier_steps(current=True)]
        return _chosen([change for change in found if change.regression], globs)

    def _too_old(self) -> list[Change]:
        """Report a stale run, since a job that has stopped is as silent as one that passes."""
        age = (datetime.now(UTC) - self.history.newest.stamp.started).total_seconds() / 3600
        if self.max_age is None or age <= self.max_age:
            return []
        detail = f"{age:.1f} hours old, and --max-age is {self.max_age:g}."
        return [gap("age", f"{detail} Is the job still scheduled?")]

    def _is_accepted(self, stored: StoredRun, result_id: str) -> bool:
        return any(acceptance.covers(result_id) for acceptance in self._accepted.get(stored, ()))

    def _judge_metric(self, judge: MetricJudge, judgement: Judgement) -> None:
        series, metric = judge.series, judge.figures.metric
        judgement.changes.append(judge.newest())
        steps = self._steps[series, metric.subject, metric.how] = judge.earlier_steps(current=True)
        judgement.steps += steps
        if drift := judge.drift():
            judgement.notes.append(
                f"{series.id}: {metric.title} has drifted by {drift - 1:+.0%} over the last "
                f"{min(judge.last, WINDOW)} runs."
            )

    def _judge_spoiled(self, result_id: str, judgement: Judgement) -> None:
        now = self.history.newest.observations[result_id]
        if not now.spoiled:
            return
        for metric, value in now.spoiled.items():
            change = Change.of(result_id, metric, after=value)
            change.detail = observations.SPOILED
            judgement.changes.append(change)
        judgement.notes.append(f"{result_id}: {now.busy}")
        timed = [each for _, each in self.history.observations_of(result_id) if each.status == "ok"]
        in_a_row = len(list(takewhile(lambda seen: seen.spoiled, reversed(timed))))
        if in_a_row > MOST_BUSY_RUNS:
            judgement.undecided.append(
                f"{result_id} has been inconclusive for {in_a_row} runs in a row, since the "
                "machine was busy each time. Move the job to a quieter hour or machine."
            )

    def _metric_judge(self, series: Series, figures: MetricSeries) -> MetricJudge:
        accepted_rows, known_rows = [], []
        for stored, acceptances in self._accepted.items():
            covering = [acceptance for acceptance in acceptances if acceptance.covers(series.id)]
            if not covering or stored not in series.runs:
                continue
            row = series.runs.index(stored)
            measured = figures.metric in series.observations[row].values
            if measured or not all(acceptance.only_measured for acceptance in covering):
                accepted_rows.append(row)
            for step in (step for acceptance in covering for step in acceptance.steps):
                if (step.id, step.subject) == (series.id, figures.metric.subject):
                    rows = range(row, -1, -1)
                    starts = [r for r in rows if series.runs[r].run.run_id == step.since_run]
                    known_rows += starts[:1]
        return MetricJudge(series, figures, self.rules, accepted_rows, known_rows)


def accept(judgement: Judgement, globs: Sequence[str], note: str) -> Acceptance:
    steps = [
        AcceptedStep(id=change.id, subject=change.subject, since_run=change.since_run or "")
        for change in _chosen(judgement.regressions, globs)
    ]
    return Acceptance(
        run_id=judgement.run_id,
        started=judgement.started,
        ids=list(globs),
        note=note,
        steps=steps,
        only_measured=True,
    )


def _chosen(regressions: Sequence[Change], globs: Sequence[str]) -> list[Change]:
    """Return the regressions that match. Gaps and budgets began in no run, and never match."""
    return [c for c in regressions if c.since_run and any(matches(c.id, glob) for glob in globs)]


def _new_series(known: list[Series]) -> list[str]:
    new = known[-1]
    if len(known) == 1 or len(new.observations) > 1 or new.latest.status == "skipped":
        return []
    old = known[-2].latest
    why = observations.why_other_series(old, new.latest)
    note = f"{new.id} starts a new series, because of {why}."
    if old.verdict != new.latest.verdict and observations.why_other_hardware(old, new.latest):
        note += f" Its verdict was {old.verdict}, and is {new.latest.verdict}."
    return [note]
