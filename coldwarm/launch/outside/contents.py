"""What kind of thing a file holds."""

import contextlib
import io
import os
import sqlite3
import urllib.parse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coldwarm.evidence.accesses import Content

# These begin ELF, an archive, a CUDA fat binary, LLVM bitcode, SPIR-V and WebAssembly.
CODE = (b"\x7fELF", b"!<arch>\n", b"\x50\xed\x55\xba", b"BC\xc0\xde", b"\x03\x02\x23\x07", b"\0asm")


def content_of(path: str) -> "Content":
    """Tell what a file holds, by its first bytes."""
    if not os.path.isfile(path):  # Reading a pipe would wait, or take another program's input.
        return "binary"
    try:
        with open_keeping_atime(path) as file:
            head = file.read(256)
    except OSError:
        return "binary"
    if not head:
        return "blank"
    if head.startswith(CODE):
        return "code"
    if head.startswith(b"SQLite format 3\0"):
        return "database"
    return "binary" if any(byte < 9 or 13 < byte < 27 for byte in head) else "text"


def open_keeping_atime(path: str) -> io.FileIO:
    """Open a file to read, and leave its access time as it is, since that time is evidence."""
    try:
        return io.FileIO(os.open(path, os.O_RDONLY | os.O_NOATIME))
    except PermissionError:  # Only the owner may ask for that, and the sandbox's files are ours.
        return io.FileIO(path)


def has_rows(path: str) -> bool:
    """Return whether a SQLite file holds any row. This takes no lock and writes nothing."""
    with contextlib.suppress(OSError):
        if os.path.getsize(f"{path}-wal"):
            return True
    address = f"file:{urllib.parse.quote(os.fsencode(path))}?immutable=1"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            tables = database.execute("select name from sqlite_master where type = 'table'")
            quoted = [name.replace('"', '""') for (name,) in tables]
            return any(database.execute(f'select 1 from "{name}"').fetchone() for name in quoted)
    except sqlite3.Error:
        return True
