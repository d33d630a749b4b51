"""The routes of an unchanged command in which something else stands in for its compile call."""

from pathlib import Path

from msgspec.structs import replace

from coldwarm import plugin
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.jobs import CommandJob
from coldwarm.experiments.routes import preludes, trials
from coldwarm.experiments.routes.route_run import Built, RouteRun
from coldwarm.experiments.sampling import STEADY_SAMPLES, Sampler
from coldwarm.experiments.starter import Filled
from coldwarm.experiments.variants import Extras, Variant
from coldwarm.judge import routes, verdict
from coldwarm.judge.attempts import Attempt
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import remove
from coldwarm.protocol.artifacts import ARTIFACT, EXAMPLES, STRICT
from coldwarm.results.model import Result
from coldwarm.wording import listed

NO_CALL = "coldwarm saw it make no compile call that it can replace."
OTHER_OUTPUT = (
    "If that is only rounding, have the program write fewer digits. Otherwise do not ship the "
    "package: it keeps the weights and the Python values of its build, and has no side effects."
)


class StandInRun(RouteRun):
    """`cold` is the start to whose outputs these are held."""

    def __init__(self, spec: plugin.Route, sampler: Sampler, cold: Attempt | None) -> None:
        super().__init__(spec, sampler)
        assert sampler.first
        self.cold, self.compilers = cold, preludes.compilers_of(sampler.first)
        self._prelude: Path | None = None
        if not self.compilers:
            sampler.ledger.skip(NO_CALL)

    def lines(self) -> dict[str, str]:
        """What the program runs, by the module whose import that follows."""
        raise NotImplementedError

    def start(self, sandbox: Sandbox, number: int, moved: bool = False) -> Attempt:
        self._prelude = self._prelude or preludes.write(self.sampler, self.lines())
        sandbox.clear()
        path = preludes.search_path(self.sampler, sandbox, self._prelude)
        extras = Extras(env={"PYTHONPATH": path, STRICT: "1"}, steady=number <= STEADY_SAMPLES)
        return self.sampler.warm(Filled(sandbox, self.cold), f"{self.spec.name}-{number}", extras)


class EagerRun(StandInRun):
    """The command with its compile call taken out."""

    def lines(self) -> dict[str, str]:
        parent, found = self.sampler.session.workspace.new_folder(), {}
        for each in self.compilers:
            assert each.stand_ins
            preludes.copy_modules(each, each.stand_ins.shipped, parent)
            found[each.stand_ins.after] = preludes.calling(each, each.stand_ins.eager, parent)
        return found

    def start(self, sandbox: Sandbox, number: int, moved: bool = False) -> Attempt:
        attempt = super().start(sandbox, number)
        # Compilers round differently, and draw other random numbers.
        checks = [
            replace(each, outcome="unchecked", detail=f"uncompiled, {each.detail}")
            if each.outcome == "different"
            else each
            for each in attempt.checks
        ]
        # The cold start is of another program, so only its output counts.
        judged = attempt.verdict and verdict.judge(verdict.Case(None, attempt.evidence, eager=True))
        for call in attempt.start.shapes:
            call.verdict = judged and verdict.judge_shape(attempt.evidence, call.name, judged)
        return attempt._replace(verdict=judged, checks=checks)

    def why_not_taken(self, first: Attempt) -> str | None:
        if first.evidence.status == "timeout":  # slow is not the same as unable
            return None
        if first.evidence.error:
            return f"It does not run with its compile call taken out: {first.evidence.error}"
        return routes.why_not_eager(first.evidence)

    def result(self) -> Result:
        result = super().result()
        result.findings = [each for each in result.findings if each.code != "unchecked"]
        return result


class PackageRun(StandInRun):
    """The command with packages in the compiler's place."""

    def __init__(self, spec: plugin.Route, sampler: Sampler, cold: Attempt | None) -> None:
        super().__init__(spec, sampler, cold)
        self._build: Evidence | None = None
        names = listed(each.name for each in self.compilers)
        if len(self.compilers) > 1:
            sampler.ledger.skip(f"It compiles with {names}, and packages stand in for one only.")
        elif self.compilers and spec.name not in self._stand_ins.loaders:
            sampler.ledger.skip(f"It compiles with {names}, which cannot take this route.")

    @property
    def integration(self) -> plugin.Integration:
        return self.compilers[0]

    @property
    def _stand_ins(self) -> plugin.StandIns:
        assert self.integration.stand_ins
        return self.integration.stand_ins

    def build(self, sandbox: Sandbox, builder: str) -> Built:
        sampler, stand_ins = self.sampler, self._stand_ins
        folder = sampler.session.workspace.new_folder()
        (folder / EXAMPLES).mkdir()
        modules = (*stand_ins.shipped, *stand_ins.building)
        package = preludes.copy_modules(self.integration, modules, folder / ARTIFACT)
        lines = preludes.calling(self.integration, stand_ins.capture, folder / ARTIFACT)
        prelude = preludes.write(sampler, {stand_ins.after: lines})
        sampler.say("building packages while the program runs")
        extras = Extras(env={"PYTHONPATH": preludes.search_path(sampler, sandbox, prelude)})
        start = sampler.fill(sandbox, f"{self.spec.name}-build", extras).cold
        assert start
        for name in stand_ins.building:
            (package / f"{name}.py").unlink()
        remove(package / "__pycache__")
        return Built(start, Filled(sandbox, None, saved=folder))

    def take(self, built: Built) -> None:
        self._build, self.filled, self.folders = built.start.evidence, built.filled, [ARTIFACT]
        if refusal := routes.why_no_packages(self._build):
            self.sampler.ledger.skip(refusal)
        else:
            self.route.build_s = routes.build_s(self.spec, self._build)
            self.route.size_bytes = self.size()

    def lines(self) -> dict[str, str]:
        return {self._stand_ins.after: self.python_recipe(self.saved / ARTIFACT)}

    def why_not_taken(self, first: Attempt) -> str | None:
        if first.evidence.error:
            return f"It does not run from its packages: {first.evidence.error}"
        loaded = any(each.layer == "package" for each in first.evidence.lookups)
        return routes.why_not_eager(first.evidence) if loaded else "It loaded no package."

    def python_recipe(self, place: Path) -> str:
        assert self._build
        calls = (
            " ".join(f"{note.name} {note.text and f'({note.text})'}".split())
            for note in self._build.covered_notes("packaged")
        )
        return (
            f"# Put these lines before the program's first import of {self._stand_ins.after}.\n"
            f"# Packages then stand in for {listed(calls, 6)}.\n"
            "# They hold the weights of today, and serve only the shapes that this run used.\n"
        ) + preludes.calling(self.integration, self._stand_ins.loaders[self.spec.name], place)

    def run_alone(self, sandbox: Sandbox, place: Path) -> trials.Trial:
        assert self._build and self._build.answers.interpreter
        module = self._stand_ins.loaders[self.spec.name].partition(".")[0]
        call = f"call_packages({preludes.package_name(self.integration)}.{module}, {{}})"
        if not (calling := trials.calling(self.integration, call, self.saved)):
            return trials.Trial(None, "its integration cannot call a package alone")
        python = self._build.answers.interpreter
        return trials.run(self.sampler, sandbox, python, self.python_recipe(place) + calling)

    def why_recipe_fails(self, sandbox: Sandbox, place: Path) -> str | None:
        """Run the whole program under the recipe, without coldwarm's hook."""
        assert isinstance(self.job, CommandJob)
        prelude = preludes.write(self.sampler, {self._stand_ins.after: self.python_recipe(place)})
        path = preludes.search_path(self.sampler, sandbox, prelude)
        argv = preludes.unhooked(self.job.command.argv, path)
        alone = self.sampler.vary(Variant(self.job.variant, env={STRICT: "1"}, argv=argv))
        sandbox.clear()
        attempt = alone.warm(Filled(sandbox, self.cold), f"{self.spec.name}-recipe")
        return attempt.wrong.detail if attempt.wrong else attempt.evidence.error

    def result(self) -> Result:
        result = super().result()
        result.findings = [
            replace(each, advice=OTHER_OUTPUT) if each.code == "wrong-output" else each
            for each in result.findings
        ]
        return result
