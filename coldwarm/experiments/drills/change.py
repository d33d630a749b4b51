"""The change of settings, Python or code that the drill `changed` tries the old cache on."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from coldwarm.errors import BadInput
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.planning import Planner
from coldwarm.experiments.session import Session
from coldwarm.experiments.variants import Variant
from coldwarm.launch.workspace import bytecode_folder, remove
from coldwarm.redact import Secrets
from coldwarm.value_text import listed


@dataclass(frozen=True)
class WarmChange:
    env: dict[str, str] = field(default_factory=dict)
    python: dict[str, str] = field(default_factory=dict)  # by framework
    scenario: Path | None = None
    command: tuple[str, ...] | None = None

    def touches(self, job: Job) -> bool:
        other_python = isinstance(job, ScenarioJob) and job.framework in self.python
        return bool(self.env or self.scenario or self.command or other_python)

    def label(self, job: Job, secrets: Secrets) -> str:
        parts = [f"{name}={secrets.variable(name, value)}" for name, value in self.env.items()]
        if isinstance(job, ScenarioJob) and job.framework in self.python:
            parts.append(self.python[job.framework])
        if self.scenario:
            parts.append(f"the code in {self.scenario.name}")
        if self.command:
            parts.append("the new command")
        return listed(parts, 6)

    def apply(self, session: Session, job: Job) -> Job:
        """Return the job after the change. Bad input shows here, before anything is measured."""
        if not isinstance(job, ScenarioJob) or not (self.scenario or job.framework in self.python):
            return Variant("changed", env=self.env, argv=self.command).of(job)
        python = {job.framework: self.python.get(job.framework, job.interpreter.path)}
        settings = msgspec.structs.replace(session.settings, python=python, only=[])
        file = self.scenario or job.file.path
        planner = Planner(dataclasses.replace(session, settings=settings))
        for new in planner.jobs([file], with_opt_in=True):
            if new.implementation == job.implementation:
                same = job.interpreter if new.interpreter.path == job.interpreter.path else None
                renamed = dataclasses.replace(new, scenario=job.scenario, name=job.name)
                return Variant("changed", env=self.env, interpreter=same).of(renamed)
        raise BadInput(
            f"{file} has no implementation {job.implementation!r}. Add it, or use --only."
        )


class CodeFolder:
    """One path at which the old scenario and the new appear in turn, since keys may hold it.

    It holds links to all that lies beside the scenario, so the user's files stay as they are.
    """

    def __init__(self, session: Session, job: Job, is_needed: bool) -> None:
        self.path = None
        if is_needed and isinstance(job, ScenarioJob):
            self.path = session.workspace.new_folder() / job.file.path.name

    def show(self, job: Job) -> None:
        """Make this job's scenario the one at the path."""
        if not (self.path and isinstance(job, ScenarioJob)):
            return
        scenario = job.file.path
        folder = self.path.parent
        remove(folder)
        remove(bytecode_folder() / folder.relative_to("/"))
        folder.mkdir()
        for entry in scenario.parent.iterdir():
            if entry.name not in ("__pycache__", self.path.name):
                (folder / entry.name).symlink_to(entry)
        self.path.symlink_to(scenario)

    def serving(self, job: Job) -> Job:
        """Return the job as one that loads its scenario from the path."""
        if not (self.path and isinstance(job, ScenarioJob)):
            return job
        return Variant(job.variant, file=dataclasses.replace(job.file, path=self.path)).of(job)
