"""Fill a cache once, and run each drill on a copy of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from coldwarm.experiments.drills import catalogue
from coldwarm.experiments.drills.catalogue import DRILLS, CannotRun, DrillRun
from coldwarm.experiments.drills.change import CodeFolder, WarmChange
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.runner import compiled_only, prepare, refuse_absent_device
from coldwarm.experiments.sampling import Sampler
from coldwarm.experiments.session import Session
from coldwarm.experiments.starter import Filled
from coldwarm.experiments.variants import Variant
from coldwarm.judge import drills
from coldwarm.judge.attempts import Attempt
from coldwarm.judge.drills import DrillLog
from coldwarm.launch.workspace import remove
from coldwarm.results.deployment import Drill
from coldwarm.results.model import Result

# A start on a harmed cache has hung when it takes this many cold starts, and a minute at least.
PATIENCE = 5
LEAST_PATIENCE_S = 60.0
NO_CHANGE = "Name a change: --warm-env, --warm-python, --warm-scenario or --warm-command."


@dataclass(frozen=True)
class DrillOptions:
    names: Sequence[str]
    change: WarmChange
    ranks: int
    kills: int


class Rehearsal:
    def __init__(self, session: Session, jobs: Sequence[Job], options: DrillOptions) -> None:
        self.jobs: Sequence[Job] = compiled_only(jobs)
        self._each = [JobDrills(session, job, options) for job in self.jobs]

    def steps(self) -> Iterator[None]:
        for each in self._each:
            yield from each.steps()
        refuse_absent_device([each.plain for each in self._each])

    def results(self) -> list[Result]:
        return [result for each in self._each for result in each.results()]


class JobDrills:
    """The drills of one implementation or command."""

    def __init__(self, session: Session, job: Job, options: DrillOptions) -> None:
        self.session, self.options, self.job = session, options, job
        change = options.change
        touched = change.touches(job) and not job.skipped
        self.new_job = change.apply(session, job) if touched else None
        self.code = None
        if change.scenario and isinstance(job, ScenarioJob):
            self.code = CodeFolder(session.workspace.new_folder(), job.file.path.name)
        self.plain = Sampler(session, self.code.serving(job) if self.code else job)
        self.samplers: dict[str, Sampler] = {}
        self.done: dict[str, list[Drill]] = {name: [] for name in options.names}

    def steps(self) -> Iterator[None]:
        plain = self.plain
        self._show(self.job)
        prepare(self.session, [plain])
        for number in range(1, self.session.settings.runs + 1):
            if not plain.ledger.going:
                return
            with self.session.sandbox(f"{self.job.id}-{number}") as sandbox:
                filled, warm = plain.sample(sandbox, number, save=True)
                yield
                if warm is None or drills.why_no_drills(plain.ledger.result()):
                    return
                for name in self.options.names:
                    self._drill(name, filled, warm)
                    yield
            assert filled.saved
            remove(filled.saved)

    def _show(self, job: Job) -> None:
        if self.code and isinstance(job, ScenarioJob):
            self.code.show(job.file.path)

    def _drill(self, name: str, filled: Filled, warm: Attempt) -> None:
        if name not in self.samplers:
            self.samplers[name] = self._sampler(name, filled)
        sampler = self.samplers[name]
        if sampler.ledger.draft.status == "skipped":
            return
        run = DrillRun(sampler, filled, warm, self.options.ranks, self.options.kills)
        try:
            log = DRILLS.get(name, self._changed)(run)
        except CannotRun as reason:
            sampler.ledger.skip(str(reason))
            return
        drill = drills.summarize(name, self.job.id, log, run.cold, warm)
        self.done[name].append(drill)
        sampler.ledger.add(*drills.to_sample(drill, log, warm))

    def _sampler(self, name: str, filled: Filled) -> Sampler:
        settings = self.session.settings
        if name == "changed" and self.new_job:
            job = self.code.serving(self.new_job) if self.code else self.new_job
            changed = Sampler(self.session, job)
            changed.lookout.places = list(self.plain.lookout.places)
            return changed
        assert filled.cold
        patience = round(max(PATIENCE * (filled.cold.start.exit_s or 0), LEAST_PATIENCE_S))
        timeout = settings.timeout or min(settings.timeout_s, patience)
        return self.plain.vary(Variant(name, timeout=timeout))

    def _changed(self, run: DrillRun) -> DrillLog:
        if self.new_job is None or self.new_job.skipped:
            raise CannotRun((self.new_job and self.new_job.skipped) or NO_CHANGE)
        self._show(self.new_job)
        try:
            if not self.done["changed"]:
                prepare(self.session, [run.sampler])
            return catalogue.changed(run, self.options.change.label(self.job))
        finally:
            self._show(self.job)

    def results(self) -> list[Result]:
        plain = self.plain.ledger.result()
        if not plain.samples:
            return [plain]
        return [plain, *(self._result(name, plain) for name in self.options.names)]

    def _result(self, name: str, plain: Result) -> Result:
        ledger = (self.samplers.get(name) or self.plain.vary(Variant(name))).ledger
        if name not in self.samplers and (reason := drills.why_no_drills(plain)):
            ledger.skip(reason)
        drill = drills.worst(self.done[name] or [Drill(name=name, of=plain.id)])
        return drills.concluded(ledger.result(drill=drill), plain)
