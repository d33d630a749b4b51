"""A job with some of its settings changed."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field

from coldwarm.experiments.jobs import CommandJob, Interpreter, Job, ScenarioFile, ScenarioJob


@dataclass(frozen=True)
class Variant:
    """A change to a job, for all of its starts. Its result's id ends in @name."""

    name: str
    env: Mapping[str, str] = field(default_factory=dict)
    interpreter: Interpreter | None = None
    file: ScenarioFile | None = None
    argv: tuple[str, ...] | None = None
    timeout: float | None = None

    def of(self, job: Job) -> Job:
        if isinstance(job, ScenarioJob):
            interpreter, file = self.interpreter or job.interpreter, self.file or job.file
            job = dataclasses.replace(job, interpreter=interpreter, file=file)
        elif isinstance(job, CommandJob) and self.argv:
            job = dataclasses.replace(job, command=dataclasses.replace(job.command, argv=self.argv))
        return dataclasses.replace(
            job,
            variant=self.name,
            variant_env={**job.variant_env, **self.env},
            timeout=self.timeout or job.timeout,
        )
