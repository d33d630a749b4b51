"""The most memory that a start's processes held at once, with shared pages counted once.

The true figure, the sum of their PSS, costs milliseconds a gigabyte and holds up their own calls of
mmap. So it is read seldom, and carried forward by the growth of their anonymous memory, which is
cheap to read and is a process's own.
"""

import os
import re
import time
from collections.abc import Callable
from typing import NamedTuple

from .tracker import YOUNG_S, TrackedProcess
from .tree import read_proc

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
IDLE_SHARE = 300  # The pause after reading the PSS is this many times as long as the reading.
# A reading waits until the start is so old that it costs about 1% of that age.
READABLE_BYTES_PER_S = 1 << 30
ALWAYS_READABLE_BYTES = 4 << 30


class Resident(NamedTuple):
    total: int
    anonymous: int


def resident(pid: int) -> Resident:
    _, total, shared = map(int, read_proc(pid, "statm").split()[:3] or (0, 0, 0))
    return Resident(total * PAGE_BYTES, (total - shared) * PAGE_BYTES)


class Memory:
    def __init__(self, meanwhile: Callable[[], None]) -> None:
        """Begin to measure. A long reading calls `meanwhile`, so that nothing is noticed late."""
        self._meanwhile = meanwhile
        self._has_pss = os.path.exists("/proc/self/smaps_rollup")
        self._unknown = False
        self._peak = 0
        self._next_reading = 0.0
        # Each offset is a process's PSS less its anonymous memory. An exec makes a new process.
        self._offsets: dict[tuple[TrackedProcess, bool], int] = {}

    def needs_pss_of(self, pid: int) -> None:
        """Note whether this process's shares can be read. Another user's cannot."""
        self._has_pss = _pss(pid) is not None

    def peak(self, largest_process: int | None) -> int | None:
        return None if self._unknown else max(self._peak, largest_process or 0) or None

    def note_new(self, members: list[TrackedProcess]) -> None:
        """Note new processes. The memory that a fork has at its birth counts as its parent's."""
        for member in members:
            if (key := (member, member.stat.forked)) not in self._offsets:
                self._offsets[key] = -resident(member.pid).anonymous if member.stat.forked else 0

    def sample(self, members: list[TrackedProcess], now: float, age: float) -> None:
        self.note_new(members)
        sizes = {(member, member.stat.forked): resident(member.pid) for member in members}
        self._offsets = {key: self._offsets[key] for key in sizes}
        if len(members) < 2:
            self._peak = max([self._peak, *(size.total for size in sizes.values())])
            return
        self._unknown = not self._has_pss
        mapped = sum(size.total for size in sizes.values())
        # Until its exec, the child of a vfork shows all of its parent's memory as its own.
        forking = any(m.stat.forked and now - m.record["began"] < YOUNG_S for m in members)
        readable = max(READABLE_BYTES_PER_S * age, ALWAYS_READABLE_BYTES)
        affordable = now >= self._next_reading and mapped <= readable
        if self._has_pss and mapped > self._peak and affordable and not forking:
            cost, shares = time.process_time(), {}
            for key in sizes:
                shares[key] = _pss(key[0].pid)
                self._meanwhile()
            after = {key: resident(key[0].pid) for key in sizes}
            self._next_reading = now + IDLE_SHARE * (time.process_time() - cost)
            # Pages that one process gave up meanwhile may have been counted again for another.
            if all(after[key].total >= 0.9 * size.total for key, size in sizes.items()):
                sizes = after
                for key, share in shares.items():
                    if share is not None:
                        self._offsets[key] = share - sizes[key].anonymous
        held = (
            min(max(size.anonymous + self._offsets[key], 0), size.total)
            for key, size in sizes.items()
        )
        self._peak = max(self._peak, sum(held))


def _pss(pid: int) -> int | None:
    found = re.search(rb"^Pss:\s*(\d+)", read_proc(pid, "smaps_rollup"), re.MULTILINE)
    return int(found[1]) * 1024 if found else None
