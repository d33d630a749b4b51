"""The process tree, from /proc."""

import collections
import contextlib
import os
import re
import signal

SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash"}


def read_proc(pid: int | str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""


def link(pid: int, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")
    except OSError:
        return ""


def parents() -> dict[int, int]:
    """Every living process of the machine, with its parent."""
    found = {int(name): parent_of(name) for name in os.listdir("/proc") if name.isdigit()}
    return {pid: parent for pid, parent in found.items() if parent is not None}


def parent_of(pid: int | str) -> int | None:
    fields = read_proc(pid, "stat").rpartition(b")")[2].split()
    ended = not fields or (fields[0] == b"Z" and fields[17] in (b"0", b"1"))
    return None if ended else int(fields[1])


def descendants(root: int, family: dict[int, int]) -> list[int]:
    children = collections.defaultdict(list)
    for pid, parent in family.items():
        children[parent].append(pid)
    found = list(children[root])
    for pid in found:
        found.extend(children[pid])
    return found


def send(pids: list[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def ask_to_stop(pid: int, family: dict[int, int]) -> None:
    """SIGTERM for a process that handles it, else SIGINT, which lets Python run exit handlers."""
    status = read_proc(pid, "status").decode(errors="replace")
    caught = re.search(r"SigCgt:\s*(\w+)", status)
    handled = int(caught[1], 16) if caught else 0
    children = [child for child, parent in family.items() if parent == pid]
    if os.path.basename(link(pid, "exe")) in SHELLS and children:
        for child in children:
            ask_to_stop(child, family)
    elif handled >> (signal.SIGINT - 1) & 1 and not handled >> (signal.SIGTERM - 1) & 1:
        send([pid, *descendants(pid, family)], signal.SIGINT)
    else:
        send([pid], signal.SIGTERM)
