"""Turn scenario files into jobs. The files are only ever run by a worker."""

import dataclasses
import fnmatch
import os
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from coldwarm import registry
from coldwarm.errors import BadInput, ColdwarmError, suggest
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.jobs import (
    AnyJob,
    Interpreter,
    Job,
    ScenarioFile,
    ScenarioJob,
    source_hash,
)
from coldwarm.experiments.scenario_files import read_source
from coldwarm.experiments.session import Session
from coldwarm.experiments.starts import StartOptions, plan_start
from coldwarm.launch.host import Host
from coldwarm.launch.machine import nvidia
from coldwarm.launch.plan import Worker
from coldwarm.protocol import requests
from coldwarm.protocol.answers import ImplementationAnswer, ScenarioAnswer


def not_installed(module: str, python: str) -> str:
    package = registry.pip_arguments(module, has_gpu=bool(nvidia()[0]))
    return f"{module} is not installed. Install it with: {python} -m pip install {package}"


class Planner:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._interpreters: dict[str, Interpreter] = {}
        self._chosen = {
            name: _named_pythons(session.host, name, [given] if isinstance(given, str) else given)
            for name, given in session.settings.python.items()
            if given
        }

    def jobs(self, files: Sequence[Path], *, with_opt_in: bool = False) -> list[ScenarioJob]:
        jobs = [job for path in files for job in self._jobs_of(path)]
        refuse_duplicates(jobs)
        patterns = self._session.settings.only
        if patterns:
            return select(jobs, patterns)
        return [job for job in jobs if with_opt_in or not job.opt_in]

    def interpreters(self, framework: str) -> dict[str, Interpreter]:
        """Return a framework's interpreters, by the suffix that each adds to a job's name."""
        chosen = self._chosen.get(framework)
        paths = chosen or {"": sys.executable}
        return {suffix: self._survey(path, bool(chosen)) for suffix, path in paths.items()}

    def inspect(self, framework: str, interpreter: Interpreter) -> Evidence:
        adapter, device = registry.adapter(framework), self._session.settings.device
        request: requests.InspectRequest = {"task": "inspect", "adapter": adapter, "device": device}
        return self._ask(interpreter.path, request)

    def _survey(self, python: str, chosen: bool) -> Interpreter:
        if python not in self._interpreters:
            packages = [each.package for each in registry.frameworks().values()]
            evidence = self._ask(python, {"task": "survey", "packages": packages})
            if evidence.error:
                kind = BadInput if chosen else ColdwarmError
                raise kind(f"{python} does not work as Python 3.10 or later: {evidence.error}")
            self._interpreters[python] = Interpreter(python, evidence.answers.has_bytecode or {})
        return self._interpreters[python]

    def _ask(self, python: str, request: requests.Request) -> Evidence:
        session = self._session
        with session.sandbox() as sandbox:
            options, job = StartOptions(program=Worker(python, request)), Job(scenario="", name="")
            return session.start(
                sandbox, plan_start(session, job, sandbox, request["task"], options)
            )

    def _describe(self, path: Path) -> tuple[ScenarioAnswer, str | None]:
        """Return what the file holds, or a placeholder and the reason why it cannot be loaded.

        A file that imports its framework at the top loads only where that is installed.
        """
        framework, missing = next(iter(self._chosen), ""), None
        for _ in range(2):
            python = next(iter(self.interpreters(framework).values())).path
            evidence = self._ask(python, {"task": "describe", "path": str(path)})
            if not (missing := evidence.failure.module if evidence.failure else None):
                break
            named = (name for name, f in registry.frameworks().items() if f.package == missing)
            framework = next(named, "")
        if missing in registry.packages() or evidence.status == "skipped":
            why = not_installed(missing, python) if missing else evidence.error
            return _placeholder((missing and framework) or "python"), why
        if evidence.error or not evidence.answers.scenario:
            located = evidence.failure and evidence.failure.located
            raise BadInput(evidence.error if located else f"Cannot load {path}: {evidence.error}")
        return evidence.answers.scenario, None

    def _jobs_of(self, path: Path) -> list[ScenarioJob]:
        digest = source_hash(read_source(path))
        found, unloadable = self._describe(path)
        self._session.secrets.learn(*(each["env"] for each in found["implementations"]))
        name = found["name"] or path.stem.encode(errors="backslashreplace").decode()
        if "@" in name:
            raise BadInput(f"{path}: a scenario's name cannot hold '@'. Give it Scenario(name=).")
        file = ScenarioFile(path, digest, tuple(found["shapes"]), found["same_output"])
        known = registry.frameworks()
        for framework in {each["framework"] for each in found["implementations"]} - known.keys():
            raise BadInput(
                f"{path}: no plugin adds the framework {framework!r}. {suggest(framework, known)}"
            )
        return [
            ScenarioJob(
                scenario=name,
                name=each["name"] + suffix,
                implementation=each["name"],
                file=file,
                framework=each["framework"],
                interpreter=interpreter,
                env=each["env"],
                eager=each["eager"],
                opt_in=each["opt_in"],
                params=each["params"],
                builder=each["builder"],
                has_lone_twin=_has_lone_twin(each, found["implementations"]),
                asked_for=each["framework"] in self._chosen,
                skipped=unloadable or _lacks(interpreter, each["framework"]),
            )
            for each in found["implementations"]
            for suffix, interpreter in self.interpreters(each["framework"]).items()
        ]


def _has_lone_twin(one: ImplementationAnswer, every: list[ImplementationAnswer]) -> bool:
    kin = [each for each in every if each["framework"] == one["framework"]]
    others = [each for each in kin if each["builder"] != one["builder"]]
    return len({each["builder"] for each in others}) == 1 and all(each["eager"] for each in others)


def _placeholder(framework: str) -> ScenarioAnswer:
    only = ImplementationAnswer(
        name=framework, framework=framework, eager=False, opt_in=False, env={}, params="", builder=0
    )
    return {"name": None, "shapes": [], "same_output": False, "implementations": [only]}


def _lacks(interpreter: Interpreter, framework: str) -> str | None:
    needed = (registry.frameworks()[framework].package, "numpy")
    missing = [package for package in needed if package not in interpreter.has_bytecode]
    return not_installed(missing[0], interpreter.path) if missing else None


def _named_pythons(host: Host, framework: str, given: Sequence[str]) -> dict[str, str]:
    """Give each of several interpreters a suffix "+NAME", from the parts of its path that differ.

    Their versions would not do, since an upgrade in place must continue its history.
    """
    paths = list(dict.fromkeys(_executable(host, framework, path) for path in given))
    if len(paths) == 1:
        return {"": paths[0]}
    parts = [Path(path).parts[1:] for path in paths]
    telling = [[word for word in own if not all(word in p for p in parts)] or own for own in parts]
    for count in range(1, max(map(len, telling)) + 1):
        names = ["-".join(words[-count:]).replace("@", "-") for words in telling]
        if len(set(names)) == len(names):
            return {f"+{name}": path for name, path in zip(names, paths, strict=True)}
    return {f"+{number}": path for number, path in enumerate(paths, 1)}


def _executable(host: Host, framework: str, path: str) -> str:
    path = host.home + path[1:] if path.startswith("~/") else path
    found = host.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    if not found:
        raise BadInput(f"--python {framework}={path}: there is no such program.")
    # Links are not resolved, since a virtual environment's python is one.
    return os.path.normpath(os.path.join(host.cwd, found))


def refuse_duplicates(jobs: Sequence[Job]) -> None:
    for name, count in Counter(job.id for job in jobs).items():
        if count > 1:
            raise BadInput(f"Two things to measure have the id {name!r}. Give one another name.")


def select(jobs: Sequence[AnyJob], patterns: Sequence[str]) -> list[AnyJob]:
    """Return the jobs whose name or id one of the --only globs matches."""

    def names(job: Job, pattern: str) -> list[str]:
        return [f"{job.scenario}/{name}" if "/" in pattern else name for name in job.names]

    def matches(job: Job, pattern: str) -> bool:
        return any(n == pattern or fnmatch.fnmatchcase(n, pattern) for n in names(job, pattern))

    for pattern in patterns:
        if not any(matches(job, pattern) for job in jobs):
            known = [name for job in jobs for name in names(job, pattern)]
            hint = "Give --only once for each name." if "," in pattern else suggest(pattern, known)
            raise BadInput(f"--only {pattern!r} matches nothing. {hint}")
    chosen = [job for job in jobs if any(matches(job, pattern) for pattern in patterns)]
    return [dataclasses.replace(job, asked_for=True) for job in chosen]
