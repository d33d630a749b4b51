"""What the old cache meets in the `changed` drill."""

import copy
import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from coldwarm import redact
from coldwarm.errors import BadInput
from coldwarm.experiments.plan import Planner
from coldwarm.launch.jobs import CommandJob, Job, ScenarioJob
from coldwarm.launch.start import Bench
from coldwarm.launch.workspace import bytecode_folder, remove
from coldwarm.wording import listed


@dataclass(frozen=True)
class Change:
    env: dict[str, str] = field(default_factory=dict)
    python: dict[str, str] = field(default_factory=dict)  # by framework
    scenario: Path | None = None
    command: list[str] | None = None

    def touches(self, job: Job) -> bool:
        other_python = isinstance(job, ScenarioJob) and job.framework in self.python
        return bool(self.env or self.scenario or self.command or other_python)

    def label(self, job: Job) -> str:
        parts = [f"{name}={redact.variable(name, value)}" for name, value in self.env.items()]
        if isinstance(job, ScenarioJob) and job.framework in self.python:
            parts.append(self.python[job.framework])
        if self.scenario:
            parts.append(f"the code in {self.scenario.name}")
        if self.command:
            parts.append("the new command")
        return listed(parts, 6)

    def apply(self, bench: Bench, job: Job) -> Job:
        """The job as it is after the change. Bad input shows here, before anything is measured."""
        if isinstance(job, CommandJob):
            return dataclasses.replace(job, argv=self.command or job.argv)
        assert isinstance(job, ScenarioJob)
        other = copy.copy(bench)
        python = bench.settings.python | self.python
        other.settings = msgspec.structs.replace(bench.settings, python=python, only=[])
        file = self.scenario or job.scenario.path
        if self.scenario or job.framework in self.python:
            for new in Planner(other).jobs([file], with_opt_in=True):
                if new.name == job.name:
                    same = new.interpreter.path == job.interpreter.path
                    interpreter = job.interpreter if same else new.interpreter
                    return dataclasses.replace(new, id=job.id, interpreter=interpreter)
            raise BadInput(f"{file} has no implementation {job.name!r}. Add it, or use --only.")
        return job


class CodeFolder:
    """One path at which the old scenario and the new appear in turn, since keys may hold it.

    It holds links to all that lies beside the scenario, so the user's files stay as they are.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self.path = folder / name

    def show(self, scenario: Path) -> None:
        folder = self.path.parent
        remove(folder)
        remove(bytecode_folder() / folder.relative_to("/"))
        folder.mkdir()
        for entry in scenario.parent.iterdir():
            if entry.name not in ("__pycache__", self.path.name):
                (folder / entry.name).symlink_to(entry)
        self.path.symlink_to(scenario)

    def serving(self, job: Job) -> Job:
        assert isinstance(job, ScenarioJob)
        return dataclasses.replace(job, scenario=dataclasses.replace(job.scenario, path=self.path))
