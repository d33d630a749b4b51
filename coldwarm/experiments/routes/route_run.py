"""One route of one job: its build, and starts from what that left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from coldwarm import plugin, registry
from coldwarm.evidence import folders
from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.routes import remote, trials
from coldwarm.experiments.sampling import STEADY_SAMPLES, Sampler
from coldwarm.experiments.starter import Filled
from coldwarm.experiments.variants import Extras, Treatment
from coldwarm.judge import routes, summary
from coldwarm.judge.attempts import Attempt
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import remove
from coldwarm.protocol.artifacts import ARTIFACT, EXAMPLES, IMPORTS
from coldwarm.protocol.requests import Artifact
from coldwarm.results.deployment import Route
from coldwarm.results.model import Result, Sample

NOTHING_SENT = (
    "The cold start sent nothing to the server. The program's Python needs the package `redis`."
)


@dataclass(frozen=True)
class Built:
    start: Attempt
    filled: Filled  # what it left, saved as a sandbox is laid out


class RouteRun:
    def __init__(self, spec: plugin.Route, sampler: Sampler) -> None:
        self.spec, self.sampler, self.job = spec, sampler, sampler.job
        self.filled: Filled | None = None
        self.folders: list[str] = []  # those that it ships
        self.shapes: Sequence[str] | None = None
        self.server: remote.Server | None = None
        self.route = Route(name=spec.name, of=self.job.plain_id, private_api=list(spec.private_api))
        self._without_model_s: list[float] = []

    @property
    def integration(self) -> plugin.Integration:
        """The one whose modules build and load it."""
        assert isinstance(self.job, ScenarioJob)
        return registry.integration(self.job.framework)

    @property
    def saved(self) -> Path:
        assert self.filled and self.filled.saved
        return self.filled.saved

    def _artifact(self, module: str, parent: Path) -> Artifact | None:
        if not module:
            return None
        return {"module": self.integration.module(module), "folder": str(parent / ARTIFACT)}

    def _server_env(self) -> plugin.Values:
        address = self.server.address if self.server else {}
        return {name: value.format(**address) for name, value in self.spec.remote.items()}

    def build(self, sandbox: Sandbox, builder: str) -> Built:
        """`builder` is that of any route which shares this build."""
        sampler, folder = self.sampler, self.sampler.session.workspace.new_folder()
        for name in (ARTIFACT, EXAMPLES):
            (folder / name).mkdir()
        artifact = self._artifact(builder, folder)
        exports = self.spec.build == "export"
        sampler.say("building ahead of time" if exports else "filling the cache")
        extras = Extras(export=artifact) if exports else Extras(save=artifact)
        # A second fill would not be cold, since the server keeps what the first one sent.
        again, extras = not self.server, replace(extras, env=self._server_env())
        filled = sampler.fill(sandbox, f"{self.spec.name}-build", extras, may_discard=again)
        assert filled.cold
        if exports:
            return Built(filled.cold, Filled(sandbox, None, saved=folder))
        sandbox.save(folder)
        cold = filled.cold.evidence
        if again and not cold.error and sampler.lookout.look(sandbox, cold):
            remove(folder)
            return self.build(sandbox, builder)
        return Built(filled.cold, replace(filled, saved=folder))

    def take(self, built: Built) -> None:
        evidence, ledger = built.start.evidence, self.sampler.ledger
        self.filled = built.filled
        self.folders = {
            "artifact": [ARTIFACT],
            "all": folders.used(evidence),
            "documented": folders.documented(evidence, built.filled.sandbox.caches),
            "nothing": [],
        }[self.spec.ships]
        if refusal := routes.refusal(self.spec, evidence, bool(self.folders or self.server)):
            ledger.skip(refusal)
        elif evidence.error:
            ledger.add(Sample(cold=built.start.start), {"building": built.start})
        elif self.server and not self.server.stored_bytes():
            ledger.skip(NOTHING_SENT)
        else:
            self.shapes = evidence.answers.exported_shapes
            self.route.build_s = routes.build_s(self.spec, evidence)
            self.route.size_bytes = self.server.stored_bytes() if self.server else self.size()

    def size(self) -> int:
        files = (path for name in self.folders for path in (self.saved / name).rglob("*"))
        return sum(path.lstat().st_size for path in files if not path.is_dir())

    def start(self, sandbox: Sandbox, number: int, moved: bool = False) -> Attempt:
        """In a sandbox that holds nothing but what the route ships."""
        treatment = Treatment(keep=self.folders, moved=moved)
        with self.sampler.treated(self.filled or Filled(sandbox, None), treatment) as cache:
            extras = Extras(
                env=self._server_env(),
                steady=number <= STEADY_SAMPLES,
                shapes=self.shapes,
                compile=self.spec.build is not None,
                load=self._artifact(self.spec.recipe, cache.sandbox.root),
            )
            return self.sampler.warm(cache, f"{self.spec.name}-{number}", extras)

    def why_not_taken(self, first: Attempt) -> str | None:
        return self.spec.why_not_loaded(first.evidence)

    def take_sample(self, sandbox: Sandbox, number: int) -> None:
        sampler = self.sampler
        sampler.say(f"start {number} of {sampler.session.settings.runs}")
        attempt = self.start(sandbox, number)
        if number == 1 and sampler.was_unprimed(attempt.evidence):
            attempt = self.start(sandbox, number)
        while sampler.may_retake(attempt.evidence):
            attempt = self.start(sandbox, number)
        if number == 1 and (refusal := self.why_not_taken(attempt)):
            sampler.ledger.skip(refusal)
            return
        cold = self.filled.cold if self.filled and self.spec.build == "fill" else None
        sample = Sample(
            cold=cold.start if cold and number == 1 else None,
            warm=attempt.start,
            verdict=attempt.verdict,
            cache_bytes=self.route.size_bytes,
        )
        found = routes.findings(self.spec, cold.evidence if cold else None, attempt)
        sampler.ledger.add(sample, {"warm": attempt}, found)

    def python_recipe(self, place: Path) -> str:
        """What loads the artifact from `place`."""
        assert self.integration.folder
        source = (self.integration.folder / f"{self.spec.recipe}.py").read_text()
        listed = self.saved / EXAMPLES / IMPORTS
        needed = listed.read_text().split() if listed.exists() else []
        imports = [
            f"import {name}  # it defines what the model takes or returns" for name in needed
        ]
        call = "model = load" if self.spec.build == "export" else "load"
        return "\n".join([source, "", *imports, f"{call}({str(place)!r})", ""])

    def run_alone(self, sandbox: Sandbox, place: Path) -> trials.Trial:
        """Run the recipe in a script of its own, and call what it has loaded."""
        assert isinstance(self.job, ScenarioJob)
        call = "call_model(model, {})" if self.spec.build == "export" else ""
        script = self.python_recipe(place) + trials.calling(self.integration, call, self.saved)
        return trials.run(self.sampler, sandbox, self.job.interpreter.path, script)

    def time_without_model(self, sandbox: Sandbox) -> None:
        """A package holds its weights, so a program that is written for it builds no model."""
        if self.spec.build != "export" or self.route.why_not_without_model:
            return
        self.sampler.say("start without building the model")
        trial = self.run_alone(sandbox, self.saved / ARTIFACT)
        self.route.why_not_without_model = trial.error
        self._without_model_s += [trial.ready_s] if trial.ready_s else []
        self.route.without_model_s = None if trial.error else summary.median(self._without_model_s)

    def result(self) -> Result:
        result = self.sampler.ledger.result(route=self.route)
        result.eager = self.spec.build is None
        if result.warm and isinstance(self.job, ScenarioJob):
            shapes = self.job.file.shapes
            self.route.covers = routes.coverage(result, shapes)
            self.route.covers_all = result.eager or len(routes.served_shapes(result)) == len(shapes)
        return result
