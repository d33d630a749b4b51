"""All that is known of one start. Times are on the monotonic clock."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from coldwarm.evidence import observed
from coldwarm.protocol import events
from coldwarm.protocol.resolution import FILE_CLOCK_LAG_S
from coldwarm.protocol.roles import Role
from coldwarm.results.model import Status


@dataclass(frozen=True, kw_only=True)
class File:
    path: str  # The path is relative to the sandbox.
    cache: str
    layer: str
    role: Role = "program"
    key: str | None = None  # Some files have the entry's key in their name.
    size: int = 0
    t: float = 0.0  # The file was written, or first read, at this time.

    @property
    def folder(self) -> str:
        """Return its top folder in the sandbox. That is another cache's if the program moved it."""
        return self.path.partition("/")[0]


@dataclass(frozen=True, kw_only=True)
class CompilerRun:
    """One run of a compiler."""

    layer: str
    role: Role = "program"
    program: str
    source: str
    output: str | None = None
    outside: bool = False  # Its output lies outside the sandbox.
    pid: int = 0
    began: float = 0.0
    ended: float = 0.0


@dataclass(frozen=True)
class Unwritable:
    """A cache that could not have been written without coldwarm's variable."""

    cache: str
    folders: tuple[str, ...]  # The cache would have tried these folders.
    variable: str
    flag: str | None = None  # This flag within the variable moves the cache, if a flag does.


class Window(NamedTuple):
    began: float
    ended: float


WHOLE = (Window(-math.inf, math.inf),)


def in_windows(windows: Sequence[Window], t: float, lag: float = 0.0) -> bool:
    return _window_at(windows, t, lag) is not None


def _window_at(windows: Sequence[Window], t: float, lag: float = 0.0) -> int | None:
    """Return the index of the window that holds `t`, which may have been stamped `lag` early."""
    index = bisect_left(windows, t, key=lambda window: window.ended)
    return index if index < len(windows) and windows[index].began - lag <= t else None


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """All that was seen of one start: from outside it, in its events, and in its files."""

    framework: str | None = None  # A command has no framework.
    hooked: bool = False  # Its Python processes were meant to have the hook.
    spawned: float = 0.0
    entered: float | None = None  # In a container, the first process began at this time.
    ready: float | None = None
    exited: float | None = None
    status: Status = "ok"
    error: str | None = None
    failure: events.Failure | None = None
    exit_code: int | None = None
    forced: bool = False  # The server did not stop when asked, and had to be killed.
    peak_bytes: int | None = None
    peak_tree_bytes: int | None = None
    peak_gpu_bytes: int | None = None
    disk_read_bytes: int = 0
    tree: tuple[observed.SeenProcess, ...] = ()  # The supervisor saw these processes.
    load: observed.HostLoad = field(default_factory=observed.HostLoad)
    served: observed.ServerEvents | None = None
    ending: observed.Ending = field(default_factory=observed.Ending)
    digests: Mapping[str, str | None] = field(default_factory=dict)  # These hash the outputs.
    metadata_root: str = "/"  # What a container says of its packages is copied to this folder.
    cache_switches: tuple[str, ...] = ()  # These variables were set, and can turn a cache off.
    compilers_off: tuple[str, ...] = ()  # These variables were set, and turn a compiler off.

    answers: events.Answers = field(default_factory=events.Answers)
    marks: Mapping[events.Milestone, float] = field(default_factory=dict)
    calls: tuple[events.FirstCallEnded, ...] = ()
    processes: tuple[events.ProcessStarted, ...] = ()
    helpers: frozenset[int] = frozenset()  # A compiler started these processes.
    graphs: tuple[events.Graph, ...] = ()
    signatures: tuple[events.Signature, ...] = ()
    spans: tuple[events.Span, ...] = ()
    accepting: tuple[events.Accepting, ...] = ()
    accepted: tuple[events.Accepted, ...] = ()
    blocks: tuple[events.Blocks, ...] = ()
    watchers: tuple[events.Watching, ...] = ()
    blind: tuple[events.MissingEvidence, ...] = ()
    unwatched: tuple[events.Unwatched, ...] = ()
    stacks: tuple[events.Stacks, ...] = ()
    lookups: tuple[events.Lookup, ...] = ()
    notes: tuple[events.Note, ...] = ()
    stored_keys: frozenset[str] = frozenset()
    inherited_keys: frozenset[str] = frozenset()  # Earlier starts stored these in the sandbox.
    missed_earlier: frozenset[str] = frozenset()  # In `of_shape`, the whole start missed these.

    folders: Mapping[str, frozenset[str]] = field(default_factory=dict)  # Probes saw these folders.
    outside: Mapping[str, str] = field(default_factory=dict)  # These caches escaped the sandbox.
    without_default_folder: tuple[str, ...] = ()  # Only coldwarm gave these caches a folder.
    unwritable: tuple[Unwritable, ...] = ()
    builds: tuple[CompilerRun, ...] = ()
    # These are the change times, at this start's end, of all that was built outside the sandbox.
    output_stamps: Mapping[str, int] = field(default_factory=dict)
    written: tuple[File, ...] = ()
    loaded: tuple[File, ...] = ()  # The start loaded these existing files as libraries.
    read: tuple[File, ...] | None = None  # This is None if the file system records no reads.

    @property
    def is_command(self) -> bool:
        return self.framework is None

    def described_at(self, path: Path) -> Path:
        """Return where coldwarm finds the metadata of the packages at one of the start's paths."""
        return Path(self.metadata_root, path.absolute().relative_to("/"))

    @property
    def lifetime_s(self) -> float:
        return (self.exited or self.spawned) - self.spawned

    @cached_property
    def windows(self) -> tuple[Window, ...]:
        """Return the times that the verdict covers: each first call, or all of a command."""
        return WHOLE if self.is_command else tuple(self.shape_windows.values())

    @cached_property
    def shape_windows(self) -> dict[str, Window]:
        if self.served:  # Each request of a server is a shape.
            return {each.name: Window(each.began, each.ended) for each in self.served.responses}
        # A window ends at the event's time, since counters are read just after the clock stops.
        return {call.shape: Window(call.began, call.t) for call in self.calls}

    @cached_property
    def of_shape(self) -> dict[str, "Evidence"]:
        """Return, for each shape, the evidence of its first call alone."""
        windows = list(self.shape_windows.values())
        slices: list[dict[str, list[Any]]] = [defaultdict(list) for _ in windows]
        for name in ("lookups", "notes", "builds", "written", "loaded", "read"):
            for item in getattr(self, name) or ():
                lag = FILE_CLOCK_LAG_S if isinstance(item, File) else 0.0
                index = _window_at(
                    windows, item.began if isinstance(item, CompilerRun) else item.t, lag
                )
                if index is not None:
                    slices[index][name].append(item)
        whole = Evidence(
            marks=self.marks,
            watchers=self.watchers,
            stored_keys=self.keys_on_disk,
            inherited_keys=self.inherited_keys,
            missed_earlier=self.missed_keys,
        )
        fields: Any = ({name: tuple(items) for name, items in each.items()} for each in slices)
        return {k: replace(whole, **own) for k, own in zip(self.shape_windows, fields, strict=True)}

    @cached_property
    def missed_keys(self) -> frozenset[str]:
        """Return the keys that this start looked up and then had to compile."""
        own = frozenset(each.key for each in self.lookups if each.outcome != "hit" and each.key)
        return self.missed_earlier or own

    @cached_property
    def watched(self) -> frozenset[str]:
        """Return the layers whose probes were in place."""
        return frozenset(layer for each in self.watchers for layer in each.layers)

    @cached_property
    def keys_on_disk(self) -> frozenset[str]:
        """Return the keys that this start stored."""
        new = {f.key for f in self.written if f.key and f.key not in self.stored_keys}
        return self.stored_keys | new if new else self.stored_keys

    def stored(self, lookup: events.Lookup) -> bool:
        """Return whether the entry that this lookup missed is on disk now."""
        if lookup.key is None:
            return any(f.layer == lookup.layer and f.role != "inert" for f in self.written)
        return lookup.key in self.keys_on_disk

    def covered_lookups(self) -> list[events.Lookup]:
        return [lookup for lookup in self.lookups if in_windows(self.windows, lookup.t)]

    def covered_notes(self, kind: events.NoteKind) -> list[events.Note]:
        return [
            note for note in self.notes if note.kind == kind and in_windows(self.windows, note.t)
        ]

    def covered_builds(self) -> list[CompilerRun]:
        return [build for build in self.builds if in_windows(self.windows, build.began)]

    def covered_writes(self) -> list[File]:
        """Return the files that were written for the covered work, or while the process exited.

        Files that come from unpacking a shipped bundle are left out, since nothing compiled them.
        """
        leaving = Window(self.marks.get("done", math.inf), math.inf)
        spans = WHOLE if self.is_command else [*self.windows, leaving]
        unpacked = self.marks.get("unpacked", -math.inf)
        return [
            f for f in self.written if f.t > unpacked and in_windows(spans, f.t, FILE_CLOCK_LAG_S)
        ]
