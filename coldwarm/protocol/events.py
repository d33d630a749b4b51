"""What the processes of a start append to their event file, one JSON line each.

A measured process never imports this module, since dataclasses would cost it 10 ms. It writes
through `coldwarm.hook.log.events`, which mypy takes for this module.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from coldwarm.protocol.answers import CheckAnswer, ScenarioAnswer, SteadyAnswer
from coldwarm.protocol.parts import Part, Phase

Outcome = Literal["hit", "miss", "bypass", "off"]
Components = Mapping[str, tuple[str, str]]  # of a key, by name: a hash and a readable value
NoteKind = Literal[
    "graph",  # a tracer captured one
    "recompile",
    "recompile-limit",
    "graph-break",
    "compile-error",  # which was suppressed, so that the code runs eager
    "autotune",  # one candidate was benchmarked
    "saving",  # the framework set about storing the key in `name`
]
Milestone = Phase | Literal["unpacked", "artifact", "done"]


@dataclass(frozen=True, kw_only=True)
class Event:
    pid: int = 0
    tid: int = 0
    graph: int | None = None  # the `Graph` of this process that the thread was working on
    t: float = 0.0  # on the monotonic clock, which all processes share


@dataclass(frozen=True, kw_only=True)
class Process(Event):
    """A Python process began, or was forked."""

    ppid: int
    argv: tuple[str, ...]
    rank: str | None = None


@dataclass(frozen=True, kw_only=True)
class Child(Event):
    child: int
    argv: tuple[str, ...]
    cwd: str
    search_path: str | None = None
    helper: bool = False  # started by a compiler, not by the program


@dataclass(frozen=True, kw_only=True)
class Graph(Event):
    """Work began on one function. The events of that work carry this one's `graph`."""

    name: str


@dataclass(frozen=True, kw_only=True)
class Span(Event):
    part: Part
    began: float


@dataclass(frozen=True, kw_only=True)
class Watching(Event):
    """A probe is in place, so silence about these layers and notes means that nothing happened."""

    layers: tuple[str, ...]
    notes: tuple[NoteKind, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Blind(Event):
    """A probe failed, so evidence is missing."""

    what: str
    error: str = ""


@dataclass(frozen=True, kw_only=True)
class Unwatched(Event):
    """A compiler is at work that has no counter and no cache."""

    compiler: str
    cause: str | None = None


@dataclass(frozen=True, kw_only=True)
class Stacks(Event):
    """What the threads of a process were doing. Only an untimed start samples them."""


@dataclass(frozen=True, kw_only=True)
class Lookup(Event):
    layer: str
    outcome: Outcome
    name: str | None = None
    key: str | None = None
    reason: str | None = None  # in the framework's words
    cause: str | None = None  # an integration's; for a miss, should the entry not be stored
    candidate: bool = False  # a setting that a search for the fastest one came to try
    components: Components = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Stored(Event):
    key: str


@dataclass(frozen=True, kw_only=True)
class Load(Event):
    """A library was loaded. Whether it came from the cache shows in the files."""

    path: str


@dataclass(frozen=True, kw_only=True)
class Folder(Event):
    """Where a cache really is."""

    cache: str
    path: str | None


@dataclass(frozen=True, kw_only=True)
class FolderGiven(Event):
    """The program names a folder for a cache that has none by default."""

    cache: str


@dataclass(frozen=True, kw_only=True)
class Note(Event):
    kind: NoteKind
    name: str | None = None
    text: str = ""
    cause: str | None = None


@dataclass(frozen=True, kw_only=True)
class Mark(Event):
    """The worker has come to the end of this step."""

    name: Milestone


@dataclass(frozen=True, kw_only=True)
class FirstCall(Event):
    shape: str
    began: float
    ended: float


@dataclass(frozen=True, kw_only=True)
class Answers(Event):
    """What the worker found. It sends each as soon as it is known, and the parent joins them."""

    has_bytecode: Mapping[str, bool] | None = None  # for each package asked about that is there
    scenario: ScenarioAnswer | None = None
    device: str | None = None
    versions: Mapping[str, str] | None = None
    why_not_compiled: str | None = None
    compiled_in_builder: bool | None = None
    note: str | None = None
    peak_host_bytes: int | None = None
    peak_device_bytes: int | None = None
    checks: list[CheckAnswer] | None = None
    eager_error: str | None = None
    bytecode_cost_s: float | None = None
    steady: Mapping[str, SteadyAnswer] | None = None  # by shape
    saving_s: float | None = None
    why_not_saved: str | None = None
    exported_shapes: list[str] | None = None


FailureKind = Literal["skip", "no-device", "bad-scenario", "error"]


@dataclass(frozen=True, kw_only=True)
class Failure(Event):
    kind: FailureKind
    message: str
    located: bool = False  # the message names the user's file
    module: str | None = None  # the one that could not be imported


BY_NAME = {kind.__name__: kind for kind in Event.__subclasses__()}
