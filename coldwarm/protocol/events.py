"""What the processes of a start append to their event file, one JSON line each.

A measured process never imports this module, since dataclasses would cost it 10 ms. It writes
through `coldwarm.hook.log.events`, which mypy takes for this module.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, dataclass_transform

from coldwarm.protocol.answers import CheckAnswer, ScenarioAnswer, SteadyAnswer
from coldwarm.protocol.parts import Part, Phase

Outcome = Literal["hit", "miss", "bypass", "off"]
Components = Mapping[str, tuple[str, str]]  # Each part of a key has a hash and a readable value.
# Each trait has a value for each argument, or None where a graph did not have that argument. The
# traits are "shape[0]" and so on, "ndim", "type", "static" for a value that is compiled in,
# "object" and "function" for identities, and any other noun that a framework needs.
Inputs = Mapping[str, Mapping[str, str | int | None]]
NoteKind = Literal[
    "graph",  # A tracer captured a graph.
    "unknown-graph",  # The probe could not tell whose graph this is, so none can be counted.
    "recompile",
    "recompile-limit",
    "graph-break",
    "compile-error",  # The compiler failed, and the code may have gone on uncompiled.
    "fell-back",  # The compiler left this function to run eager, for `cause`.
    "autotune",  # An autotuner timed one candidate.
    "saving",  # The framework began to store the key in `name`.
    "not-saving",  # The framework decided not to store that key, for `cause`.
    "temp-variable",  # The variable `name` got the path `text`, in the temp folder.
    "packaged",  # A stand-in built a package for `name`. `text` is the compile call's line.
    "changed",  # A stand-in has made a change of code.
    "not-packaged",  # A stand-in could build no package, and `text` says why.
]
# Python compiled a module whose bytecode is in this state, in this folder or archive of sys.path.
Uncompiled = tuple[Literal["missing", "optimized", "stale", "present", "zipped"], str]
Milestone = Phase | Literal["unpacked", "artifact", "done"]
# A thread can wait for these. A span's `other` is the process or thread, if it is known.
Wait = Literal["child", "thread", "job", "pipe", "peer", "network", "lock", "sleep"]
SpanKind = (
    Literal[
        "work",  # A compiler was at work.
        "import",
        "timer",  # A function ran that an integration's `Timer` names.
        "gc",
        "spawn",  # This thread started the process `other`.
        "start",  # This thread started the thread `other`.
        "listen",  # This thread opened a port.
        "end",  # This thread's work is over. For a main thread, the exit follows.
    ]
    | Wait
)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class _Frozen:
    """Each subclass is a frozen dataclass whose fields are keywords."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


class Event(_Frozen):
    pid: int = 0
    tid: int = 0
    graph: int | None = None  # This numbers the `Graph` that the thread was working on.
    t: float = 0.0  # Times are on the monotonic clock, which all processes share.


class ProcessStarted(Event):
    """A Python process began, or was forked."""

    ppid: int
    argv: tuple[str, ...]
    rank: str | None = None
    forked_by: int | None = None  # This is the thread of the parent process that forked.
    python: str | None = None  # This is the interpreter's version.
    home: str | None = None  # A wrapper may have changed HOME and XDG_CACHE_HOME.
    cache_home: str | None = None


class Child(Event):
    child: int
    argv: tuple[str, ...]
    cwd: str
    search_path: str | None = None
    helper: bool = False  # If true, a compiler started the child, and not the program.


class Graph(Event):
    """Work began on one function. The events of that work carry this one's `graph`."""

    name: str
    where: str = ""  # This is the user's line that called the function.
    is_builtin: bool = False  # It is one of the framework's own small operations.


class Signature(Event):
    """What a graph was made for. `coldwarm.hook.signature` describes the fields.

    `before` and `now` hold only the inputs in which it differs from an earlier graph.
    """

    tracer: str
    name: str
    defined: str
    users: bool = False
    program: str = ""
    declared: bool = False
    before: Inputs = field(default_factory=dict)
    now: Inputs = field(default_factory=dict)
    dynamic: tuple[tuple[str, str], ...] = ()  # It takes any size for these traits and arguments.


class Blocks(Event):
    """A graph holds equal blocks. `coldwarm.hook.blocks` describes the fields."""

    kind: str
    stacks: tuple[str, ...]
    count: int
    repeated: float


class GraphEnded(Event):
    """Work on a function has ended. Only the progress line needs this."""


class Span(Event):
    """A stretch of one thread's time, which ends at `t`."""

    part: Part
    began: float
    kind: SpanKind = "work"
    name: str = ""
    where: str = ""  # This is the user's line, as in "serve.py:12".
    function: str = ""  # This function of the user's holds that line.
    importer: str = ""  # This line of a library asked for the module.
    origin: str = ""  # This is the file of a package outside the standard library.
    address: str = ""  # A wait for the network was for this host and port.
    starter: str = ""  # This "module.function" forked `other`, or is its multiprocessing target.
    users: bool = False  # If true, the module or the thread's function is the user's own.
    uncompiled: Uncompiled | None = None  # Only the part "bytecode" has this.
    other: int | None = None
    other_cpu_s: float | None = None  # The thread that woke this one had run for this long.
    unfinished: bool = False  # The span has only begun. A later one with the same `began` ends it.


class Accepting(Event):
    """The process has begun to take a server's connections."""


class Accepted(Event):
    """The process took a connection."""

    client_port: int


class Watching(Event):
    """A probe is in place, so silence about these layers and notes means that nothing happened."""

    layers: tuple[str, ...]
    notes: tuple[NoteKind, ...] = ()


class MissingEvidence(Event):
    """A probe failed, so evidence is missing."""

    what: str
    error: str = ""


class Unwatched(Event):
    """A compiler is at work that has no counter and no cache."""

    compiler: str
    cause: str | None = None


class StackSample(NamedTuple):
    """Consecutive samples that found one thread in one place."""

    tid: int
    began: float
    ended: float
    function: str  # This is the user's innermost function, or "" if there is none.
    where: str
    callee: str  # This function of a library was called there.


class Stacks(Event):
    """What the threads of a process were doing. Only an untimed start samples them."""

    samples: tuple[StackSample, ...] = ()


class Lookup(Event):
    """One lookup in a cache. `coldwarm.hook.lookup` describes the fields."""

    layer: str
    outcome: Outcome
    name: str | None = None
    key: str | None = None
    reason: str | None = None
    cause: str | None = None
    candidate: bool = False
    components: Components = field(default_factory=dict)


class Stored(Event):
    key: str


class LibraryLoaded(Event):
    """A library was loaded. Whether it came from the cache shows in the files."""

    path: str


class Folder(Event):
    """Where a cache really is."""

    cache: str
    path: str | None


class FolderGiven(Event):
    """The program names a folder for a cache, which the sandbox's variable may hide."""

    cache: str
    variable: str | None = None  # The program gave `path` as the default of this variable.
    path: str | None = None


class Fallbacks(Event):
    """A cache is in `path`. Without that, it would take the first writable one of `folders`."""

    cache: str
    path: str
    folders: tuple[str, ...]


class Note(Event):
    kind: NoteKind
    name: str | None = None
    text: str = ""
    cause: str | None = None
    where: str = ""  # This is the line that it concerns.


class Mark(Event):
    """The worker has come to the end of this step."""

    name: Milestone


class FirstCallEnded(Event):
    shape: str
    began: float
    ended: float


class Answers(Event):
    """What the worker found. It sends each as soon as it is known, and the parent joins them."""

    has_bytecode: Mapping[str, bool] | None = None  # This lists only the packages that exist.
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
    bytecode_costs: list[tuple[Uncompiled, float]] | None = None  # coldwarm spared it these.
    bytecode_kept_s: float | None = None  # Python itself stored what it compiled in this time.
    steady: Mapping[str, SteadyAnswer] | None = None  # The keys are the names of the shapes.
    saving_s: float | None = None
    why_not_saved: str | None = None
    exported_shapes: list[str] | None = None
    interpreter: str | None = None  # This Python of a command built a package.


FailureKind = Literal["skip", "no-device", "bad-scenario", "error"]


class Failure(Event):
    kind: FailureKind
    message: str
    located: bool = False  # If true, the message names the user's file.
    module: str | None = None  # This module could not be imported.


BY_NAME = {kind.__name__: kind for kind in Event.__subclasses__()}
