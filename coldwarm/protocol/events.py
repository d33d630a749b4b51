"""What the processes of a start append to their event file, one JSON line each.

A measured process never imports this module, since dataclasses would cost it 10 ms. It writes
through `coldwarm.hook.log.events`, which mypy takes for this module.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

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
    "fell-back",  # the compiler left this function to run eager, for `cause`
    "autotune",  # one candidate was benchmarked
    "saving",  # the framework set about storing the key in `name`
    "not-saving",  # it decided not to, for `cause`
    "packaged",  # a stand-in built a package for `name`; `text` is the line of the compile call
    "not-packaged",  # it could not, and `text` says why
]
Milestone = Phase | Literal["unpacked", "artifact", "done"]
# What a thread can wait for. A span's `other` is the process or thread, where that is known.
Wait = Literal["child", "thread", "job", "pipe", "peer", "network", "lock", "sleep"]
SpanKind = (
    Literal[
        "work",  # of a compiler
        "import",
        "timer",  # a function that an integration names
        "gc",
        "spawn",  # this thread started the process `other`
        "start",  # this thread started the thread `other`
        "listen",  # this thread opened a port
        "end",  # this thread's work is over. For a main thread, the exit follows
    ]
    | Wait
)


@dataclass(frozen=True, kw_only=True)
class Event:
    pid: int = 0
    tid: int = 0
    graph: int | None = None  # the `Graph` of this process that the thread was working on
    t: float = 0.0  # on the monotonic clock, which all processes share


@dataclass(frozen=True, kw_only=True)
class ProcessStarted(Event):
    """A Python process began, or was forked."""

    ppid: int
    argv: tuple[str, ...]
    rank: str | None = None
    forked_by: int | None = None  # a thread of the parent
    python: str | None = None  # its version
    home: str | None = None  # HOME and XDG_CACHE_HOME, which a wrapper may have changed
    cache_home: str | None = None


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
    where: str = ""  # the user's line that called it


@dataclass(frozen=True, kw_only=True)
class GraphEnded(Event):
    """For the progress line."""


@dataclass(frozen=True, kw_only=True)
class Span(Event):
    """A stretch of one thread's time, which ends at `t`."""

    part: Part
    began: float
    kind: SpanKind = "work"
    name: str = ""
    where: str = ""  # the user's line, as in "serve.py:12"
    function: str = ""  # the user's function that holds that line
    importer: str = ""  # the line that asked for a module, if that is a library's
    origin: str = ""  # the file of a package that is not the standard library's
    users: bool = False  # the module, or the thread's function, is the user's own
    other: int | None = None
    other_cpu_s: float | None = None  # how long the thread that woke this one had run by then
    unfinished: bool = False  # it has only begun. A span with the same `began` ends it


@dataclass(frozen=True, kw_only=True)
class Watching(Event):
    """A probe is in place, so silence about these layers and notes means that nothing happened."""

    layers: tuple[str, ...]
    notes: tuple[NoteKind, ...] = ()


@dataclass(frozen=True, kw_only=True)
class MissingEvidence(Event):
    """A probe failed, so evidence is missing."""

    what: str
    error: str = ""


@dataclass(frozen=True, kw_only=True)
class Unwatched(Event):
    """A compiler is at work that has no counter and no cache."""

    compiler: str
    cause: str | None = None


class StackSample(NamedTuple):
    """Consecutive samples that found one thread in one place."""

    tid: int
    began: float
    ended: float
    function: str  # the user's innermost; "" at the top level of a file, or if there is none
    where: str
    callee: str  # the library's function that was called there


@dataclass(frozen=True, kw_only=True)
class Stacks(Event):
    """What the threads of a process were doing. Only an untimed start samples them."""

    samples: tuple[StackSample, ...] = ()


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
class LibraryLoaded(Event):
    """A library was loaded. Whether it came from the cache shows in the files."""

    path: str


@dataclass(frozen=True, kw_only=True)
class Folder(Event):
    """Where a cache really is."""

    cache: str
    path: str | None


@dataclass(frozen=True, kw_only=True)
class FolderGiven(Event):
    """The program names a folder for a cache, which the sandbox's variable may hide."""

    cache: str
    variable: str | None = None  # where it gave `path` as that variable's default
    path: str | None = None


@dataclass(frozen=True, kw_only=True)
class Fallbacks(Event):
    """A cache is in `path`. If it had no such folder, it would take the first it can write."""

    cache: str
    path: str
    folders: tuple[str, ...]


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
class FirstCallEnded(Event):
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
    bytecode_kept_s: float | None = None  # for what Python compiled and stored by itself
    steady: Mapping[str, SteadyAnswer] | None = None  # by shape
    saving_s: float | None = None
    why_not_saved: str | None = None
    exported_shapes: list[str] | None = None
    interpreter: str | None = None  # of the process of a command that built a package


FailureKind = Literal["skip", "no-device", "bad-scenario", "error"]


@dataclass(frozen=True, kw_only=True)
class Failure(Event):
    kind: FailureKind
    message: str
    located: bool = False  # the message names the user's file
    module: str | None = None  # the one that could not be imported


BY_NAME = {kind.__name__: kind for kind in Event.__subclasses__()}
