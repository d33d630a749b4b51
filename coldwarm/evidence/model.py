"""All that is known of one start. Times are on the monotonic clock."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from coldwarm.protocol import events
from coldwarm.protocol.resolution import FILE_CLOCK_LAG_S
from coldwarm.results.model import Status

# program:   the program's own graphs and kernels
# toolchain: probes, headers and helpers; reusing them earns nothing, rebuilding them counts
# driver:    kernels of libraries; as toolchain, unless the program has nothing else
# scratch:   the temp folder; a cache only where a compiler has written to it
# inert:     locks, logs and sources, which count for size alone
Role = Literal["program", "toolchain", "driver", "scratch", "inert"]


class File(NamedTuple):
    path: str  # within the sandbox
    cache: str
    layer: str
    role: Role
    counted: bool
    size: int
    t: float  # when it was written, or first read


class Build(NamedTuple):
    layer: str
    role: Role
    program: str
    source: str
    output: str | None
    outside: bool  # its output is not in the sandbox
    began: float
    ended: float
    output_stamp: int | None = None  # when the output had last changed, at the start's end


class Window(NamedTuple):
    began: float
    ended: float


WHOLE = (Window(-math.inf, math.inf),)


def within(windows: Iterable[Window], t: float, lag: float = 0.0) -> bool:
    return any(window.began - lag <= t <= window.ended for window in windows)


@dataclass
class Evidence:
    is_command: bool
    spawned: float = 0.0
    ready: float | None = None
    exited: float | None = None
    status: Status = "ok"
    error: str | None = None
    failure: events.Failure | None = None
    exit_code: int | None = None
    forced: bool = False  # a server that had to be killed
    peak_bytes: int | None = None
    disk_read_bytes: int = 0
    stdout_hash: str | None = None
    compilers_off: tuple[str, ...] = ()  # variables in force that turn a compiler off

    answers: dict[str, Any] = field(default_factory=dict)
    marks: dict[str, float] = field(default_factory=dict)
    calls: list[events.Call] = field(default_factory=list)
    spans: list[events.Span] = field(default_factory=list)  # without those of helper processes
    lookups: list[events.Lookup] = field(default_factory=list)
    notes: list[events.Note] = field(default_factory=list)
    processes: list[events.Process] = field(default_factory=list)
    stored_keys: set[str] = field(default_factory=set)

    folders: dict[str, set[str]] = field(default_factory=dict)  # by cache, as the probes saw them
    outside: dict[str, str] = field(default_factory=dict)  # caches that are not in the sandbox
    builds: list[Build] = field(default_factory=list)
    written: list[File] = field(default_factory=list)
    loaded: list[File] = field(default_factory=list)  # of those that were there before
    read: list[File] | None = None  # likewise; None where the file system cannot tell

    @cached_property
    def windows(self) -> tuple[Window, ...]:
        """What the verdict covers: the compile call and each first call, or all of a command."""
        return WHOLE if self.is_command else tuple(self.shape_windows.values())

    @cached_property
    def shape_windows(self) -> dict[str, Window]:
        # To the event's own time: counters are read just after the clock has stopped.
        return {call.shape: Window(call.began, call.t) for call in self.calls}

    @cached_property
    def watched(self) -> set[str]:
        """The caches whose probes were in place."""
        return {note.name for note in self.notes if note.kind == "watching" and note.name}

    @cached_property
    def _names_on_disk(self) -> set[str]:
        parts = {part for file in self.written for part in file.path.split("/")}
        return parts | {part.removesuffix("-cache").partition(".")[0] for part in parts}

    def stored(self, lookup: events.Lookup) -> bool:
        """Whether the entry that this lookup missed is on disk now."""
        if lookup.key is None:
            return any(f.layer == lookup.layer and f.role != "inert" for f in self.written)
        return lookup.key in self.stored_keys or lookup.key in self._names_on_disk

    def covered_lookups(self) -> list[events.Lookup]:
        return [lookup for lookup in self.lookups if within(self.windows, lookup.t)]

    def covered_notes(self, kind: str) -> list[events.Note]:
        return [note for note in self.notes if note.kind == kind and within(self.windows, note.t)]

    def covered_builds(self) -> list[Build]:
        return [build for build in self.builds if within(self.windows, build.began)]

    def covered_writes(self) -> list[File]:
        """Files written for the covered work, which includes those written on the way out."""
        leaving = [Window(self.marks.get("done", math.inf), math.inf)]
        windows = [*self.windows, *leaving]
        return [file for file in self.written if within(windows, file.t, FILE_CLOCK_LAG_S)]
