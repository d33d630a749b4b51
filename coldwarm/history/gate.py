"""Judge the newest run of a history."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from coldwarm.history import observations
from coldwarm.history.changepoints import WINDOW
from coldwarm.history.changes import Change, Judgement
from coldwarm.history.metric_series import MetricJudge, Rules, share_noise
from coldwarm.history.observations import Fact
from coldwarm.history.series import History, MetricSeries, Series, StoredRun
from coldwarm.results.accepted import Acceptance, AcceptedStep, matches

FALSE_ALARMS = 0.003  # the share of quiet runs that may alarm, over all figures together

Sighting = tuple[StoredRun, Fact]


@dataclass
class Gate:
    history: History
    acceptances: Sequence[Acceptance] = ()
    threshold: float = 0.05
    confirm: int = 1

    def __post_init__(self) -> None:
        figures = sum(
            len(observation.values) for observation in self.history.newest.observations.values()
        )
        self.rules = Rules(self.threshold, FALSE_ALARMS / max(figures, 1), self.confirm)
        self._accepted: dict[StoredRun, list[Acceptance]] = {}
        runs = {(stored.run.run_id, stored.run.started): stored for stored in self.history.runs}
        for acceptance in self.acceptances:
            if stored := runs.get((acceptance.run_id, acceptance.started)):
                self._accepted.setdefault(stored, []).append(acceptance)
        self._steps: dict[tuple[Series, str, str], list[Change]] = {}

    def judge(self) -> Judgement:
        newest, earlier = self.history.newest, len(self.history.runs) - 1
        judgement = Judgement(
            run_id=newest.run.run_id,
            started=newest.run.started,
            against=f"{earlier} earlier {'run' if earlier == 1 else 'runs'}",
        )
        if not newest.run.complete:
            judgement.notes.append("This run was interrupted, or lacks some of its shards.")
        judgement.changes += self._vanished()
        judges = {
            result_id: [self._metric_judge(series, series.by_metric[m]) for m in observation.values]
            for result_id, observation in newest.observations.items()
            for series in self.history.series[result_id][-1:]
        }
        share_noise(judge for each in judges.values() for judge in each)
        for result_id in newest.observations:
            self._judge_facts(self.history.series[result_id], judgement)
            for judge in judges[result_id]:
                self._judge_metric(judge, judgement)
        judgement.steps.sort(key=lambda step: step.since or "")
        return judgement

    def too_old(self, hours: float) -> list[Change]:
        """A job that no longer runs says nothing, just as one that finds nothing."""
        age = (datetime.now(UTC) - self.history.newest.stamp.started).total_seconds() / 3600
        detail = f"{age:.1f} hours old, and --max-age is {hours:g}. Is the job still scheduled?"
        late = Change(id="store", subject="age", title="newest run", outcome="broken")
        late.regression, late.detail = True, detail
        return [late] if age > hours else []

    def steps(self, series: Series, figures: MetricSeries) -> list[Change]:
        """The steps of any metric, in the newest run or not."""
        key = (series, figures.metric.subject, figures.metric.how)
        if key not in self._steps:
            self._steps[key] = self._metric_judge(series, figures).earlier_steps(current=False)
        return self._steps[key]

    def _judge_facts(self, known: list[Series], judgement: Judgement) -> None:
        series, observation = known[-1], known[-1].observations[-1]
        if len(series.observations) == 1 and len(known) > 1 and observation.status != "skipped":
            judgement.notes.append(_new_series(known[-2], series))
        recent = series.observations[-WINDOW - 1 :]
        if observation.status == "ok" and all(
            earlier.facts is observation.facts for earlier in recent
        ):
            return
        for subject in observation.facts:
            if subject != observations.MEASURED:
                seen = [
                    (stored, earlier.facts[subject])
                    for stored, earlier in zip(series.runs, series.observations, strict=True)
                    if subject in earlier.facts
                ]
                judgement.changes += self._fact_change(series.id, subject, seen)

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

    def _metric_judge(self, series: Series, figures: MetricSeries) -> MetricJudge:
        accepted_rows, known_rows = [], []
        for stored, acceptances in self._accepted.items():
            covering = [acceptance for acceptance in acceptances if acceptance.covers(series.id)]
            if not covering or stored not in series.runs:
                continue
            accepted_rows.append(row := series.runs.index(stored))
            for step in (step for acceptance in covering for step in acceptance.steps):
                if (step.id, step.subject) == (series.id, figures.metric.subject):
                    rows = range(row, -1, -1)
                    starts = [r for r in rows if series.runs[r].run.run_id == step.since_run]
                    known_rows += starts[:1]
        return MetricJudge(series, figures, self.rules, accepted_rows, known_rows)

    def _vanished(self) -> list[Change]:
        """A store may hold several jobs, so a result is missed only by a run of its own job."""
        newest = self.history.newest
        machine = observations.machine_type(newest.run.machine)
        same_job = [
            stored
            for stored in self.history.runs
            if stored.run.shard == newest.run.shard
            and observations.machine_type(stored.run.machine) == machine
            and not (
                newest.observations and stored.observations.keys().isdisjoint(newest.observations)
            )
        ][-WINDOW - 1 :] or [newest]
        absent = Fact("result", 1, "vanished", "the run no longer has it")
        changes = []
        for result_id in dict.fromkeys(key for stored in same_job for key in stored.observations):
            seen = [
                (stored, found.facts[observations.MEASURED] if found else absent)
                for stored in same_job
                for found in [stored.observations.get(result_id)]
            ]
            if seen[-1][1].level:
                changes += self._fact_change(result_id, observations.MEASURED, seen)
        return changes

    def _fact_change(self, result_id: str, subject: str, seen: list[Sighting]) -> list[Change]:
        now = seen[-1][1]
        change = Change(id=result_id, subject=subject, title=now.title, outcome="broken")
        since = len(seen) - 1
        while now.level and since and seen[since - 1][1].level >= now.level:
            since -= 1
        change.runs = len(seen) - since
        # A failure is never normal. Anything else is, once it has lasted for a whole window.
        failed = subject == observations.STATUS and now.level > 0
        if failed or (now.level and since and change.runs <= WINDOW):
            change.accepted = any(
                acceptance.covers(result_id)
                for stored, _ in seen[since:]
                for acceptance in self._accepted.get(stored, ())
            )
            change.regression = not change.accepted
        elif len(seen) > 1 and seen[-2][1].level > now.level:
            change.outcome, change.runs, since = "fixed", 1, len(seen) - 1
        else:
            return []
        first = seen[since][0]
        change.since, change.since_run = first.run.started, first.run.run_id
        change.detail = describe(seen[since - 1][1] if since else None, now)
        if since:
            old, new = (
                seen[since - 1][0].observations.get(result_id),
                first.observations.get(result_id),
            )
            change.changed_with = _changed_with(old, new, first)
        return [change]


def describe(old: Fact | None, new: Fact) -> str:
    words = f"{old.word} -> {new.word}" if old else new.word
    return f"{words}: {new.why}" if new.why else words


def accept(judgement: Judgement, globs: Sequence[str], note: str) -> Acceptance:
    steps = [
        AcceptedStep(id=change.id, subject=change.subject, since_run=change.since_run or "")
        for change in judgement.regressions
        if any(matches(change.id, glob) for glob in globs)
    ]
    return Acceptance(
        run_id=judgement.run_id, started=judgement.started, ids=list(globs), note=note, steps=steps
    )


def _changed_with(
    old: observations.Observation | None, new: observations.Observation | None, stored: StoredRun
) -> list[str]:
    if old and new:
        return observations.differences(old, new)
    commit = observations.short_commit(stored.run.git_commit)
    before = old.context[-1].get("commit") if old else None
    return [f"commit {before} -> {commit}"] if before and commit and before != commit else []


def _new_series(old: Series, new: Series) -> str:
    note = (
        f"{new.id} starts a new series, because of {observations.why_unlike(old.like, new.like)}."
    )
    before, after = old.like.verdict, new.like.verdict
    return note if before == after else f"{note} Its verdict was {before}, and is {after}."
