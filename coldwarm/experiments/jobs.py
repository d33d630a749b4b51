"""What is measured: a scenario's implementation, or a command."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from coldwarm import registry
from coldwarm.launch import environment
from coldwarm.launch.plan import Command
from coldwarm.launch.sandbox import Sandbox
from coldwarm.plugin import Values
from coldwarm.protocol import requests
from coldwarm.results.model import Result
from coldwarm.settings import Settings


def source_hash(source: bytes) -> str:
    text = source.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    return hashlib.sha256(text).hexdigest()[:16]


@dataclass
class Interpreter:
    path: str
    has_bytecode: Mapping[str, bool]  # for each package of interest that it has
    bytecode: Path | None = None  # the folder from which coldwarm supplies what is missing


@dataclass(frozen=True)
class ScenarioFile:
    path: Path
    source_hash: str
    shapes: tuple[str, ...]
    same_output: bool


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """One thing to measure. It gets one result, or one for each of its variants."""

    scenario: str  # "exec" for a command
    name: str
    variant: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    variant_env: Mapping[str, str] = field(default_factory=dict)  # outranks all else
    timeout: float | None = None  # in place of the settings'
    eager: bool = False
    skipped: str | None = None  # why it cannot run here
    asked_for: bool = False  # by --only or --python
    command: Command | None = None  # None for a scenario's implementation

    @property
    def argv(self) -> Sequence[str]:
        """The words that name the program and its inputs."""
        return self.command.argv if self.command else ()

    @property
    def output_files(self) -> list[str]:
        """The files of --check-file that lie outside the sandbox."""
        files = self.command.output.files if self.command else ()
        return [name for name in files if environment.PLACEHOLDER not in name]

    @property
    def plain_id(self) -> str:
        return f"{self.scenario}/{self.name}"

    @property
    def id(self) -> str:
        return f"{self.plain_id}@{self.variant}" if self.variant else self.plain_id

    @property
    def names(self) -> tuple[str, ...]:
        """Those by which --only knows it."""
        return (self.name,)

    def asked_env(self, settings: Settings) -> dict[str, str]:
        return {**settings.env, **self.env, **self.variant_env}

    def own_env(self, sandbox: Sandbox, inherited: Mapping[str, str]) -> Values:
        """What coldwarm sets, beyond moving the caches."""
        return {}

    def was_edited(self) -> bool:
        return False

    def changes(
        self, sandbox: Sandbox, settings: Settings, inherited: Mapping[str, str], last: Values
    ) -> environment.Changes:
        """Return the environment's changes. The user's outrank ours, and `last` outranks both."""
        asked = {k: environment.fill(v, sandbox) for k, v in self.asked_env(settings).items()}
        ours = {**environment.moves(sandbox, inherited), **self.own_env(sandbox, inherited), **last}
        return environment.changes(
            ours, {k: v for k, v in asked.items() if k not in last}, inherited
        )

    def blank_result(self) -> Result:
        return Result(
            id=self.id,
            scenario=self.scenario,
            name=self.name,
            variant=self.variant,
            status="skipped" if self.skipped else "ok",
            reason=self.skipped,
            eager=self.eager,
            asked_for=self.asked_for,
        )


AnyJob = TypeVar("AnyJob", bound=Job)


@dataclass(frozen=True, kw_only=True, eq=False)
class ScenarioJob(Job):
    """One implementation of a scenario, under one interpreter."""

    file: ScenarioFile
    implementation: str  # its name in the file; `name` tells several interpreters apart too
    framework: str
    interpreter: Interpreter
    params: str = ""  # only ever compared
    builder: int = 0
    opt_in: bool = False
    has_lone_twin: bool = False  # its framework has two builders: this one, and an eager one

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, self.implementation

    @property
    def argv(self) -> Sequence[str]:
        return self.interpreter.path, str(self.file.path)

    def asked_env(self, settings: Settings) -> dict[str, str]:
        """--env outranks an implementation's env=, where a command's --variant outranks --env."""
        return {**self.env, **settings.env, **self.variant_env}

    def own_env(self, sandbox: Sandbox, inherited: Mapping[str, str]) -> Values:
        values = environment.switched_on(sandbox.caches.values(), self.framework, inherited)
        if self.interpreter.bytecode:
            values["PYTHONPYCACHEPREFIX"] = str(self.interpreter.bytecode)
            values["PYTHONDONTWRITEBYTECODE"] = None
        return values

    def was_edited(self) -> bool:
        try:
            return source_hash(self.file.path.read_bytes()) != self.file.source_hash
        except OSError:
            return True

    def target(self, settings: Settings, inherited: Mapping[str, str]) -> requests.Target:
        folder = self.interpreter.bytecode
        prefix = {**inherited, **self.asked_env(settings)}.get("PYTHONPYCACHEPREFIX")
        return {
            "path": str(self.file.path),
            "name": self.implementation,
            "adapter": registry.adapter(self.framework),
            "device": settings.device,
            "bytecode": {"folder": str(folder), "users_prefix": prefix} if folder else None,
        }

    def blank_result(self) -> Result:
        result = super().blank_result()
        result.framework, result.source_hash = self.framework, self.file.source_hash
        return result


@dataclass(frozen=True, kw_only=True, eq=False)
class CommandJob(Job):
    """An unchanged command of the user's."""

    command: Command = field(default_factory=lambda: Command(()))
    source_hash: str

    def own_env(self, sandbox: Sandbox, inherited: Mapping[str, str]) -> Values:
        # The line would otherwise wait in a buffer.
        return {"PYTHONUNBUFFERED": "1"} if self.command.ready_when else {}

    def blank_result(self) -> Result:
        result = super().blank_result()
        result.command = list(self.command.argv)  # hidden with the rest of the run
        result.source_hash = self.source_hash
        return result
