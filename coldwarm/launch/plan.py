"""What to start, as data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from coldwarm.evidence.accesses import Place
from coldwarm.launch.command_output import CommandOutput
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


@dataclass(frozen=True)
class TrialPlan:
    """A start on a throwaway copy of the machine's files, with no network but its own loopback."""

    hidden: tuple[Place, ...]
    writable: tuple[str, ...]  # folders that the program is known to write to


@dataclass(frozen=True, kw_only=True)
class Harness:
    """How a start is set up and watched, beyond its program and its environment."""

    hooked: bool = True  # without the hook there are times and outputs, but no counters
    prelude: str = ""  # calls of `coldwarm.hook.prelude`, for each Python process to make
    through: tuple[str, ...] = ()  # a wrapper that runs the program, and fills in {cache} itself
    moved: Mapping[str, Path] = field(default_factory=dict)  # caches that this wrapper moves
    trace: Path | None = None  # the file that gets an untimed start's accesses to files
    trial: TrialPlan | None = None
    bound_by_permissions: bool = False  # even as root
    # One of several at once on an empty sandbox. Starts that follow one another share their
    # control files, so that their environments are equal.
    slot: int | None = None


@dataclass(frozen=True, kw_only=True)
class StartPlan:
    """All that a host needs to make one start."""

    label: str  # names its logs
    program: Worker | Command
    env: Mapping[str, str]  # the whole environment
    timeout: float
    harness: Harness = field(default_factory=Harness)
    is_cold: bool = False  # so --prepare-cold runs before it
    secrets: Secrets = field(default_factory=Secrets)  # the session gives it the run's
    without_default_folder: tuple[
        str, ...
    ] = ()  # caches to which the user's environment gives no folder
    watch: tuple[str, ...] = ()  # what earlier starts built outside the sandbox
    repeats: Repeats | None = None  # of each request, for its latency
    doing: Callable[[str], None] | None = None  # hears what it is doing, as it runs

    @property
    def runs_program(self) -> bool:
        """False for a worker that only answers a question, before which --prepare does not run."""
        return isinstance(self.program, Command) or "target" in self.program.request
