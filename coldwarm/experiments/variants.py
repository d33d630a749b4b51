"""The ways in which one sample differs from a plain one, as data."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from coldwarm.evidence.model import File
from coldwarm.experiments.jobs import CommandJob, Interpreter, Job, ScenarioFile, ScenarioJob
from coldwarm.plugin import Values
from coldwarm.protocol import requests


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


@dataclass(frozen=True)
class Treatment:
    """What is done to a copy of the filled cache, before a warm start meets it."""

    moved: bool = False  # to another path, and the original is gone
    keep: Sequence[str] | None = None  # only these folders of it survive
    cut: Sequence[File] = ()  # these are cut short
    read_only: Sequence[str] = ()  # these folders cannot be written


@dataclass(frozen=True, kw_only=True)
class Extras:
    """What one start does beyond its job. From `profile` on, they are for a scenario."""

    env: Values = field(default_factory=dict)
    trace: Path | None = None  # an untimed start's accesses to files go here
    prefix: tuple[str, ...] | None = None  # the wrappers of a trial
    through: tuple[str, ...] = ()  # a wrapper that runs the program
    hooked: bool = True
    steady: bool = False
    profile: bool = False  # kernel tables and traces, with steady state
    shapes: Sequence[str] | None = None  # only these
    compile: bool = True
    load: requests.Artifact | None = None
    save: requests.Artifact | None = None
    export: requests.Artifact | None = None  # in place of a start
