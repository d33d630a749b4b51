"""Which compilers a start runs, seen from outside."""

import os
import re
import time
from typing import Any

from .tree import link, parent_of, read_proc


class Compilers:
    """Notes the compilers among the descendants, and when each ran."""

    def __init__(self, pattern: str, wrappers: list[str]) -> None:
        self.wrappers = wrappers
        self.pattern = re.compile(pattern)
        self.seen = set(os.listdir("/proc"))
        self.ours: dict[int, int] = {os.getpid(): 0}
        self.young: set[int] = set()
        self.found: dict[int, dict[str, Any]] = {}
        self.running: set[int] = set()
        self.newest = b""

    def look(self) -> None:
        now = time.monotonic()
        for pid in list(self.running):
            self.found[pid]["ended"] = now
            if parent_of(pid) is None:
                self.running.discard(pid)
        # A process seen between its fork and its exec gets a second look.
        again, self.young = self.young, set()
        newest = read_proc(".", "loadavg").rpartition(b" ")[2].strip()
        if newest != self.newest or newest in (b"", b"0"):
            self.newest, listed = newest, set(os.listdir("/proc"))
            for pid in sorted(int(name) for name in listed - self.seen if name.isdigit()):
                if (parent := parent_of(pid)) in self.ours:
                    self.ours[pid] = parent
                    self.young.update((pid, parent))
            self.seen = listed
        for pid in sorted((again | self.young) - self.found.keys()):
            self._identify(pid, now)

    def _identify(self, pid: int, now: float) -> None:
        argv = read_proc(pid, "cmdline").decode(errors="replace").split("\0")[:-1]
        if not argv or not self.pattern.fullmatch(os.path.basename(argv[0])):
            return
        if os.path.basename(link(pid, "exe")) in self.wrappers:
            return  # under a compiler's name; on a miss it starts the real one
        ancestor = self.ours[pid]
        for _ in range(8):
            if ancestor in self.running:
                return  # a step of a compiler that is counted already
            ancestor = self.ours.get(ancestor, 0)
        cwd = link(pid, "cwd").encode(errors="replace").decode()
        self.found[pid] = {"pid": pid, "argv": argv, "cwd": cwd, "began": now, "ended": now}
        self.running.add(pid)
