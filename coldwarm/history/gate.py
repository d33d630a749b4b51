"""Judge the newest run of a history."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from coldwarm.history import points
from coldwarm.history.changes import Change, Judgement
from coldwarm.history.points import Fact
from coldwarm.history.series import History, Night, Series, Track
from coldwarm.history.steps import WINDOW
from coldwarm.history.tracks import Rules, TrackJudge, share_noise
from coldwarm.results.accepted import Acceptance, AcceptedStep, matches

FALSE_ALARMS = 0.003  # the share of quiet runs that may alarm, over all figures together

Sighting = tuple[Night, Fact]


@dataclass
class Gate:
    history: History
    acceptances: Sequence[Acceptance] = ()
    threshold: float = 0.05
    confirm: int = 1

    def __post_init__(self) -> None:
        figures = sum(len(point.values) for point in self.history.newest.points.values())
        self.rules = Rules(self.threshold, FALSE_ALARMS / max(figures, 1), self.confirm)
        self._accepted: dict[Night, list[Acceptance]] = {}
        nights = {(night.run.run_id, night.run.started): night for night in self.history.nights}
        for acceptance in self.acceptances:
            if night := nights.get((acceptance.run_id, acceptance.started)):
                self._accepted.setdefault(night, []).append(acceptance)
        self._steps: dict[tuple[Series, str, str], list[Change]] = {}

    def judge(self) -> Judgement:
        newest, earlier = self.history.newest, len(self.history.nights) - 1
        judgement = Judgement(
            run_id=newest.run.run_id,
            started=newest.run.started,
            against=f"{earlier} earlier {'run' if earlier == 1 else 'runs'}",
        )
        if not newest.run.complete:
            judgement.notes.append("This run was interrupted, or lacks some of its shards.")
        judgement.changes += self._vanished()
        judges = {
            result_id: [self._track_judge(series, series.tracks[m]) for m in point.values]
            for result_id, point in newest.points.items()
            for series in self.history.series[result_id][-1:]
        }
        share_noise(judge for each in judges.values() for judge in each)
        for result_id in newest.points:
            self._judge_facts(self.history.series[result_id], judgement)
            for judge in judges[result_id]:
                self._judge_track(judge, judgement)
        judgement.steps.sort(key=lambda step: step.since or "")
        return judgement

    def too_old(self, hours: float) -> list[Change]:
        """A job that no longer runs says nothing, just as one that finds nothing."""
        age = (datetime.now(UTC) - self.history.newest.stamp.started).total_seconds() / 3600
        detail = f"{age:.1f} hours old, and --max-age is {hours:g}. Is the job still scheduled?"
        late = Change(id="store", subject="age", title="newest run", outcome="broken")
        late.regression, late.detail = True, detail
        return [late] if age > hours else []

    def steps(self, series: Series, track: Track) -> list[Change]:
        """The steps of any track, in the newest run or not."""
        key = (series, track.metric.subject, track.metric.how)
        if key not in self._steps:
            self._steps[key] = self._track_judge(series, track).earlier_steps(current=False)
        return self._steps[key]

    def _judge_facts(self, known: list[Series], judgement: Judgement) -> None:
        series, point = known[-1], known[-1].points[-1]
        if len(series.points) == 1 and len(known) > 1 and point.status != "skipped":
            judgement.notes.append(_new_series(known[-2], series))
        recent = series.points[-WINDOW - 1 :]
        if point.status == "ok" and all(earlier.facts is point.facts for earlier in recent):
            return
        for subject in point.facts:
            if subject != points.MEASURED:
                seen = [
                    (night, earlier.facts[subject])
                    for night, earlier in zip(series.nights, series.points, strict=True)
                    if subject in earlier.facts
                ]
                judgement.changes += self._fact_change(series.id, subject, seen)

    def _judge_track(self, judge: TrackJudge, judgement: Judgement) -> None:
        series, metric = judge.series, judge.track.metric
        judgement.changes.append(judge.newest())
        steps = self._steps[series, metric.subject, metric.how] = judge.earlier_steps(current=True)
        judgement.steps += steps
        if drift := judge.drift():
            judgement.notes.append(
                f"{series.id}: {metric.title} has drifted by {drift - 1:+.0%} over the last "
                f"{min(judge.last, WINDOW)} runs."
            )

    def _track_judge(self, series: Series, track: Track) -> TrackJudge:
        accepted_rows, known_rows = [], []
        for night, acceptances in self._accepted.items():
            covering = [acceptance for acceptance in acceptances if acceptance.covers(series.id)]
            if not covering or night not in series.nights:
                continue
            accepted_rows.append(row := series.nights.index(night))
            for step in (step for acceptance in covering for step in acceptance.steps):
                if (step.id, step.subject) == (series.id, track.metric.subject):
                    rows = range(row, -1, -1)
                    starts = [r for r in rows if series.nights[r].run.run_id == step.since_run]
                    known_rows += starts[:1]
        return TrackJudge(series, track, self.rules, accepted_rows, known_rows)

    def _vanished(self) -> list[Change]:
        """A store may hold several jobs, so a result is missed only by a run of its own job."""
        newest = self.history.newest
        machine = points.machine_type(newest.run.machine)
        same_job = [
            night
            for night in self.history.nights
            if night.run.shard == newest.run.shard
            and points.machine_type(night.run.machine) == machine
            and not (newest.points and night.points.keys().isdisjoint(newest.points))
        ][-WINDOW - 1 :] or [newest]
        absent = Fact("result", 1, "vanished", "the run no longer has it")
        changes = []
        for result_id in dict.fromkeys(key for night in same_job for key in night.points):
            seen = [
                (night, found.facts[points.MEASURED] if found else absent)
                for night in same_job
                for found in [night.points.get(result_id)]
            ]
            if seen[-1][1].level:
                changes += self._fact_change(result_id, points.MEASURED, seen)
        return changes

    def _fact_change(self, result_id: str, subject: str, seen: list[Sighting]) -> list[Change]:
        now = seen[-1][1]
        change = Change(id=result_id, subject=subject, title=now.title, outcome="broken")
        since = len(seen) - 1
        while now.level and since and seen[since - 1][1].level >= now.level:
            since -= 1
        change.runs = len(seen) - since
        # A failure is never normal. Anything else is, once it has lasted for a whole window.
        failed = subject == points.STATUS and now.level > 0
        if failed or (now.level and since and change.runs <= WINDOW):
            change.accepted = any(
                acceptance.covers(result_id)
                for night, _ in seen[since:]
                for acceptance in self._accepted.get(night, ())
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
            old, new = seen[since - 1][0].points.get(result_id), first.points.get(result_id)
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


def _changed_with(old: points.Point | None, new: points.Point | None, night: Night) -> list[str]:
    if old and new:
        return points.differences(old, new)
    commit = points.short_commit(night.run.git_commit)
    before = old.context[-1].get("commit") if old else None
    return [f"commit {before} -> {commit}"] if before and commit and before != commit else []


def _new_series(old: Series, new: Series) -> str:
    note = f"{new.id} starts a new series, because of {points.why_unlike(old.like, new.like)}."
    before, after = old.like.verdict, new.like.verdict
    return note if before == after else f"{note} Its verdict was {before}, and is {after}."
