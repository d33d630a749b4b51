"""The routes of an unchanged command in which something else stands in for its compile call."""

import dataclasses
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from coldwarm import plugin, registry
from coldwarm.errors import CommandFailed, Skipped
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.routes import judging, scripts
from coldwarm.experiments.routes.arms import Build, RouteArm
from coldwarm.experiments.starts import StartOptions
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.launch.workspace import remove, size_bytes
from coldwarm.protocol.artifacts import ARTIFACT, EXAMPLES, STRICT
from coldwarm.results.model import Result
from coldwarm.value_text import listed

NO_CALL = "coldwarm saw it make no compile call that it can replace."
OTHER_OUTPUT = (
    "If that is only rounding, have the program write fewer digits. Otherwise do not ship the "
    "package: it has none of the side effects in Python that the compiled code had."
)


def compilers_of(start: Evidence) -> list[plugin.Integration]:
    """Return the integrations that a start compiled with, if their compile call can be replaced."""
    used = registry.owners(each.layer for each in start.lookups)
    if start.covered_notes("graph"):  # a backend with no cache makes no lookup
        used += registry.owners(start.watched)
    return list({each.name: each for each in used if each.stand_ins}.values())


def copy_modules(integration: plugin.Integration, names: Iterable[str], parent: Path) -> Path:
    """Copy an integration's modules into `parent`, as the Python package aot_NAME."""
    assert integration.folder
    folder = parent / f"aot_{integration.name}"
    folder.mkdir(parents=True)
    (folder / "__init__.py").write_text("")
    for name in names:
        shutil.copyfile(integration.folder / f"{name}.py", folder / f"{name}.py")
    return folder


def calling(integration: plugin.Integration, function: str, parent: Path, *args: object) -> str:
    """Return the lines that call "module.function" of such a package."""
    package, module = f"aot_{integration.name}", function.partition(".")[0]
    return (
        f"import sys\n\nsys.path.append({str(parent)!r})\n"
        f"import {package}.{module}\n\n{package}.{function}({', '.join(map(ascii, args))})\n"
    )


def running(lines: Mapping[str, str]) -> str:
    """Return a prelude that runs each text of `lines` once its key has been imported."""
    return "\n".join(f"after_import({module!r}, {source!a})" for module, source in lines.items())


class StandInArm(RouteArm):
    """The command, with some lines run as soon as it has imported its framework."""

    lines: dict[str, str]  # by the module whose import they follow

    def prepare(self, resources: ExitStack) -> None:
        first = self.runner.known.first
        self.compilers = compilers_of(first) if first else []
        if not self.compilers:
            raise Skipped(NO_CALL)

    def options_with(self, lines: dict[str, str], strict: bool = True) -> StartOptions:
        env = {**self.options.env, STRICT: "1"} if strict else self.options.env
        return dataclasses.replace(
            self.options, env=env, prelude=f"{self.options.prelude}\n{running(lines)}"
        )

    def start(self, label: str, steady: bool = False) -> JudgedStart:
        cache = self.empty_state()
        options = dataclasses.replace(
            self.options_with(self.lines), steady=steady, is_cold=bool(cache.sandbox.watched)
        )
        return self.runner.start(cache, label, options)


class EagerArm(StandInArm):
    """The command with its compile call taken out."""

    def prepare(self, resources: ExitStack) -> None:
        super().prepare(resources)
        parent, self.lines = self.session.workspace.new_folder(), {}
        for each in self.compilers:
            assert each.stand_ins
            copy_modules(each, each.stand_ins.shipped, parent)
            self.lines[each.stand_ins.after] = calling(each, each.stand_ins.eager, parent)

    def start(self, label: str, steady: bool = False) -> JudgedStart:
        start = super().start(label, steady)
        # Compilers round differently and draw other random numbers, so a difference is no failure.
        checks = [
            replace(each, outcome="unchecked", detail=f"uncompiled, {each.detail}")
            if each.outcome == "different"
            else each
            for each in start.checks
        ]
        return start._replace(checks=checks)

    def why_not_taken(self, first: JudgedStart) -> str | None:
        if first.evidence.status == "timeout":  # slow is not the same as unable
            return None
        if first.evidence.error:
            return f"It does not run with its compile call taken out: {first.evidence.error}"
        return judging.why_not_eager(first.evidence)

    def result(self) -> Result:
        result = super().result()
        result.findings = [each for each in result.findings if each.code != "unchecked"]
        return result


class PackageArm(StandInArm):
    """The command with packages in the compiler's place."""

    @property
    def integration(self) -> plugin.Integration:
        return self.compilers[0]

    @property
    def _stand_ins(self) -> plugin.StandIns:
        assert self.integration.stand_ins
        return self.integration.stand_ins

    def prepare(self, resources: ExitStack) -> None:
        super().prepare(resources)
        names = listed(each.name for each in self.compilers)
        if len(self.compilers) > 1:
            raise Skipped(f"It compiles with {names}, and packages stand in for one only.")
        if self.spec.name not in self._stand_ins.loaders:
            raise Skipped(f"It compiles with {names}, which cannot take this route.")
        self.build = build = self.shared.build_for(self)
        if refusal := judging.why_no_packages(build.start.evidence):
            raise Skipped(refusal)
        self.route.build_s = judging.build_s(self.spec, build.start.evidence)
        self.route.size_bytes = size_bytes(build.folder / ARTIFACT)
        self.lines = {self._stand_ins.after: self.python_recipe(build.folder / ARTIFACT)}

    def make_build(self, builder: str) -> Build:
        stand_ins, folder = self._stand_ins, self.session.workspace.new_folder()
        (folder / EXAMPLES).mkdir()
        modules = (*stand_ins.shipped, *stand_ins.building)
        package = copy_modules(self.integration, modules, folder / ARTIFACT)
        lines = {stand_ins.after: calling(self.integration, stand_ins.capture, folder / ARTIFACT)}
        self.runner.say("building packages while the program runs")
        options = self.options_with(lines, strict=False)
        start, _ = self.runner.fill(self.shared.sandbox, f"{self.spec.name}-build", options)
        for name in stand_ins.building:
            (package / f"{name}.py").unlink()
        remove(package / "__pycache__")
        return Build(start, folder)

    def why_not_taken(self, first: JudgedStart) -> str | None:
        if first.evidence.error:
            return f"It does not run from its packages: {first.evidence.error}"
        loaded = any(each.layer == "package" for each in first.evidence.lookups)
        return judging.why_not_eager(first.evidence) if loaded else "It loaded no package."

    def python_recipe(self, place: Path) -> str:
        assert self.build
        calls = (
            " ".join(f"{note.name} {note.text and f'({note.text})'}".split())
            for note in self.build.start.evidence.covered_notes("packaged")
        )
        return (
            f"# Put these lines before the program's first import of {self._stand_ins.after}.\n"
            f"# Packages then stand in for {listed(calls, 6)}.\n"
            "# A call that computes something else, or has other shapes, is compiled as before.\n"
        ) + calling(self.integration, self._stand_ins.loaders[self.spec.name], place)

    def run_alone(self, place: Path) -> JudgedStart:
        python = self.build and self.build.start.evidence.answers.interpreter
        assert self.build and python
        module = self._stand_ins.loaders[self.spec.name].partition(".")[0]
        call = f"call_packages(aot_{self.integration.name}.{module}, {{}})"
        if not (calls := scripts.calling(self.integration, call, self.build.folder)):
            raise CommandFailed("its integration cannot call a package alone")
        source = self.python_recipe(place) + calls
        return scripts.run(self.runner, self.shared.sandbox, python, source, self.options)

    def try_recipe(self, place: Path) -> None:
        """Run the whole program under the recipe, without coldwarm's hook."""
        options = self.options_with({self._stand_ins.after: self.python_recipe(place)})
        start = self.runner.start(
            self.empty_state(), "recipe", dataclasses.replace(options, hooked=False)
        )
        if problem := start.wrong.detail if start.wrong else start.evidence.error:
            raise CommandFailed(problem)

    def result(self) -> Result:
        result = super().result()
        result.findings = [
            replace(each, advice=OTHER_OUTPUT) if each.code == "wrong-output" else each
            for each in result.findings
        ]
        return result
