"""What is measured: a scenario's implementation, or a command."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Interpreter:
    path: str
    has_bytecode: dict[str, bool]  # for each package of interest that it has
    bytecode: Path | None = None  # the folder from which coldwarm supplies what is missing


@dataclass(frozen=True)
class ScenarioFile:
    name: str
    path: Path
    source_hash: str
    shapes: tuple[str, ...]
    same_output: bool


@dataclass(kw_only=True, eq=False)
class Job:
    id: str
    env: dict[str, str] = field(default_factory=dict)
    eager: bool = False
    skipped: str | None = None  # why it cannot run here
    asked_for: bool = False  # by --only or --python


@dataclass(kw_only=True, eq=False)
class ScenarioJob(Job):
    scenario: ScenarioFile
    name: str
    framework: str
    interpreter: Interpreter
    params: str = ""  # only ever compared
    builder: int = 0
    opt_in: bool = False


@dataclass(kw_only=True, eq=False)
class CommandJob(Job):
    argv: list[str]
    ready_when: str | None = None
    ready_port: int | None = None
