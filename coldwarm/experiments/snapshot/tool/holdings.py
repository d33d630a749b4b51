"""What a process holds, read from /proc, and which of that stands in a snapshot's way."""

import contextlib
import os
import re
import socket
import stat
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from coldwarm.launch.supervisor import tree

PLAIN_DEVICES = re.compile(r"/dev/(null|zero|full|u?random|tty|ptmx|pts/\d+)")
DELETED = " (deleted)"
LISTEN = "0A"
ROLLED_BACK = (
    "and each restored copy would write to it from the same old state, which can damage it. Open "
    "it for each use, or only to append"
)


class Held(NamedTuple):
    """An open file, or a mapped one."""

    pid: int
    descriptor: int | None  # A mapping has none.
    name: str
    writes: bool  # A mapping writes only if it is shared.
    appends: bool = False
    file: os.stat_result | None = None  # Only root can read this for a mapping.

    @property
    def is_on_gpu(self) -> bool:
        return self.name.startswith("/dev/nvidia")

    @property
    def is_regular(self) -> bool:
        is_named = self.name.startswith("/") and not self.name.endswith(DELETED)
        return is_named and (self.file is None or stat.S_ISREG(self.file.st_mode))

    @property
    def is_log_or_lock(self) -> bool:
        is_empty = self.descriptor is not None and self.file is not None and not self.file.st_size
        return self.is_regular and self.writes and (self.appends or is_empty)


class Tcp(NamedTuple):
    local: tuple[str, int]
    peer: tuple[str, int]
    listens: bool


def process_name(pid: int) -> str:
    """Name a process by its script or module, and never by its arguments, which may be secret."""
    program, *words = tree.argv_of(pid) or ["a process"]
    name = os.path.basename(program)
    if name.startswith("python") or name in tree.SHELLS:
        script = next((word for word in words if not word.startswith("-")), name)
        options = words[: words.index(script) if script in words else 0]
        if any(re.fullmatch(r"-\w*c", each) for each in options):
            return f"{name} -c"
        return os.path.basename(script.removesuffix("/__main__.py"))
    return name


def held_by(pid: int) -> Iterator[Held]:
    for number in tree.list_proc(pid, "fd"):
        if found := re.search(rb"flags:\s*(\d+)", tree.read_proc(pid, f"fdinfo/{number}")):
            flags, entry = int(found[1], 8) & (os.O_ACCMODE | os.O_APPEND), f"fd/{number}"
            writes, appends = bool(flags & os.O_ACCMODE), flags == os.O_WRONLY | os.O_APPEND
            yield Held(pid, int(number), tree.link(pid, entry), writes, appends, _stat(pid, entry))
    for line in tree.printable(tree.read_proc(pid, "maps")).splitlines():
        span, rights, *rest = line.split(None, 5)
        name = rest[3] if rest[3:] else ""
        if rights.endswith("s") or name.startswith("/dev/") or name.endswith(DELETED):
            file = _stat(pid, f"map_files/{span}")
            yield Held(pid, None, name, rights[1] + rights[3] == "ws", file=file)


def _stat(pid: int, entry: str) -> os.stat_result | None:
    with contextlib.suppress(OSError):
        return os.stat(f"/proc/{pid}/{entry}")
    return None


def tcp_sockets() -> dict[str, Tcp]:
    """Return the TCP sockets of this network by their names, as in "socket:[12]"."""
    lines = (line for name in ("tcp", "tcp6") for line in _table(name))
    return {
        f"socket:[{fields[9]}]": Tcp(_address(fields[1]), _address(fields[2]), fields[3] == LISTEN)
        for fields in lines
    }


def _table(name: str) -> list[list[str]]:
    return [line.split() for line in tree.read(f"/proc/net/{name}").decode().splitlines()[1:]]


def _address(text: str) -> tuple[str, int]:
    host, port = text.split(":")
    words = (int(host[at : at + 8], 16) for at in range(0, len(host), 8))
    packed = b"".join(word.to_bytes(4, sys.byteorder) for word in words)
    family = socket.AF_INET if len(packed) == 4 else socket.AF_INET6
    return socket.inet_ntop(family, packed), int(port, 16)


def is_within(name: str, folders: Sequence[str]) -> bool:
    return any(name.startswith(f"{folder}/") or name == folder for folder in folders)


def obstacle(held: Held, is_private: bool) -> str | None:
    """Return why this rules out a snapshot, as words that follow the name of its process.

    `is_private` says that it lies in a folder that the snapshot takes along.
    """
    name, file = held.name, held.file
    is_device = file is not None and stat.S_IFMT(file.st_mode) in (stat.S_IFCHR, stat.S_IFBLK)
    if held.is_on_gpu:
        return (
            f"still holds {name} once the driver has taken it off the GPU, as a process does that "
            "was forked from one on the GPU, or that uses managed memory"
        )
    if is_device and not PLAIN_DEVICES.match(name):
        return f"holds the device {name}, whose state cannot be saved"
    if "io_uring" in name and name.startswith("anon_inode:"):
        return "holds an io_uring, which CRIU cannot save"
    if name.startswith("/SYSV"):
        return "holds System V shared memory, which would not be there for a restored copy"
    if is_private:
        return None
    if name.endswith(DELETED) and file and file.st_nlink and held.descriptor is not None:
        return f"holds {name.removesuffix(DELETED)}, which is now known only by another name"
    if held.is_regular and held.writes and not held.is_log_or_lock:
        return f"has {name} open for writing, {ROLLED_BACK}"
    return None


def described(held: Held) -> str:
    if held.name.startswith("anon_inode:"):
        return f"a kernel object of the kind {held.name.partition(':')[2].strip('[]')}"
    return "a socket" if held.name.startswith("socket:") else held.name
