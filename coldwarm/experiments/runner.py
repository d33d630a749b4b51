"""Measure jobs: each one's untimed first process, then rounds of one sample each."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Protocol

from coldwarm.errors import BadInput
from coldwarm.experiments import reference
from coldwarm.experiments.measurement import Measurement
from coldwarm.experiments.reference import Reference
from coldwarm.judge import summary
from coldwarm.launch.jobs import Job, ScenarioJob
from coldwarm.launch.start import Bench
from coldwarm.results.model import Result


class Work(Protocol):
    """What a measuring command does. It can be stopped at any moment, and still has results."""

    jobs: Sequence[Job]

    def steps(self) -> Iterator[None]:
        """Do the work, and yield whenever `results` has grown."""

    def results(self) -> list[Result]: ...


class Runner:
    def __init__(self, bench: Bench, jobs: Sequence[Job]) -> None:
        self.bench, self.jobs = bench, jobs
        self.measurements = [Measurement(bench, job) for job in jobs]

    def steps(self) -> Iterator[None]:
        # One scenario after another, so that what is compared is measured close together.
        for _, members in itertools.groupby(self.measurements, key=_scenario):
            group = list(members)
            prepare(self.bench, group)
            for number in range(1, self.bench.settings.runs + 1):
                for measurement in group:
                    if measurement.going:
                        measurement.take_sample(number)
                        yield
            for measurement in group:
                if measurement.reference:
                    measurement.reference.outputs.unlink(missing_ok=True)
        refuse_absent_device(self.measurements)

    def results(self) -> list[Result]:
        results = {each.job: each.result() for each in self.measurements}
        eager = [job for job, result in results.items() if job.eager and result.status == "ok"]
        for job, result in results.items():
            floor = None if job.eager or result.verdict == "none" else _eager_twin(job, eager)
            if floor:
                result.break_even = summary.break_even(result, results[floor])
        return list(results.values())


def refuse_absent_device(measurements: Sequence[Measurement]) -> None:
    tried = [each for each in measurements if each.result().status != "skipped"]
    if tried and all(each.no_device for each in tried):
        raise BadInput(
            f"{tried[0].result().reason}. Check nvidia-smi and the framework's build, "
            "or use --device cpu."
        )


def _scenario(measurement: Measurement) -> str:
    return measurement.job.id.partition("/")[0]


def _eager_twin(job: Job, eager: Sequence[Job]) -> Job | None:
    """The same workload without a compiler: in the same framework, or else in one that agrees."""
    if not isinstance(job, ScenarioJob):
        return None
    twins = [
        other
        for other in eager
        if isinstance(other, ScenarioJob)
        and (other.scenario, other.params) == (job.scenario, job.params)
        and (other.framework == job.framework or job.scenario.same_output)
    ]
    return min(twins, key=lambda other: other.framework != job.framework, default=None)


def prepare(bench: Bench, group: Sequence[Measurement]) -> None:
    """Run one scenario's untimed first processes, and say whose outputs each job must match."""
    references: dict[object, Reference] = {}
    peers = defaultdict(list)
    # Eager jobs first: theirs is the best output to hold the others to.
    for measurement in sorted(group, key=lambda each: not each.job.eager):
        job = measurement.job
        if not measurement.going:
            continue
        if not isinstance(job, ScenarioJob):
            measurement.prime_command()
            continue
        key = reference.sharing_key(job)
        if key not in references:
            references[key] = reference.make(bench, job, prime=_needs_priming(bench, job, group))
        measurement.use(references[key])
        if job.scenario.same_output and references[key].usable:
            peers[job.params].append(references[key])
        if peers[job.params] and peers[job.params][0] is not references[key]:
            measurement.peer = peers[job.params][0]


def _needs_priming(bench: Bench, job: ScenarioJob, group: Sequence[Measurement]) -> bool:
    key = job.interpreter.path, job.framework
    compiles = any(
        isinstance(other.job, ScenarioJob)
        and other.job.framework == job.framework
        and not other.job.eager
        for other in group
    )
    if key in bench.primed or not compiles:
        return False
    bench.primed.add(key)
    return True
