"""What the processes of a start write to their event file (see `coldwarm.worker.probes`)."""

from typing import Any, Literal

from msgspec import Struct

Outcome = Literal["hit", "miss", "bypass", "off"]


class Event(Struct, kw_only=True, tag_field="event", tag=str.lower):
    pid: int = 0
    t: float = 0.0  # on the monotonic clock


class Process(Event):
    ppid: int
    argv: list[str]
    rank: str | None = None


class Child(Event):
    child: int
    argv: list[str]
    cwd: str
    search_path: str | None = None
    helper: bool = False  # started by a compiler, not by the program


class Span(Event):
    part: str
    began: float


class Lookup(Event):
    layer: str
    outcome: Outcome
    name: str | None = None
    key: str | None = None
    reason: str | None = None
    unstored: str | None = None  # the cause, should this entry turn out not to be stored
    candidate: bool = False  # a setting that a search for the fastest one came to try
    components: dict[str, tuple[str, str]] = {}  # of the key: a hash and a readable value


class Stored(Event):
    key: str


class Load(Event):
    """A library was loaded. Whether it came from the cache shows in the files."""

    path: str


class Folder(Event):
    cache: str
    path: str | None


class Note(Event):
    kind: str
    name: str | None = None
    text: str = ""


class Mark(Event):
    """The end of a phase."""

    name: str


class Call(Event):
    shape: str
    began: float
    ended: float


class Answer(Event):
    values: dict[str, Any]


class Failure(Event):
    kind: Literal["skip", "no-device", "bad-scenario", "error"]
    message: str
    module: str | None = None  # the one that could not be imported


AnyEvent = (
    Process | Child | Span | Lookup | Stored | Load | Folder | Note | Mark | Call | Answer | Failure
)
