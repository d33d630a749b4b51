"""Measure jobs side by side: their untimed first processes, and then rounds of one sample each."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

from coldwarm.experiments import loop
from coldwarm.experiments.experiment import refuse_absent_device
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.preparation import prepare
from coldwarm.experiments.runner import Runner
from coldwarm.experiments.sampling.arm import SampleArm
from coldwarm.experiments.session import Session
from coldwarm.judge import summary
from coldwarm.results.model import Result


class Sampling:
    """The experiment of `run` and `exec`."""

    def __init__(self, session: Session, jobs: Sequence[Job]) -> None:
        self.session, self.jobs, settings = session, jobs, session.settings
        self.arms = [SampleArm(Runner(session, job)) for job in jobs]
        self.planned_starts = settings.runs * (1 + settings.warm_runs + settings.baseline) + 1

    def steps(self) -> Iterator[object]:
        session = self.session
        # Scenarios follow one another, so that what is compared is measured close together.
        for _, members in itertools.groupby(self.arms, key=lambda arm: arm.job.scenario):
            group = list(members)
            self.prepare(group)
            with ExitStack() as resources:
                for arm in loop.compare(group, loop.after(session.settings.runs), resources):
                    session.listener.sampled(arm.job.id, arm.builder.draft.samples)
                    self._estimate_time_left()
                    yield arm
            for reference in filter(None, (arm.runner.known.reference for arm in group)):
                reference.outputs.unlink(missing_ok=True)
        refuse_absent_device(self.arms)

    def prepare(self, group: Sequence[SampleArm]) -> None:
        """With tracing, a command needs no first process: the search shows what it made."""
        if not group[0].job.command or self.session.host.why_not_traced():
            prepare(self.session, group)

    def _estimate_time_left(self) -> None:
        """Jobs that have not run yet are taken to be like those that have."""
        sample_s = {
            arm: sum(each.evidence.lifetime_s for each in arm.turns[-1].starts.values())
            for arm in self.arms
            if arm.turns
        }
        usual_s, runs = statistics.fmean(sample_s.values() or [0]), self.session.settings.runs
        active = (arm for arm in self.arms if arm.is_active)
        self.session.listener.expect(
            sum(sample_s.get(arm, usual_s) * (runs - len(arm.turns)) for arm in active)
        )

    def results(self) -> list[Result]:
        results = {arm.job: arm.result() for arm in self.arms}
        eager = [job for job, result in results.items() if job.eager and result.status == "ok"]
        for job, result in results.items():
            compiles = not job.eager and result.verdict != "none"
            if compiles and (twin := _eager_twin(job, eager, self.jobs)):
                result.break_even = summary.break_even(result, results[twin])
        return list(results.values())


def _eager_twin(job: Job, eager: Sequence[Job], every: Sequence[Job]) -> Job | None:
    """Return the same workload without a compiler, if it is certain which one that is."""
    if not isinstance(job, ScenarioJob):
        return None
    alike = [
        other
        for other in every
        if isinstance(other, ScenarioJob) and (other.file, other.params) == (job.file, job.params)
    ]
    kin = [other for other in alike if other.framework == job.framework]
    twins = [other for other in kin if other.builder == job.builder and other in eager]
    if not twins and job.file.same_output:
        twins = [other for other in alike if other in eager]
    elif not twins and job.has_lone_twin:
        twins = [other for other in kin if other in eager]
    return min(
        twins,
        key=lambda other: (other.framework != job.framework, other.interpreter != job.interpreter),
        default=None,
    )
