"""`rehearse`: fill a cache once, and run each drill on a copy of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from coldwarm.experiments.deployment import drills, stash
from coldwarm.experiments.deployment.change import Change, CodeFolder
from coldwarm.experiments.deployment.command_output import CommandOutput
from coldwarm.experiments.deployment.drills import DRILLS, CannotRun, Ground
from coldwarm.experiments.deployment.routing import compiled_only
from coldwarm.experiments.deployment.stage import Stage
from coldwarm.experiments.runner import refuse_absent_device
from coldwarm.judge import drills as judging
from coldwarm.judge.drills import Account
from coldwarm.launch.jobs import Job, ScenarioJob
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Bench
from coldwarm.launch.workspace import remove
from coldwarm.results.deployment import Drill
from coldwarm.results.model import Result
from coldwarm.settings import Settings

# A start on a harmed cache has hung when it takes this many cold starts, and a minute at least.
PATIENCE = 5
LEAST_PATIENCE_S = 60.0
NO_CHANGE = "Name a change: --warm-env, --warm-python, --warm-scenario or --warm-command."


@dataclass(frozen=True)
class Programme:
    names: Sequence[str]
    change: Change
    output: CommandOutput
    ranks: int
    kills: int


class Rehearsal:
    def __init__(self, bench: Bench, jobs: Sequence[Job], programme: Programme) -> None:
        self.jobs: Sequence[Job] = compiled_only(jobs)
        self._subjects = [Subject(bench, job, programme) for job in self.jobs]

    def steps(self) -> Iterator[None]:
        for subject in self._subjects:
            yield from subject.steps()
        refuse_absent_device([subject.plain for subject in self._subjects])

    def results(self) -> list[Result]:
        return [result for subject in self._subjects for result in subject.results()]


class Subject:
    """The drills of one implementation or command."""

    def __init__(self, bench: Bench, job: Job, programme: Programme) -> None:
        self.bench, self.programme, self.job = bench, programme, job
        change = programme.change
        self.new_job = change.apply(bench, job) if change.touches(job) and not job.skipped else None
        self.code = None
        if change.scenario and isinstance(job, ScenarioJob):
            self.code = CodeFolder(bench.workspace.new_folder(), job.scenario.path.name)
        self.plain = Stage(bench, self.code.serving(job) if self.code else job, programme.output)
        self.stages: dict[str, Stage] = {}
        self.told: dict[str, list[Drill]] = {name: [] for name in programme.names}

    def steps(self) -> Iterator[None]:
        self._show(self.job)
        self.plain.prepare()
        for number in range(1, self.bench.settings.runs + 1):
            if not self.plain.going:
                return
            with self.bench.sandbox(f"{self.job.id}-{number}") as sandbox:
                ground = self._fill(sandbox)
                yield
                for name in self.programme.names if ground else ():
                    assert ground
                    self._drill(name, ground)
                    yield
            if ground is None:
                return
            remove(ground.saved)

    def _show(self, job: Job) -> None:
        if self.code and isinstance(job, ScenarioJob):
            self.code.show(job.scenario.path)

    def _fill(self, sandbox: Sandbox) -> Ground | None:
        """None where even a plain warm start gets nothing from the cache."""
        plain, programme = self.plain, self.programme
        fill = plain.fill(sandbox, "cold")
        if fill.evidence.error:
            plain.enter_plain(sandbox, fill.evidence, None)
            return None
        saved = self.bench.workspace.new_folder()
        stash.copy(sandbox.root, saved)
        self.bench.progress(f"{self.job.id}: plain warm start")
        warm = plain.attempt(sandbox, "warm", fill)
        plain.enter_plain(sandbox, fill.evidence, warm)
        if judging.no_ground(plain.result()):
            return None
        return Ground(sandbox, saved, fill, warm, programme.ranks, programme.kills)

    def _drill(self, name: str, ground: Ground) -> None:
        if name not in self.stages:
            self.stages[name] = self._stage(name, ground)
        stage = self.stages[name]
        if stage.skipped:
            return
        try:
            account = (self._changed if name == "changed" else DRILLS[name])(ground, stage)
        except CannotRun as reason:
            stage.skip(str(reason))
            return
        drill = judging.tell(name, self.job.id, account, ground.fill.evidence, ground.plain)
        self.told[name].append(drill)
        stage.enter(*judging.entry(drill, account, ground.fill.evidence, ground.plain))

    def _stage(self, name: str, ground: Ground) -> Stage:
        if name == "changed":
            job = self.new_job or self.job
            job = self.code.serving(job) if self.code else job
            stage = Stage(self.bench, job, self.programme.output)
            return stage.branch(name, self.programme.change.env)
        timeout = self.bench.settings.timeout
        if timeout == Settings().timeout:  # one that the user chose stands
            cold = ground.fill.evidence
            cold_s = (cold.exited or cold.spawned) - cold.spawned
            timeout = min(timeout, round(max(PATIENCE * cold_s, LEAST_PATIENCE_S)))
        return self.plain.branch(name, timeout=timeout)

    def _changed(self, ground: Ground, stage: Stage) -> Account:
        if self.new_job is None or self.new_job.skipped:
            raise CannotRun((self.new_job and self.new_job.skipped) or NO_CHANGE)
        self._show(self.new_job)
        try:
            if not self.told["changed"]:
                stage.prepare()
            return drills.changed(ground, stage, self.programme.change.label(self.job))
        finally:
            self._show(self.job)

    def results(self) -> list[Result]:
        plain = self.plain.result()
        if not plain.samples:
            return [plain]
        return [plain, *(self._result(name, plain) for name in self.programme.names)]

    def _result(self, name: str, plain: Result) -> Result:
        stage = self.stages.get(name) or self.plain.branch(name)
        if name not in self.stages and (reason := judging.no_ground(plain)):
            stage.skip(reason)
        result = stage.result()
        judging.conclude(result, self.told[name] or [Drill(name=name, of=plain.id)], plain)
        return result
