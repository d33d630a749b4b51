"""What to start, as data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from coldwarm.evidence.accesses import Place
from coldwarm.evidence.model import Evidence
from coldwarm.launch.command_output import CommandOutput
from coldwarm.launch.container.engine import Container
from coldwarm.launch.server.options import Http, Repeats
from coldwarm.protocol.events import Event
from coldwarm.protocol.requests import Request
from coldwarm.redact import Secrets


@dataclass(frozen=True)
class Worker:
    python: str
    request: Request
    framework: str = ""


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]  # The placeholder {cache} is not filled in yet.
    ready_when: str | None = None
    ready_port: int | None = None
    http: Http | None = None
    output: CommandOutput = field(default_factory=CommandOutput)

    @property
    def serves(self) -> bool:
        return bool(self.ready_when or self.listens)

    @property
    def says_when_ready(self) -> bool:
        return bool(self.ready_when or self.ready_port or (self.http and self.http.health))

    @property
    def listens(self) -> bool:
        return bool(self.ready_port or self.http)


@dataclass(frozen=True)
class TrialPlan:
    """A start on a throwaway copy of the machine's files, with no network but its own loopback."""

    hidden: tuple[Place, ...]
    writable: tuple[str, ...]  # The program is known to write to these folders.


@dataclass(frozen=True, kw_only=True)
class Harness:
    """How a start is set up and watched, beyond its program and its environment."""

    hooked: bool = True  # Without the hook there are times and outputs, but no counters.
    prelude: str = ""  # Each Python process makes these calls of `coldwarm.hook.prelude`.
    through: tuple[str, ...] = ()  # This wrapper runs the program, and fills in {cache} itself.
    moved: Mapping[str, Path] = field(default_factory=dict)  # That wrapper moves these caches.
    read_only: tuple[str, ...] = ()  # The start cannot write to these files and folders.
    trace: Path | None = None  # An untimed start's accesses to files are written here.
    trial: TrialPlan | None = None
    bound_by_permissions: bool = False  # File permissions apply to the start, even as root.
    afterwards: Callable[[Container], None] | None = None  # This gets a container that has ended.
    # Once a server has answered, and before it is stopped, this is called with the supervisor's id.
    when_answered: Callable[[int], None] | None = None
    # This completes what was seen from outside, and the events, before they are joined.
    amend: Callable[[Evidence, list[Event]], tuple[Evidence, list[Event]]] | None = None
    # This numbers the starts that run at once on an empty sandbox. Starts that follow one another
    # have no slot and share their control files, so that their environments are equal.
    slot: int | None = None


@dataclass(frozen=True, kw_only=True)
class StartPlan:
    """All that a host needs to make one start."""

    label: str  # The start's logs are named after this.
    program: Worker | Command
    env: Mapping[str, str]  # This is the whole environment.
    timeout: float
    cwd: str | None = None  # The default is coldwarm's own working folder.
    harness: Harness = field(default_factory=Harness)
    is_cold: bool = False  # --prepare-cold runs before a cold start.
    secrets: Secrets = field(default_factory=Secrets)  # The session puts in the run's secrets.
    without_default_folder: tuple[str, ...] = ()  # The user gives these caches no folder.
    watch: tuple[str, ...] = ()  # Earlier starts built these files outside the sandbox.
    repeats: Repeats | None = None  # This says how each request is repeated for its latency.
    doing: Callable[[str], None] | None = None  # This is told what the start is doing.

    @property
    def runs_program(self) -> bool:
        """Return False for a worker that only answers a question, and needs no --prepare."""
        return isinstance(self.program, Command) or "target" in self.program.request
