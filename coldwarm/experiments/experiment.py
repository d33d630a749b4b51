"""An experiment is the work of one measuring command: it makes arms, and runs them on the loop."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from coldwarm.errors import BadInput
from coldwarm.experiments.arm import Arm
from coldwarm.experiments.jobs import AnyJob, Job
from coldwarm.results.model import Result


class Experiment(Protocol):
    """It can be stopped at any moment, and then still has results."""

    jobs: Sequence[Job]
    planned_starts: int  # about how often it will run each job's program

    def steps(self) -> Iterator[object]:
        """Do the work, and yield whenever `results` has grown."""

    def results(self) -> list[Result]: ...


class JobExperiment(Protocol):
    """The part of an experiment that concerns one job."""

    planned_starts: int

    @property
    def plain(self) -> Arm:
        """The job as it is. If its untimed first start fails, this arm has the error."""

    def steps(self) -> Iterator[object]: ...

    def results(self) -> list[Result]: ...


class OneJobAfterAnother:
    """An experiment whose jobs are not compared with one another."""

    def __init__(self, parts: Sequence[JobExperiment]) -> None:
        self._parts = parts
        self.jobs: Sequence[Job] = [part.plain.job for part in parts]
        self.planned_starts = max((part.planned_starts for part in parts), default=0)

    def steps(self) -> Iterator[object]:
        for part in self._parts:
            yield from part.steps()
        refuse_absent_device([part.plain for part in self._parts])

    def results(self) -> list[Result]:
        return [result for part in self._parts for result in part.results()]


def refuse_absent_device(arms: Sequence[Arm]) -> None:
    """If the device that was asked for is why nothing ran, that is bad input and no result."""
    tried = [arm for arm in arms if arm.result().status != "skipped"]
    if tried and all(arm.builder.no_device for arm in tried):
        raise BadInput(
            f"{tried[0].result().reason}. Check nvidia-smi and the framework's build, "
            "or use --device cpu."
        )


def compiled_only(jobs: Sequence[AnyJob]) -> list[AnyJob]:
    compiled = [job for job in jobs if not job.eager]
    if not compiled:
        raise BadInput("Eager code has nothing to ship. Choose an implementation that compiles.")
    return compiled
