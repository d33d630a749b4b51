"""Which processes a start runs, and which of them are compilers, seen from outside."""

import os
import re
import time
from typing import Any

from .tree import SHELLS, Stat, argv_of, link, listed, printable, read_proc, stat_of

YOUNG_S = 0.1  # A process is most likely to exec or to end soon after its birth.
PYTHON = re.compile(r"python[\d.]*t?")
HOOK_VARIABLES = ("PYTHONPATH", "COLDWARM_HOOK", "COLDWARM_EVENTS")


class TrackedProcess:
    """A process of the start that has not been waited for yet."""

    def __init__(self, pid: int, stat: Stat, parent: "TrackedProcess | None", began: float) -> None:
        self.pid, self.stat, self.parent = pid, stat, parent
        self.compiler: dict[str, Any] | None = None
        self.record: dict[str, Any] = {
            "pid": pid,
            "parent": parent.pid if parent else None,
            "argv": [],
            "began": began,
            "ended": None,
        }


class ProcessTracker:
    def __init__(self, pattern: str, wrappers: list[str]) -> None:
        self.wrappers = wrappers
        self.pattern = re.compile(pattern)
        self.known = set(listed("/proc"))
        self.newest = b""
        self.root: int | None = os.getpid()  # Each child of this process belongs to the start.
        self.looked = time.monotonic()
        self.members: dict[int, TrackedProcess] = {}
        self.processes: list[dict[str, Any]] = []
        self.compilers: list[dict[str, Any]] = []

    def follow_only_members(self) -> None:
        """Follow a start that is running already, and is no child of this process."""
        self.root, self.known = None, set()

    def living(self) -> list[TrackedProcess]:
        return [member for member in self.members.values() if not member.stat.ended]

    def look(self, closely: bool = False) -> list[TrackedProcess]:
        """Find what began and ended. Return the processes that were read, or all if `closely`."""
        now = time.monotonic()
        due = self._find_new(now)
        for member in list(self.members.values()):
            watched = member.compiler or now - member.record["began"] < YOUNG_S
            if closely or watched or member.pid in due or not _exists(member.pid):
                due.add(member.pid)
                self.read(member, now)
        self.looked = now
        return [self.members[pid] for pid in due if pid in self.members]

    def _find_new(self, now: float) -> set[int]:
        """Return the new processes and their parents, either of which may have called exec."""
        newest = read_proc(".", "loadavg").rpartition(b" ")[2].strip()
        if newest == self.newest and newest not in (b"", b"0"):
            return set()
        self.newest, names = newest, set(listed("/proc"))
        new = {int(name): stat_of(name) for name in names - self.known if name.isdigit()}
        self.known, found = names, set[int]()
        # They are sorted by birth, so that a parent comes first even if pids have wrapped round.
        for _, pid, stat in sorted((stat.born, pid, stat) for pid, stat in new.items() if stat):
            if stat.parent == self.root or stat.parent in self.members:
                self.add(pid, stat, now)
                found.update((pid, stat.parent))
        return found

    def add(self, pid: int, stat: Stat, now: float) -> TrackedProcess:
        if pid not in self.members:
            born = stat.born - time.clock_gettime(time.CLOCK_BOOTTIME) + time.monotonic()
            began = min(max(born, self.looked), now)
            self.members[pid] = TrackedProcess(pid, stat, self.members.get(stat.parent), began)
            self.processes.append(self.members[pid].record)
        return self.members[pid]

    def read(self, member: TrackedProcess, now: float) -> None:
        stat, record = stat_of(member.pid), member.record
        if member.compiler and record["ended"] is None:
            member.compiler["ended"] = now
        if stat and stat.born == member.stat.born:
            member.stat, record["cpu_s"] = stat, stat.cpu_s
            record["threads"] = max(record.get("threads", 1), stat.threads)
            if not stat.ended:
                self._identify(member, now)
                return
        else:
            del self.members[member.pid]
        record["ended"] = record["ended"] or now

    def _identify(self, member: TrackedProcess, now: float) -> None:
        argv = argv_of(member.pid)
        if argv and not member.stat.forked and PYTHON.fullmatch(os.path.basename(argv[0])):
            _note_python(member, argv)
        if not argv or argv == member.record["argv"]:
            return
        member.record["argv"] = argv
        if member.compiler or not self.pattern.fullmatch(os.path.basename(argv[0])):
            return
        if os.path.basename(link(member.pid, "exe")) in self.wrappers:
            return  # A wrapper under a compiler's name starts the real one on a miss.
        ancestor = member.parent
        while ancestor:
            if ancestor.compiler and ancestor.record["ended"] is None:
                return  # This is a step of a compiler that is counted already.
            ancestor = ancestor.parent
        cwd, pid = link(member.pid, "cwd"), member.record["pid"]
        member.compiler = {"pid": pid, "argv": argv, "cwd": cwd, "began": now, "ended": now}
        self.compilers.append(member.compiler)


def _note_python(member: TrackedProcess, argv: list[str]) -> None:
    """Record how an interpreter was started, once for each exec."""
    record = member.record
    if record.get("python", {}).get("argv") == argv:
        return
    pairs = (
        os.fsdecode(each).partition("=") for each in read_proc(member.pid, "environ").split(b"\0")
    )
    earlier: list[list[str]] = [
        record["argv"],
        member.parent.record["argv"] if member.parent else [],
    ]
    starter = next((words for words in earlier if words and words != argv), [""])
    program = os.path.basename(starter[0])
    runs_script = (program in SHELLS or PYTHON.fullmatch(program)) and starter[1:]
    record["python"] = {
        "argv": argv,
        "executable": link(member.pid, "exe"),
        "env": {name: printable(value) for name, _, value in pairs if name in HOOK_VARIABLES},
        "starter": os.path.basename(starter[1])
        if runs_script and starter[1][:1] != "-"
        else program,
    }


def _exists(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except OSError:
        return False
    return True
