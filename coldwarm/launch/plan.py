"""What to start, as data."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from coldwarm.launch.command_output import CommandOutput
from coldwarm.launch.environment import Changes
from coldwarm.launch.server.options import Http, Repeats
from coldwarm.protocol.requests import Request
from coldwarm.redact import Secrets


@dataclass(frozen=True)
class Worker:
    python: str
    request: Request
    framework: str = ""


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]  # {cache} is not filled in yet
    ready_when: str | None = None
    ready_port: int | None = None
    http: Http | None = None
    output: CommandOutput = field(default_factory=CommandOutput)

    @property
    def serves(self) -> bool:
        return bool(self.ready_when or self.listens)

    @property
    def listens(self) -> bool:
        return bool(self.ready_port or self.http)


@dataclass(frozen=True, kw_only=True)
class StartPlan:
    label: str  # names its logs
    program: Worker | Command
    env: Changes
    timeout: float
    secrets: Secrets = field(default_factory=Secrets)  # the session gives it the run's
    lent: tuple[str, ...] = ()  # caches to which the user's environment gives no folder
    watch: tuple[str, ...] = ()  # what earlier starts built outside the sandbox
    # One of several at once on an empty sandbox. Starts that follow one another share their
    # control files, so that their environments are equal.
    slot: int | None = None
    bound_by_permissions: bool = False  # even as root
    repeats: Repeats | None = None  # of each request, for its latency
    trace: Path | None = None  # for an untimed start: the file that gets its accesses
    prefix: tuple[str, ...] | None = None  # for a trial: its wrappers, in place of all others
    through: tuple[str, ...] = ()  # a wrapper that runs the program, and fills in {cache} itself
    hooked: bool = True  # without the hook there are times and outputs, but no counters
    doing: Callable[[str], None] | None = None  # hears what it is doing, as it runs
