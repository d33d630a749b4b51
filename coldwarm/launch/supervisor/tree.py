"""The process tree, from /proc."""

import collections
import contextlib
import os
import re
import signal
import stat
from typing import NamedTuple

SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}
TICKS_PER_S = os.sysconf("SC_CLK_TCK")
PF_FORKNOEXEC = 0x40


class Stat(NamedTuple):
    parent: int
    state: bytes
    ended: bool
    forked: bool  # The process was forked, and has not called exec since.
    cpu_s: float
    children_cpu_s: float  # Only the children that it has waited for are counted.
    threads: int
    born: float  # This time is on the boot clock.


def read(path: str) -> bytes:
    """Return a file's bytes, or none if it cannot be read. This costs half as much as `open`."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        data = b""
        while more := os.read(descriptor, 1 << 14):
            data += more
        return data
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def read_proc(pid: int | str, name: str) -> bytes:
    return read(f"/proc/{pid}/{name}")


def listed(folder: str) -> list[str]:
    """List a folder. Python does not repeat this call by itself if a signal interrupts it."""
    while True:
        with contextlib.suppress(InterruptedError):
            return os.listdir(folder)


def list_proc(pid: int, name: str) -> list[str]:
    try:
        return listed(f"/proc/{pid}/{name}")
    except OSError:
        return []


def stat_of(pid: int | str) -> Stat | None:
    fields = read_proc(pid, "stat").rpartition(b")")[2].split(None, 20)
    if not fields:
        return None
    threads = int(fields[17])
    return Stat(
        parent=int(fields[1]),
        state=fields[0],
        ended=fields[0] in (b"Z", b"X") and threads <= 1,
        forked=bool(int(fields[6]) & PF_FORKNOEXEC),
        cpu_s=(int(fields[11]) + int(fields[12])) / TICKS_PER_S,
        children_cpu_s=(int(fields[13]) + int(fields[14])) / TICKS_PER_S,
        threads=threads,
        born=int(fields[19]) / TICKS_PER_S,
    )


def printable(name: str | bytes) -> str:
    """Spell a byte that is not UTF-8 as the hook and result files do: 0xff becomes \\udcff."""
    return os.fsdecode(name).encode(errors="backslashreplace").decode()


def argv_of(pid: int) -> list[str]:
    words = printable(read_proc(pid, "cmdline"))
    return words.removesuffix("\0").split("\0") if words else []


def inner_pid(pid: int) -> int:
    """Return the id by which a process knows itself, which differs in a container."""
    found = re.search(rb"^NSpid:.*\s(\d+)$", read_proc(pid, "status"), re.MULTILINE)
    return int(found[1]) if found else pid


def is_working(pid: int) -> bool:
    """Return whether one of the process's threads runs, waits for a CPU or waits for a disk."""
    threads = (stat_of(f"{pid}/task/{thread}") for thread in list_proc(pid, "task"))
    return any(thread and thread.state in (b"R", b"D") for thread in threads)


def files_being_written(pid: int) -> list[str]:
    """Return the files that are open only to write. That leaves out logs and databases."""
    found = []
    for number in set(list_proc(pid, "fd")) - {"0", "1", "2"}:
        flags = re.search(rb"flags:\s*(\d+)", read_proc(pid, f"fdinfo/{number}"))
        if flags and int(flags[1], 8) & (os.O_ACCMODE | os.O_APPEND) == os.O_WRONLY:
            with contextlib.suppress(OSError):
                file = os.stat(f"/proc/{pid}/fd/{number}")
                if stat.S_ISREG(file.st_mode) and file.st_nlink:
                    found.append(link(pid, f"fd/{number}"))
    return found


def link(pid: int, name: str) -> str:
    try:
        return printable(os.readlink(f"/proc/{pid}/{name}"))
    except OSError:
        return ""


def parents() -> dict[int, int]:
    """Return the parent of every living process of the machine."""
    found = {int(name): stat_of(name) for name in listed("/proc") if name.isdigit()}
    return {pid: seen.parent for pid, seen in found.items() if seen and not seen.ended}


def descendants(root: int, family: dict[int, int]) -> list[int]:
    children = collections.defaultdict(list)
    for pid, parent in family.items():
        children[parent].append(pid)
    found = list(children[root])
    for pid in found:
        found.extend(children[pid])
    return found


def own_descendants() -> list[int]:
    return descendants(os.getpid(), parents())


def send(pids: list[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def handles(pid: int, number: int) -> bool:
    """Return whether a process has a handler of its own for this signal."""
    caught = re.search(rb"SigCgt:\s*(\w+)", read_proc(pid, "status"))
    return bool(caught and int(caught[1], 16) >> (number - 1) & 1)


def ask_to_stop(pid: int, family: dict[int, int]) -> None:
    """Send SIGTERM, or SIGINT if only that is handled, which lets Python run its exit handlers."""
    children = [child for child, parent in family.items() if parent == pid]
    if os.path.basename(link(pid, "exe")) in SHELLS and children:
        for child in children:
            ask_to_stop(child, family)
    elif handles(pid, signal.SIGINT) and not handles(pid, signal.SIGTERM):
        send([pid, *descendants(pid, family)], signal.SIGINT)
    else:
        send([pid], signal.SIGTERM)
