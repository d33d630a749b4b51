"""From what the user asked for to jobs. Scenario files are only ever run by a worker."""

import fnmatch
import hashlib
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from coldwarm.errors import BadInput, ColdwarmError, suggest
from coldwarm.evidence.model import Evidence
from coldwarm.launch.jobs import Interpreter, Job, ScenarioFile, ScenarioJob
from coldwarm.launch.start import Bench, start
from coldwarm.launch.workspace import PACKAGE

PACKAGES = {"torch": "torch", "jax": "jax", "paddle": "paddle", "python": "numpy"}
INSTALL = {
    "torch": "torch",
    "jax": "jax",
    "paddle": "paddlepaddle",
    "numpy": "numpy",
    "transformers": "transformers",
    "triton": "triton",
}
DESCRIBE = {"task": "describe"}
AnyJob = TypeVar("AnyJob", bound=Job)


def bundled() -> dict[str, Path]:
    """In a wheel they are inside the package; in a checkout, beside it."""
    folder = PACKAGE / "bundled"
    folder = folder if folder.is_dir() else PACKAGE.parent / "scenarios"
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def scenario_files(arguments: Sequence[str]) -> list[Path]:
    found = []
    for argument in arguments:
        path = Path(argument)
        inside = sorted(path.glob("[!_.]*.py")) if os.path.isdir(path) else []
        # A folder may also hold the modules that its scenarios import.
        inside = [file for file in inside if re.search(rb"\bScenario\s*\(", _source(file))]
        if os.path.isfile(path):
            found.append(path)
        elif inside:
            found += inside
        elif argument in bundled():
            found.append(bundled()[argument])
        elif os.path.isdir(path):
            raise BadInput(f"{argument} holds no scenario: no .py file in it makes a Scenario().")
        else:
            near = [*bundled(), *map(str, path.parent.glob("*.py"))]
            raise BadInput(f"There is no scenario {argument!r}. {suggest(argument, near)}")
    return list(dict.fromkeys(Path(os.path.abspath(path)) for path in found))


def _source(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None


def not_installed(module: str, python: str) -> str:
    return f"{module} is not installed. Install it with: {python} -m pip install {INSTALL[module]}"


class Planner:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._interpreters: dict[str, Interpreter] = {}
        self._chosen = {
            name: _executable(name, path) for name, path in bench.settings.python.items()
        }

    def jobs(self, files: Sequence[Path], *, with_opt_in: bool = False) -> list[ScenarioJob]:
        jobs = [job for path in files for job in self._jobs_of(path)]
        refuse_duplicates(jobs)
        patterns = self._bench.settings.only
        if patterns:
            return select(jobs, patterns)
        return [job for job in jobs if with_opt_in or not job.opt_in]

    def interpreter(self, framework: str) -> Interpreter:
        path = self._chosen.get(framework, sys.executable)
        if path not in self._interpreters:
            request = {"task": "survey", "packages": list(PACKAGES.values())}
            evidence = self._ask(Interpreter(path, {}), Path(os.devnull), request)
            if evidence.error:
                kind = BadInput if framework in self._chosen else ColdwarmError
                raise kind(f"{path} does not work as Python 3.10 or later: {evidence.error}")
            self._interpreters[path] = Interpreter(path, evidence.answers["has_bytecode"])
        return self._interpreters[path]

    def inspect(self, framework: str) -> Evidence:
        request = {"task": "inspection", "framework": framework}
        return self._ask(self.interpreter(framework), Path(os.devnull), request)

    def _ask(self, interpreter: Interpreter, path: Path, request: dict[str, Any]) -> Evidence:
        file = ScenarioFile(path.stem, path, "", (), False)
        job = ScenarioJob(id="", scenario=file, name="", framework="", interpreter=interpreter)
        with self._bench.sandbox() as sandbox:
            return start(self._bench, job, sandbox, request["task"], request=request)

    def _describe(self, path: Path) -> dict[str, Any]:
        """A file that imports its framework at the top loads only where that is installed."""
        evidence = self._ask(self.interpreter(next(iter(self._chosen), "")), path, DESCRIBE)
        missing = evidence.failure and evidence.failure.module
        if missing:
            evidence = self._ask(self.interpreter(missing), path, DESCRIBE)
            missing = evidence.failure and evidence.failure.module
        if missing in INSTALL or evidence.status == "skipped":
            why = (
                not_installed(missing, self.interpreter(missing).path)
                if missing
                else evidence.error
            )
            framework = missing if missing in PACKAGES else "python"
            return {
                "implementations": [{"name": framework, "framework": framework, "skipped": why}]
            }
        if evidence.error:
            named = str(path) in evidence.error or (evidence.failure and ".py:" in evidence.error)
            raise BadInput(evidence.error if named else f"Cannot load {path}: {evidence.error}")
        return evidence.answers

    def _jobs_of(self, path: Path) -> list[ScenarioJob]:
        text = _source(path).removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
        found = self._describe(path)
        name = found.get("name") or path.stem.encode(errors="replace").decode()
        if "@" in name:
            raise BadInput(f"{path}: a scenario's name cannot hold '@'. Give it Scenario(name=).")
        file = ScenarioFile(
            name,
            path,
            hashlib.sha256(text).hexdigest()[:16],
            tuple(found.get("shapes", ())),
            found.get("same_output", False),
        )
        jobs = []
        for each in found["implementations"]:
            framework = each["framework"]
            interpreter = self.interpreter(framework)
            job = ScenarioJob(
                id=f"{name}/{each['name']}",
                scenario=file,
                interpreter=interpreter,
                asked_for=framework in self._chosen,
                **each,
            )
            for package in (PACKAGES[framework], "numpy"):
                if package not in interpreter.has_bytecode:
                    job.skipped = job.skipped or not_installed(package, interpreter.path)
            jobs.append(job)
        return jobs


def _executable(framework: str, path: str) -> str:
    path = os.path.expanduser(path)
    found = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    if not found:
        raise BadInput(f"--python {framework}={path}: there is no such program.")
    return os.path.abspath(found)  # not resolved: a virtual environment's python is a link


def refuse_duplicates(jobs: Sequence[Job]) -> None:
    for name, count in Counter(job.id for job in jobs).items():
        if count > 1:
            raise BadInput(f"Two things to measure have the id {name!r}. Give one another name.")


def select(jobs: Sequence[AnyJob], patterns: Sequence[str]) -> list[AnyJob]:
    """The jobs whose name or id one of the --only globs matches."""

    def matches(job: Job, pattern: str) -> bool:
        name = job.id if "/" in pattern else job.id.partition("/")[2]
        return name == pattern or fnmatch.fnmatchcase(name, pattern)

    for pattern in patterns:
        if not any(matches(job, pattern) for job in jobs):
            names = [job.id if "/" in pattern else job.id.partition("/")[2] for job in jobs]
            hint = "Give --only once for each name." if "," in pattern else suggest(pattern, names)
            raise BadInput(f"--only {pattern!r} matches nothing. {hint}")
    chosen = [job for job in jobs if any(matches(job, pattern) for pattern in patterns)]
    for job in chosen:
        job.asked_for = True
    return chosen
