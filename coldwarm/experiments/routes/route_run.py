"""One route of one implementation: its build, and starts from what that left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from coldwarm import plugin, registry
from coldwarm.evidence import folders
from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.sampling import STEADY_SAMPLES, Filled, Sampler
from coldwarm.experiments.variants import Extras, Treatment
from coldwarm.judge import routes
from coldwarm.judge.attempts import Attempt
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import remove
from coldwarm.protocol.requests import Artifact
from coldwarm.results.deployment import Route
from coldwarm.results.model import Result, Sample

ARTIFACT = "artifact"  # its folder, beside the caches


@dataclass(frozen=True)
class Built:
    start: Attempt
    filled: Filled  # what it left, saved as a sandbox is laid out


class RouteRun:
    def __init__(self, spec: plugin.Route, sampler: Sampler) -> None:
        assert isinstance(sampler.job, ScenarioJob)
        self.spec, self.sampler, self.job = spec, sampler, sampler.job
        self.filled: Filled | None = None
        self.folders: list[str] = []  # those that it ships
        self.shapes: Sequence[str] | None = None
        self.route = Route(name=spec.name, of=self.job.plain_id, private_api=list(spec.private_api))

    def _artifact(self, module: str, parent: Path) -> Artifact | None:
        if not module:
            return None
        path = registry.integration(self.job.framework).module(module)
        return {"module": path, "folder": str(parent / ARTIFACT)}

    def build(self, sandbox: Sandbox, builder: str) -> Built:
        """`builder` is that of any route which shares this build."""
        sampler, folder = self.sampler, self.sampler.session.workspace.new_folder()
        (folder / ARTIFACT).mkdir()
        artifact = self._artifact(builder, folder)
        exports = self.spec.build == "export"
        sampler.say("building ahead of time" if exports else "filling the cache")
        extras = Extras(export=artifact) if exports else Extras(save=artifact)
        filled = sampler.fill(sandbox, f"{self.spec.name}-build", extras)
        assert filled.cold
        if exports:
            return Built(filled.cold, Filled(sandbox, None, saved=folder))
        sandbox.save(folder)
        if not filled.cold.evidence.error and sampler.lookout.look(sandbox, filled.cold.evidence):
            remove(folder)
            return self.build(sandbox, builder)
        return Built(filled.cold, replace(filled, saved=folder))

    def take(self, built: Built) -> None:
        evidence, ledger, saved = built.start.evidence, self.sampler.ledger, built.filled.saved
        assert saved
        self.filled = built.filled
        self.folders = {
            "artifact": [ARTIFACT],
            "all": folders.used(evidence),
            "documented": folders.documented(evidence, built.filled.sandbox.caches),
        }[self.spec.ships]
        if refusal := routes.refusal(self.spec, evidence, bool(self.folders)):
            ledger.skip(refusal)
        elif evidence.error:
            ledger.add(Sample(cold=built.start.start), {"building": built.start})
        else:
            self.shapes = evidence.answers.exported_shapes
            self.route.build_s = routes.build_s(self.spec, evidence)
            files = (path for name in self.folders for path in (saved / name).rglob("*"))
            self.route.size_bytes = sum(p.lstat().st_size for p in files if not p.is_dir())

    def start(self, sandbox: Sandbox, number: int, moved: bool = False) -> Attempt:
        """In a sandbox that holds nothing but what the route ships."""
        treatment = Treatment(keep=self.folders, moved=moved)
        with self.sampler.treated(self.filled or Filled(sandbox, None), treatment) as cache:
            extras = Extras(
                steady=number <= STEADY_SAMPLES,
                shapes=self.shapes,
                compile=self.spec.build is not None,
                load=self._artifact(self.spec.recipe, cache.sandbox.root),
            )
            return self.sampler.warm(cache, f"{self.spec.name}-{number}", extras)

    def take_sample(self, sandbox: Sandbox, number: int) -> None:
        sampler = self.sampler
        sampler.say(f"start {number} of {sampler.session.settings.runs}")
        attempt = self.start(sandbox, number)
        if number == 1 and sampler.was_unprimed(attempt.evidence):
            attempt = self.start(sandbox, number)
        while sampler.may_retake(attempt.evidence):
            attempt = self.start(sandbox, number)
        if number == 1 and (refusal := self.spec.why_not_loaded(attempt.evidence)):
            sampler.ledger.skip(refusal)
            return
        cold = self.filled.cold if self.filled else None
        sample = Sample(
            cold=cold.start if cold and number == 1 else None,
            warm=attempt.start,
            verdict=attempt.verdict,
            cache_bytes=self.route.size_bytes,
        )
        found = routes.findings(self.spec, cold.evidence if cold else None, attempt)
        sampler.ledger.add(sample, {"warm": attempt}, found)

    def result(self) -> Result:
        result = self.sampler.ledger.result(route=self.route)
        result.eager = self.spec.build is None
        if result.warm:
            shapes = self.job.file.shapes
            self.route.covers = routes.coverage(result, shapes)
            self.route.covers_all = result.eager or len(routes.served_shapes(result)) == len(shapes)
        return result
