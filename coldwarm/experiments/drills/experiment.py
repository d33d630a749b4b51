"""Fill a cache once in each round, and run each drill on a copy of it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from coldwarm.errors import Skipped
from coldwarm.experiments import loop
from coldwarm.experiments.arm import Arm, Turn
from coldwarm.experiments.drills import catalogue, outcomes
from coldwarm.experiments.drills.catalogue import DRILLS, DrillContext
from coldwarm.experiments.drills.change import CodeFolder, WarmChange
from coldwarm.experiments.drills.outcomes import DrillLog
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.preparation import prepare
from coldwarm.experiments.runner import CacheState, Preparation, Runner
from coldwarm.experiments.sampling.arm import SampleArm
from coldwarm.experiments.session import Session
from coldwarm.experiments.variants import Variant
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import remove
from coldwarm.results.deployment import Drill
from coldwarm.results.model import Result

# A start on a damaged cache has hung when it takes this many cold starts, and a minute at least.
PATIENCE, LEAST_PATIENCE_S = 5, 60.0
STARTS_A_DRILL = 3
NO_CHANGE = "Name a change: --warm-env, --warm-python, --warm-scenario or --warm-command."


@dataclass(frozen=True)
class DrillOptions:
    names: Sequence[str]
    change: WarmChange
    ranks: int
    kills: int


class PlainArm(SampleArm):
    """A sample whose cache is kept as the cold start left it, for the drills to copy."""

    def prepare(self, resources: ExitStack) -> None:
        self._sandbox = resources.enter_context(self.runner.sandbox("drills"))
        self.saved = self.session.workspace.new_folder()
        resources.callback(remove, self.saved)

    def new_sandbox(self, number: int, held: ExitStack) -> Sandbox:
        return self._sandbox

    def after_cold_start(self, cache: CacheState) -> None:
        remove(self.saved)
        cache.sandbox.save(self.saved)


class DrillArm(Arm):
    """Runs one drill in each round, on the cache that the plain arm has just filled."""

    def __init__(self, runner: Runner, plain: PlainArm, options: DrillOptions) -> None:
        super().__init__(runner)
        self._plain, self._options, self._name = plain, options, runner.job.variant
        self._drills: list[Drill] = []

    def run(self, context: DrillContext) -> DrillLog:
        return DRILLS[self._name](context)

    def take(self, number: int, held: ExitStack) -> Turn:
        plain, options, settings = self._plain, self._options, self.session.settings
        if reason := outcomes.why_no_drills(plain.result()):
            raise Skipped(reason)
        assert plain.cache
        cold, warm = (plain.turns[-1].starts[side] for side in ("cold", "warm"))
        patience_s = round(max(PATIENCE * cold.evidence.lifetime_s, LEAST_PATIENCE_S))
        timeout = settings.timeout or min(settings.timeout_s, patience_s)
        log = self.run(
            DrillContext(
                self.runner,
                plain.cache,
                plain.saved,
                cold.evidence,
                warm,
                timeout,
                options.ranks,
                options.kills,
            )
        )
        self._drills.append(outcomes.summarize(self._name, plain.job.id, log, cold.evidence, warm))
        return Turn(*outcomes.to_sample(self._drills[-1], log, warm), may_retake=False)

    def result(self) -> Result:
        plain = self._plain.result()
        self.builder.draft.drill = outcomes.worst(
            self._drills or [Drill(name=self._name, of=plain.id)]
        )
        return outcomes.concluded(super().result(), plain)


class ChangedArm(DrillArm):
    """The drill `changed`. Its job is another program, with a first process of its own."""

    def __init__(self, plain: PlainArm, options: DrillOptions, job: Job, code: CodeFolder) -> None:
        session, change = plain.session, options.change
        self._new = change.apply(session, job) if change.touches(job) and not job.skipped else None
        self._old, self._code = job, code
        changed = code.serving(self._new or Variant("changed").of(job))
        super().__init__(
            Runner(session, changed, Preparation(plain.runner.known.outside)), plain, options
        )

    def run(self, context: DrillContext) -> DrillLog:
        if self._new is None:
            raise Skipped(NO_CHANGE)
        self._code.show(self._new)
        try:
            if not self.turns:
                prepare(self.session, [self])
            return catalogue.changed(
                context, self._options.change.label(self._old, self.session.secrets)
            )
        finally:
            self._code.show(self._old)


class Rehearsal:
    """The drills of one implementation or command."""

    def __init__(self, session: Session, job: Job, options: DrillOptions) -> None:
        self._job, self._code = job, CodeFolder(session, job, bool(options.change.scenario))
        plain = self.plain = PlainArm(Runner(session, self._code.serving(job)))
        self._drills = [
            ChangedArm(plain, options, job, self._code)
            if name == "changed"
            else DrillArm(plain.runner.vary(Variant(name)), plain, options)
            for name in options.names
        ]
        self.planned_starts = 2 + session.settings.runs * (2 + STARTS_A_DRILL * len(options.names))

    def steps(self) -> Iterator[object]:
        plain, session = self.plain, self.plain.session
        self._code.show(self._job)
        prepare(session, [plain])
        with ExitStack() as resources:
            arms = [plain, *self._drills] if plain.is_active else []
            yield from loop.compare(arms, loop.after(session.settings.runs), resources)

    def results(self) -> list[Result]:
        return [arm.result() for arm in (self.plain, *(self._drills if self.plain.turns else ()))]
