"""What a traced start did to files, and where a cache lies. Times are on the monotonic clock."""

import hashlib
import os
import re
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

# look:   stat or access
# read:   opened to read or to map
# update: opened to read and write, as a database is, even if nothing gets written
# write:  opened to write, truncated, or made as a link
# rename: the new name of a rename; its old name gets a `remove`
Action = Literal["look", "list", "read", "execute", "update", "write", "rename", "remove", "mkdir"]
# blank: no bytes, or a database without a row. code: an executable, library or kernel.
Content = Literal["folder", "blank", "text", "binary", "code", "database"]


class Access(Struct, frozen=True, array_like=True):
    """The first time that a process did this to a path."""

    t: float
    pid: int
    action: Action
    path: str  # absolute, with links resolved
    existed: bool


class Exec(Struct, frozen=True):
    pid: int
    program: str
    argv: tuple[str, ...]
    cwd: str
    began: float
    ended: float | None = None  # unknown if a signal ended it


class Connect(Struct, frozen=True, array_like=True):
    """An attempt to reach an IP address, also on loopback."""

    t: float
    pid: int


class FileState(Struct, frozen=True, array_like=True):
    """A path that the start touched, as the start left it."""

    content: Content
    size: int
    modified: float  # before the start's own times, for an old file
    changed: bool  # the start made it, or wrote to it


class Trace(Struct, frozen=True):
    accesses: tuple[Access, ...] = ()
    execs: tuple[Exec, ...] = ()
    connects: tuple[Connect, ...] = ()
    files: dict[str, FileState] = {}
    parents: dict[int, int] = {}
    blind: str | None = None  # why some of the start's calls are missing


class Place(Struct, frozen=True, order=True):
    """A cache: all of `folder`, or only these entries of it and others of their families."""

    folder: str
    entries: tuple[str, ...] = ()

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(os.path.join(self.folder, name) for name in self.entries) or (self.folder,)

    @property
    def name(self) -> str:
        """Its folder in a sandbox."""
        label = re.sub(r"[^A-Za-z0-9_.-]", "_", os.path.basename(self.paths[0])).strip(".")
        return f"outside-{label[:40]}-{hashlib.sha256(os.fsencode(self.folder)).hexdigest()[:6]}"


def merged(places: Iterable[Place]) -> list[Place]:
    """One place for each folder, and none that another already holds."""
    given = set(places)
    entries: dict[str, set[str]] = {}
    for place in given:
        held = (path for other in given - {place} for path in other.paths)
        if not any(within(place.folder, path) for path in held):
            entries.setdefault(place.folder, set()).update(place.entries)
    return sorted(Place(folder, tuple(sorted(names))) for folder, names in entries.items())


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
