"""One route of one implementation: its build, and starts from what that left."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from coldwarm.evidence.model import Evidence
from coldwarm.evidence.record import record
from coldwarm.experiments.deployment import stash
from coldwarm.experiments.deployment.route_table import Build, Way
from coldwarm.experiments.deployment.stage import Fill, Stage
from coldwarm.judge import routes
from coldwarm.judge.attempts import Attempt
from coldwarm.launch.jobs import ScenarioJob
from coldwarm.launch.sandbox import Sandbox
from coldwarm.results.deployment import Route
from coldwarm.results.model import Result, Sample

ARTIFACT = "artifact"  # its folder, beside the caches


@dataclass
class Built:
    """What a build left. `folder` is laid out as a sandbox is."""

    evidence: Evidence
    folder: Path
    fill: Fill | None = None
    caches: dict[str, list[str]] = field(default_factory=dict)  # by what a route ships


def build(stage: Stage, sandbox: Sandbox, kind: Build, *, save: bool) -> Built:
    """With `save`, a cold start ends by saving the framework's bundle."""
    folder = stage.bench.workspace.new_folder()
    (folder / ARTIFACT).mkdir()
    request = {"task": "routes", "artifact": str(folder / ARTIFACT)}
    if kind == "export":
        stage.bench.progress(f"{stage.job.id}: building ahead of time")
        stash.empty(sandbox)
        evidence = stage.attempt(sandbox, kind, None, request=request | {"step": kind}).evidence
        return Built(evidence, folder, caches={"artifact": [ARTIFACT]})
    fill = stage.fill(sandbox, kind, request | {"step": "save"} if save else None)
    stash.copy(sandbox.root, folder)
    caches = {
        "artifact": [ARTIFACT],
        "all": stash.used_caches(fill.evidence),
        "documented": stash.documented_caches(fill.evidence, sandbox),
    }
    return Built(fill.evidence, folder, fill, caches)


class Shipment:
    def __init__(self, way: Way, stage: Stage) -> None:
        assert isinstance(stage.job, ScenarioJob)
        self.way, self.stage, self.job = way, stage, stage.job
        self.built: Built | None = None
        self.caches: list[str] = []
        self.shapes: Sequence[str] = self.job.scenario.shapes
        self.route = Route(name=way.name, of=self.job.id.partition("@")[0])
        self.route.private_api = list(way.private_api)
        if refusal := way.refusal(self.job.framework):
            stage.skip(refusal)

    @property
    def recipe_name(self) -> str:
        return self.way.recipes.get(self.job.framework, "")

    def take(self, built: Built) -> None:
        evidence = built.evidence
        self.built, self.caches = built, built.caches[self.way.ships]
        # Some versions of torch raise where precompile cannot save a model, and others only log.
        if evidence.status == "skipped" or (self.way.build == "precompile" and evidence.failure):
            self.stage.skip(f"It cannot be built: {(evidence.error or '').rstrip('.')}.")
        elif evidence.error:
            self.stage.enter(Sample(cold=record(evidence)), {"building": evidence}, [])
        elif refusal := routes.refusal(self.way.name, evidence, bool(self.caches)):
            self.stage.skip(refusal)
        else:
            self.shapes = evidence.answers.get("shapes", self.shapes)
            self.route.build_s = routes.build_s(evidence, self.way.name)
            self.route.size_bytes = stash.size(built.folder / name for name in self.caches)

    def start(self, sandbox: Sandbox, number: int) -> Attempt:
        """In a sandbox that holds nothing but what the route ships."""
        request: dict[str, Any] = {"task": "routes", "step": "eager"}
        fill = self.built.fill if self.built else None
        if self.built:
            stash.restore(self.built.folder, sandbox, self.caches)
            request = {}
        else:
            stash.empty(sandbox)
        if self.recipe_name:
            request = {"task": "routes", "step": "load", "recipe": self.recipe_name}
            request |= {"artifact": str(sandbox.root / ARTIFACT), "shapes": list(self.shapes)}
        attempt = self.stage.attempt(sandbox, f"{self.way.name}-{number}", fill, number, request)
        if self.way.name == "bundle":
            routes.forget_unpacked(attempt.evidence)
            attempt = self.stage.judge(attempt.evidence, fill, {})
        return attempt if fill else routes.judged_alone(attempt, len(self.shapes))

    def take_sample(self, sandbox: Sandbox, number: int) -> None:
        stage = self.stage
        stage.bench.progress(f"{self.job.id}: start {number} of {stage.bench.settings.runs}")
        attempt = self.start(sandbox, number)
        if number == 1 and stage.was_unprimed(attempt):
            attempt = self.start(sandbox, number)
        if number == 1 and (refusal := routes.refusal_at_load(self.way.name, attempt.evidence)):
            stage.skip(refusal)
            return
        cold = self.built.fill.evidence if self.built and self.built.fill else None
        sample = Sample(
            cold=record(cold) if cold and number == 1 else None,
            warm=attempt.start,
            verdict=attempt.verdict,
            cache_bytes=self.route.size_bytes,
        )
        found = routes.findings(self.way.name, cold, attempt) if self.built else []
        stage.enter(sample, {"warm": attempt.evidence}, found)

    def result(self) -> Result:
        result = self.stage.result()
        result.eager, result.saving = self.way.build is None, None
        result.findings = [each for each in result.findings if each.code != "launch-bound"]
        if result.warm:
            self.route.covers = routes.coverage(result, self.job.scenario.shapes)
        result.route = self.route
        return result
