"""All that is known of one start. Times are on the monotonic clock."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from coldwarm.evidence import observed
from coldwarm.plugin import Role
from coldwarm.protocol import events
from coldwarm.protocol.resolution import FILE_CLOCK_LAG_S
from coldwarm.results.model import Status


@dataclass(frozen=True, kw_only=True)
class File:
    path: str  # within the sandbox
    cache: str
    layer: str
    role: Role = "program"
    key: str | None = None  # where its name holds one
    size: int = 0
    t: float = 0.0  # when it was written, or first read

    @property
    def folder(self) -> str:
        """The sandbox's folder that holds it: another cache's, if the program has moved its own."""
        return self.path.partition("/")[0]


@dataclass(frozen=True, kw_only=True)
class Build:
    """One run of a compiler."""

    layer: str
    role: Role = "program"
    program: str
    source: str
    output: str | None = None
    outside: bool = False  # its output is not in the sandbox
    pid: int = 0
    began: float = 0.0
    ended: float = 0.0


@dataclass(frozen=True)
class Unwritable:
    """A cache that could not have been written without coldwarm's variable."""

    cache: str
    folders: tuple[str, ...]  # all that it would have tried
    variable: str
    flag: str | None = None  # where one flag in that variable moves it


class Window(NamedTuple):
    began: float
    ended: float


WHOLE = (Window(-math.inf, math.inf),)


def within(windows: Sequence[Window], t: float, lag: float = 0.0) -> bool:
    return _window_at(windows, t, lag) is not None


def _window_at(windows: Sequence[Window], t: float, lag: float = 0.0) -> int | None:
    """The windows follow one another. `lag` is how much too early `t` may have been stamped."""
    index = bisect_left(windows, t, key=lambda window: window.ended)
    return index if index < len(windows) and windows[index].began - lag <= t else None


@dataclass(frozen=True, kw_only=True)
class Evidence:
    framework: str | None = None  # None for a command
    spawned: float = 0.0
    ready: float | None = None
    exited: float | None = None
    status: Status = "ok"
    error: str | None = None
    failure: events.Failure | None = None
    exit_code: int | None = None
    forced: bool = False  # a server that had to be killed
    peak_bytes: int | None = None
    peak_tree_bytes: int | None = None
    peak_gpu_bytes: int | None = None
    disk_read_bytes: int = 0
    tree: tuple[observed.SeenProcess, ...] = ()  # of any language
    load: observed.Load = field(default_factory=observed.Load)
    served: observed.Served | None = None
    ending: observed.Ending = field(default_factory=observed.Ending)
    digests: Mapping[str, str | None] = field(default_factory=dict)  # of a command's outputs
    compilers_off: tuple[str, ...] = ()  # variables in force that turn a compiler off

    answers: events.Answers = field(default_factory=events.Answers)
    marks: Mapping[events.Milestone, float] = field(default_factory=dict)
    calls: tuple[events.FirstCallEnded, ...] = ()
    processes: tuple[events.ProcessStarted, ...] = ()
    helpers: frozenset[int] = frozenset()  # processes that a compiler started
    graphs: tuple[events.Graph, ...] = ()
    spans: tuple[events.Span, ...] = ()
    watchers: tuple[events.Watching, ...] = ()
    blind: tuple[events.MissingEvidence, ...] = ()
    unwatched: tuple[events.Unwatched, ...] = ()
    stacks: tuple[events.Stacks, ...] = ()
    lookups: tuple[events.Lookup, ...] = ()
    notes: tuple[events.Note, ...] = ()
    stored_keys: frozenset[str] = frozenset()
    inherited_keys: frozenset[str] = frozenset()  # those that earlier starts stored for this one
    missed_earlier: frozenset[str] = frozenset()  # in a shape's slice: the whole start's misses

    folders: Mapping[str, frozenset[str]] = field(default_factory=dict)  # as the probes saw them
    outside: Mapping[str, str] = field(default_factory=dict)  # caches that are not in the sandbox
    lent: tuple[str, ...] = ()  # caches that would have had no folder without coldwarm
    unwritable: tuple[Unwritable, ...] = ()
    builds: tuple[Build, ...] = ()
    # When what this start or an earlier one built outside had last changed, at this one's end.
    output_stamps: Mapping[str, int] = field(default_factory=dict)
    written: tuple[File, ...] = ()
    loaded: tuple[File, ...] = ()  # of those that were there before
    read: tuple[File, ...] | None = None  # likewise; None where the file system cannot tell

    @property
    def is_command(self) -> bool:
        return self.framework is None

    @property
    def lifetime_s(self) -> float:
        return (self.exited or self.spawned) - self.spawned

    @cached_property
    def windows(self) -> tuple[Window, ...]:
        """What the verdict covers: the compile call and each first call, or all of a command."""
        return WHOLE if self.is_command else tuple(self.shape_windows.values())

    @cached_property
    def shape_windows(self) -> dict[str, Window]:
        if self.served:  # each request is a shape
            return {each.name: Window(each.began, each.ended) for each in self.served.responses}
        # To the event's own time: counters are read just after the clock has stopped.
        return {call.shape: Window(call.began, call.t) for call in self.calls}

    @cached_property
    def of_shape(self) -> dict[str, "Evidence"]:
        """For each shape, only what happened in its first call."""
        windows = list(self.shape_windows.values())
        slices: list[dict[str, list[Any]]] = [defaultdict(list) for _ in windows]
        for name in ("lookups", "notes", "builds", "written", "loaded", "read"):
            for item in getattr(self, name) or ():
                lag = FILE_CLOCK_LAG_S if isinstance(item, File) else 0.0
                index = _window_at(windows, item.began if isinstance(item, Build) else item.t, lag)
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
        """Those that this start compiled."""
        own = frozenset(each.key for each in self.lookups if each.outcome != "hit" and each.key)
        return self.missed_earlier or own

    @cached_property
    def watched(self) -> frozenset[str]:
        """The layers whose probes were in place."""
        return frozenset(layer for each in self.watchers for layer in each.layers)

    @cached_property
    def keys_on_disk(self) -> frozenset[str]:
        """Those that this start stored."""
        new = {f.key for f in self.written if f.key and f.key not in self.stored_keys}
        return self.stored_keys | new if new else self.stored_keys

    def stored(self, lookup: events.Lookup) -> bool:
        """Whether the entry that this lookup missed is on disk now."""
        if lookup.key is None:
            return any(f.layer == lookup.layer and f.role != "inert" for f in self.written)
        return lookup.key in self.keys_on_disk

    def covered_lookups(self) -> list[events.Lookup]:
        return [lookup for lookup in self.lookups if within(self.windows, lookup.t)]

    def covered_notes(self, kind: events.NoteKind) -> list[events.Note]:
        return [note for note in self.notes if note.kind == kind and within(self.windows, note.t)]

    def covered_builds(self) -> list[Build]:
        return [build for build in self.builds if within(self.windows, build.began)]

    def covered_writes(self) -> list[File]:
        """Files written for the covered work, which includes those written on the way out.

        Unpacking a shipped bundle writes files too, which is no compiling.
        """
        leaving = Window(self.marks.get("done", math.inf), math.inf)
        spans = WHOLE if self.is_command else [*self.windows, leaving]
        unpacked = self.marks.get("unpacked", -math.inf)
        return [f for f in self.written if f.t > unpacked and within(spans, f.t, FILE_CLOCK_LAG_S)]
