"""Measure jobs: each one's untimed first process, then rounds of one sample each."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Protocol

from coldwarm.errors import BadInput
from coldwarm.experiments import reference
from coldwarm.experiments.jobs import AnyJob, CommandJob, Job, ScenarioJob
from coldwarm.experiments.reference import Reference
from coldwarm.experiments.sampling import Sampler
from coldwarm.experiments.session import Session
from coldwarm.judge import summary
from coldwarm.launch.outside.abilities import why_not_traced
from coldwarm.results.model import Result


class Experiment(Protocol):
    """What a measuring command does. It can be stopped at any moment, and still has results."""

    jobs: Sequence[Job]

    def steps(self) -> Iterator[None]:
        """Do the work, and yield whenever `results` has grown."""

    def results(self) -> list[Result]: ...


class Runner:
    def __init__(self, session: Session, jobs: Sequence[Job]) -> None:
        self.session, self.jobs = session, jobs
        self.samplers = [Sampler(session, job) for job in jobs]

    def steps(self) -> Iterator[None]:
        # One scenario after another, so that what is compared is measured close together.
        for _, members in itertools.groupby(self.samplers, key=lambda each: each.job.scenario):
            group = list(members)
            # A traced start shows whether a command's first sample was its first run too.
            if not isinstance(group[0].job, CommandJob) or why_not_traced():
                prepare(self.session, group)
            for number in range(1, self.session.settings.runs + 1):
                for sampler in group:
                    if sampler.ledger.going:
                        self._expect()
                        sampler.take_sample(number)
                        self.session.listener.sampled(sampler.job.id, sampler.ledger.draft.samples)
                        yield
            for sampler in group:
                if sampler.reference:
                    sampler.reference.outputs.unlink(missing_ok=True)
        refuse_absent_device(self.samplers)

    def _expect(self) -> None:
        """Jobs that have not run yet are taken to be like those that have."""
        going = [each for each in self.samplers if each.ledger.going]
        if known := [each.sample_s for each in self.samplers if each.sample_s]:
            usual_s, runs = statistics.fmean(known), self.session.settings.runs
            self.session.listener.expect(
                sum((e.sample_s or usual_s) * (runs - len(e.ledger.draft.samples)) for e in going)
            )

    def results(self) -> list[Result]:
        results = {each.job: each.ledger.result() for each in self.samplers}
        eager = [job for job, result in results.items() if job.eager and result.status == "ok"]
        for job, result in results.items():
            floor = (
                None
                if job.eager or result.verdict == "none"
                else _eager_twin(job, eager, self.jobs)
            )
            if floor:
                result.break_even = summary.break_even(result, results[floor])
        return list(results.values())


def refuse_absent_device(samplers: Sequence[Sampler]) -> None:
    tried = [each for each in samplers if each.ledger.result().status != "skipped"]
    if tried and all(each.ledger.no_device for each in tried):
        raise BadInput(
            f"{tried[0].ledger.result().reason}. Check nvidia-smi and the framework's build, "
            "or use --device cpu."
        )


def _eager_twin(job: Job, eager: Sequence[Job], every: Sequence[Job]) -> Job | None:
    """The same workload without a compiler, where it is certain which one that is."""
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


def prepare(session: Session, group: Sequence[Sampler]) -> None:
    """Run one scenario's untimed first processes, and say whose outputs each job must match."""
    references: dict[object, Reference] = {}
    peers = defaultdict(list)
    # Eager jobs first: theirs is the best output to hold the others to.
    for sampler in sorted(group, key=lambda each: not each.job.eager):
        job = sampler.job
        if not sampler.ledger.going:
            continue
        if not isinstance(job, ScenarioJob):
            sampler.prepare(None)
            continue
        key = reference.sharing_key(job)
        if key not in references:
            references[key] = reference.make(
                session, job, prime=_needs_priming(session, job, group)
            )
        sampler.prepare(references[key])
        if job.file.same_output and references[key].usable:
            peers[job.params].append(references[key])
        if peers[job.params] and peers[job.params][0] is not references[key]:
            sampler.peer = peers[job.params][0]


def _needs_priming(session: Session, job: ScenarioJob, group: Sequence[Sampler]) -> bool:
    key = job.interpreter.path, job.framework
    compiles = any(
        isinstance(other.job, ScenarioJob)
        and other.job.framework == job.framework
        and not other.job.eager
        for other in group
    )
    if key in session.primed or not compiles:
        return False
    session.primed.add(key)
    return True


def compiled_only(jobs: Sequence[AnyJob]) -> list[AnyJob]:
    compiled = [job for job in jobs if not job.eager]
    if not compiled:
        raise BadInput("Eager code has nothing to ship. Choose an implementation that compiles.")
    return compiled
