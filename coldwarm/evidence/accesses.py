"""What a traced start did to files, and where a cache lies. Times are on the monotonic clock."""

import hashlib
import os
import re
from typing import Literal

from msgspec import Struct

# look:   stat or access
# read:   opened to read or to map
# update: opened to read and write, as a database is, even if nothing gets written
# write:  opened to write, truncated, or made as a link
# append: opened to add to its end
# rename: the new name of a rename; its old name gets a `remove`
Action = Literal[
    "look", "list", "read", "execute", "update", "write", "append", "rename", "remove", "mkdir"
]
# A "blank" file is empty, or a database with no row. "code" is an executable, library or kernel.
Content = Literal["folder", "blank", "text", "binary", "code", "database"]


class Access(Struct, frozen=True, array_like=True):
    """The first time that a process did this to a path."""

    t: float
    pid: int
    action: Action
    path: str  # The path is absolute, with links resolved.
    existed: bool


class ExecCall(Struct, frozen=True, array_like=True):
    """A process began to run a program."""

    t: float
    pid: int
    program: str
    called: tuple[str, ...]  # This is the first word of its command line, if it has one.


class ConnectCall(Struct, frozen=True, array_like=True):
    """An attempt to reach an IP address, also on loopback."""

    t: float
    pid: int


class FileState(Struct, frozen=True, array_like=True):
    """A path that the start touched, as the start left it."""

    content: Content
    size: int
    modified: float  # For an old file, this time lies before the start began.
    changed: bool  # The start made the file, or wrote to it.


class FileTrace(Struct, frozen=True):
    accesses: tuple[Access, ...] = ()
    execs: tuple[ExecCall, ...] = ()
    connects: tuple[ConnectCall, ...] = ()
    files: dict[str, FileState] = {}
    blind: str | None = None  # This says why some of the start's calls are missing.


class Place(Struct, frozen=True, order=True):
    """A cache outside the sandbox."""

    path: str
    # If this is true, a cold start finds an empty folder there. If not, it must find nothing.
    stays_as_folder: bool = True

    @property
    def name(self) -> str:
        """Return the name under which a sandbox lists this cache's files."""
        label = re.sub(r"[^A-Za-z0-9_.-]", "_", os.path.basename(self.path)).strip(".")
        return f"outside-{label[:40]}-{hashlib.sha256(os.fsencode(self.path)).hexdigest()[:6]}"


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
