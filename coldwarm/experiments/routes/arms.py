"""The arms that start from a shipped cache, from a scenario's package, or from its eager code."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from coldwarm import plugin, registry
from coldwarm.errors import CommandFailed, Skipped
from coldwarm.experiments.arm import STEADY_ROUNDS, Arm, Turn
from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.routes import judging, scripts
from coldwarm.experiments.runner import CacheState, Runner
from coldwarm.experiments.saving import caches
from coldwarm.experiments.saving.caches import FilledCaches
from coldwarm.experiments.starts import StartOptions
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.judge.statistics import median
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import copy_tree, size_bytes
from coldwarm.protocol.artifacts import ARTIFACT, EXAMPLES, IMPORTS
from coldwarm.protocol.requests import Artifact
from coldwarm.results.deployment import Route
from coldwarm.results.model import Result, Sample


@dataclass(frozen=True)
class Build:
    """What the start that builds a route has left."""

    start: JudgedStart
    folder: Path  # it holds ARTIFACT and EXAMPLES
    caches: FilledCaches | None = None  # None for a package
    outputs: Path | None = None  # a scenario's


@dataclass
class Shared:
    """What the routes of one job have in common."""

    sandbox: Sandbox  # every start empties it
    expected: JudgedStart | None = None  # the start whose outputs a command's routes must give
    options: StartOptions = field(default_factory=StartOptions)  # for all their starts
    specs: list[plugin.Route] = field(default_factory=list)
    builds: dict[object, Build] = field(default_factory=dict)

    def build_for(self, arm: "RouteArm") -> Build:
        """Routes with the same kind of build and the same settings share one."""
        spec = arm.spec
        key = spec.build, tuple(spec.env.items())
        if key not in self.builds:
            alike = (e for e in (spec, *self.specs) if (e.build, e.env) == (spec.build, spec.env))
            self.builds[key] = arm.make_build(next((e.builder for e in alike if e.builder), ""))
        return self.builds[key]


class RouteArm(Arm):
    """Builds a route once, and in each round starts from it in an otherwise empty sandbox."""

    def __init__(self, runner: Runner, spec: plugin.Route, shared: Shared) -> None:
        super().__init__(runner)
        self.spec, self.shared = spec, shared
        self.route = Route(name=spec.name, of=self.job.plain_id, private_api=list(spec.private_api))
        self.env: Mapping[str, str] = {}  # what the route sets, and so its recipe must set too
        self.build: Build | None = None
        self.names: Sequence[str] = ()  # of the caches that it ships
        self.options = replace(shared.options, compile=spec.build is not None)
        self.service: plugin.Service | None = None
        self._without_model_s: list[float] = []

    @property
    def integration(self) -> plugin.Integration:
        """The integration whose modules build and load this route."""
        assert isinstance(self.job, ScenarioJob)
        return registry.integration(self.job.framework)

    def prepare(self, resources: ExitStack) -> None:
        if self.spec.service:
            self.service = resources.enter_context(
                self.spec.service(self.session.workspace.new_folder())
            )
            self.session.secrets.learn(self.service.secrets)
            self.options = replace(
                self.options, env=dict([*self.options.env.items(), *self.service.env.items()])
            )
        if self.spec.build:
            self.build = self.shared.build_for(self)
            self.check_build(self.build)

    def make_build(self, builder: str) -> Build:
        """`builder` is the module that saves the artifact of any route that shares this build."""
        runner, sandbox, folder = (
            self.runner,
            self.shared.sandbox,
            self.session.workspace.new_folder(),
        )
        for name in (ARTIFACT, EXAMPLES):
            (folder / name).mkdir()
        artifact, label = self._artifact(builder, folder), f"{self.spec.name}-build"
        if self.spec.build == "export":
            runner.say("building ahead of time")
            return Build(
                runner.fill(sandbox, label, replace(self.options, export=artifact))[0], folder
            )
        runner.say("filling the cache")
        cold, state = runner.fill(sandbox, label, replace(self.options, save=artifact))
        filled = caches.keep(runner, sandbox, cold)
        # A second fill would not be cold under a service, which keeps what the first one sent.
        if not (self.service or cold.evidence.error) and runner.known.outside.search(
            sandbox, cold.evidence
        ):
            return self.make_build(builder)
        return Build(cold, folder, filled, state.outputs)

    def check_build(self, build: Build) -> None:
        """Skip the route if its build gives it nothing to ship, and otherwise note its figures."""
        evidence, filled, ships = build.start.evidence, build.caches, self.spec.ships
        if filled and ships in ("all", "documented"):
            self.names = filled.names if ships == "all" else filled.documented
        if refusal := judging.refusal(
            self.spec, evidence, bool(self.names or self.service or ships == "artifact")
        ):
            raise Skipped(refusal)
        if evidence.error:
            self.builder.add(Sample(cold=build.start.start), {"building": build.start})
            return
        self.options = replace(self.options, shapes=evidence.answers.exported_shapes)
        self.route.build_s = judging.build_s(self.spec, evidence)
        shipped = [filled.folder / name for name in self.names] if filled else []
        shipped += [build.folder / ARTIFACT] if ships == "artifact" else []
        self.route.size_bytes = (
            self.service.stored_bytes() if self.service else size_bytes(*shipped)
        )

    def _artifact(self, module: str, parent: Path) -> Artifact | None:
        if not module:
            return None
        return {"module": self.integration.module(module), "folder": str(parent / ARTIFACT)}

    def empty_state(self) -> CacheState:
        """Empty the sandbox, and return it with the outputs that a start must give."""
        self.shared.sandbox.clear()
        return self.as_it_is()

    def as_it_is(self) -> CacheState:
        sandbox, expected = self.shared.sandbox, self.shared.expected
        outputs = self.build.outputs if self.build else None
        return CacheState(sandbox, outputs=outputs, same_as=[expected.evidence] if expected else ())

    def start(self, label: str, steady: bool = False) -> JudgedStart:
        cache, build = self.empty_state(), self.build
        if build and build.caches:
            cache = replace(build.caches.restore(cache.sandbox, self.names), outputs=build.outputs)
        if build and self.spec.ships == "artifact":
            copy_tree(build.folder / ARTIFACT, cache.sandbox.root / ARTIFACT)
        load = self._artifact(self.spec.recipe, cache.sandbox.root)
        is_cold = bool(cache.sandbox.watched)  # a new container would not have those files
        return self.runner.start(
            cache, label, replace(self.options, steady=steady, load=load, is_cold=is_cold)
        )

    def why_not_taken(self, first: JudgedStart) -> str | None:
        """Return why the first start shows that the program cannot take this route, if it does."""
        return self.spec.why_not_loaded(first.evidence)

    def take(self, number: int, held: ExitStack) -> Turn:
        self.runner.say(f"start {number} of {self.session.settings.runs}")
        warm = self.start(f"{self.spec.name}-{number}", steady=number <= STEADY_ROUNDS)
        if not self.turns and (refusal := self.why_not_taken(warm)):
            raise Skipped(refusal)
        cold = self.build.start if self.build and self.build.caches else None
        found = judging.findings(self.spec, cold and cold.evidence, warm)
        turn = Turn.of(warm, found, self.route.size_bytes)
        turn.sample.cold = cold.start if cold and not self.turns else None
        if (
            self.build
            and self.spec.build == "export"
            and not (warm.evidence.error or warm.wrong or self.route.why_not_without_model)
        ):
            # A package holds its weights, so a program that is written for it builds no model.
            self.runner.say("start without building the model")
            try:
                turn.starts = {
                    **turn.starts,
                    "script's": self.run_alone(self.build.folder / ARTIFACT),
                }
            except CommandFailed as failure:
                self.route.why_not_without_model, self.route.without_model_s = str(failure), None
        return turn

    def record(self, turn: Turn) -> None:
        super().record(turn)
        if script := turn.starts.get("script's"):
            self._without_model_s += filter(None, [script.start.ready_s])
            self.route.without_model_s = median(self._without_model_s)

    def python_recipe(self, place: Path) -> str:
        """Return the lines that load the artifact from `place`."""
        assert self.integration.folder and self.build
        source = (self.integration.folder / f"{self.spec.recipe}.py").read_text()
        listed = self.build.folder / EXAMPLES / IMPORTS
        needed = listed.read_text().split() if listed.exists() else []
        imports = [
            f"import {name}  # it defines what the model takes or returns" for name in needed
        ]
        call = "model = load" if self.spec.build == "export" else "load"
        check = scripts.check(place) if (place / "run").exists() else []
        return "\n".join([source, "", *imports, *check, f"{call}({str(place)!r})", ""])

    def run_alone(self, place: Path) -> JudgedStart:
        """Run the recipe in its own script and call what it loads, or raise CommandFailed."""
        assert isinstance(self.job, ScenarioJob) and self.build
        call = "call_model(model, {})" if self.spec.build == "export" else ""
        source = self.python_recipe(place) + scripts.calling(
            self.integration, call, self.build.folder
        )
        return scripts.run(
            self.runner, self.shared.sandbox, self.job.interpreter.path, source, self.options
        )

    def try_recipe(self, place: Path) -> None:
        """Follow the recipe in a process that has nothing of coldwarm's, or raise CommandFailed."""
        self.run_alone(place)

    def result(self) -> Result:
        self.builder.draft.route, self.builder.draft.eager = self.route, self.spec.build is None
        result = super().result()
        if result.warm and isinstance(self.job, ScenarioJob):
            shapes = self.job.file.shapes
            self.route.covers = judging.coverage(result, shapes)
            self.route.covers_all = result.eager or len(result.served_shapes) == len(shapes)
        return result
