"""What else the machine did during a start, and what kept the start from running."""

import contextlib
import os
import resource
import time
from typing import Any, NamedTuple

from .quota import Quota, find_quota
from .tracker import TrackedProcess
from .tree import TICKS_PER_S, list_proc, read_proc, stat_of

SHORTEST_SLICE_S = 0.25  # The kernel counts in steps of 10 ms.
SHORTEST_FREEZE_S = 0.5


class Counters(NamedTuple):
    t: float
    cpus: dict[int, list[int]]  # These are the rows of /proc/stat.
    ran_s: float
    supervisor_s: float
    waited_s: float
    throttled_s: float | None
    quota_used_s: float | None


class LoadMeter:
    def __init__(self, client: int | None, quota: Quota | None = None) -> None:
        """Begin to measure. If the `client` that times a server is suspended, so is the start."""
        self._client = client
        self._quota = quota or find_quota()
        self._own_wait_s = _waited_s("self")
        self._waits: dict[int, float] = {}  # Each thread has waited this long for a CPU.
        self._waited_s = 0.0
        self._wanted: set[int] = set()  # Threads have waited for these CPUs in this slice.
        self._slices: list[dict[str, Any]] = []
        self._suspensions: list[tuple[float, float]] = []
        self._stopped_since: float | None = None
        self._slept_s = _slept_s()
        self._first = self._last = self._counters([])

    def note_waits(self, members: list[TrackedProcess], all_threads: bool = False) -> None:
        for member in members if self._own_wait_s is not None else ():
            several = all_threads and member.stat.threads > 1
            for thread in map(int, list_proc(member.pid, "task")) if several else [member.pid]:
                waited = _waited_s(f"{member.pid}/task/{thread}")
                if waited and waited > (before := self._waits.get(thread, 0.0)):
                    self._waits[thread] = waited
                    self._waited_s += waited - before
                    with contextlib.suppress(OSError):
                        self._wanted |= os.sched_getaffinity(thread)

    def note_oversleep(self, due: float, now: float) -> None:
        """Note a suspension if the supervisor woke late, and not because it waited for a CPU."""
        if now - due > SHORTEST_FREEZE_S:
            waited = (_waited_s("self") or 0.0) - (self._own_wait_s or 0.0)
            if now - due - waited > SHORTEST_FREEZE_S:
                self._suspensions.append((due, now - waited))

    def sample(self, members: list[TrackedProcess], now: float, last: bool = False) -> None:
        states = {member.stat.state for member in members}
        client = stat_of(self._client) if self._client else None
        stopped = (b"T" in states and b"R" not in states) or (client and client.state == b"T")
        if stopped and not last:
            self._stopped_since = self._stopped_since or now
        elif self._stopped_since:
            self._suspensions.append((self._stopped_since, now))
            self._stopped_since = None
        # Slices grow with the start, so that a long one has few.
        if last or now - self._last.t >= max(SHORTEST_SLICE_S, (now - self._first.t) / 50):
            self.note_waits(members, all_threads=True)
            self._own_wait_s = _waited_s("self")
            self._close_slice(self._counters(members))

    def _counters(self, members: list[TrackedProcess]) -> Counters:
        rows = (line.split() for line in read_proc(".", "stat").splitlines() if line[:3] == b"cpu")
        cpus = {int(row[0][3:]): list(map(int, row[1:9])) for row in rows if row[0] != b"cpu"}
        reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
        ran = reaped.ru_utime + reaped.ru_stime
        ran += sum(member.stat.cpu_s + member.stat.children_cpu_s for member in members)
        quota = self._quota.counters() if self._quota else (0.0, None)
        return Counters(time.monotonic(), cpus, ran, time.process_time(), self._waited_s, *quota)

    def _close_slice(self, new: Counters) -> None:
        old = self._last
        cpus = (self._wanted or os.sched_getaffinity(0)) & old.cpus.keys() & new.cpus.keys()
        user, nice, system, idle, iowait, _, _, steal = (
            sum(new.cpus[cpu][column] - old.cpus[cpu][column] for cpu in cpus) / TICKS_PER_S
            for column in range(8)
        )
        ran = max(new.ran_s - old.ran_s, 0.0)
        ours = ran + new.supervisor_s - old.supervisor_s
        found = {"began": old.t, "ended": new.t, "ran_s": ran}
        if self._own_wait_s is not None:
            found["waited_s"] = new.waited_s - old.waited_s
        if any(any(row) for row in new.cpus.values()):  # A kernel such as gVisor shows zeros.
            found["others_s"] = max(user + nice + system - ours, 0.0)
            found["idle_s"], found["stolen_s"] = max(idle + iowait, 0.0), max(steal, 0.0)
        if new.throttled_s is not None and old.throttled_s is not None:
            found["throttled_s"] = new.throttled_s - old.throttled_s
        if new.quota_used_s is not None and old.quota_used_s is not None:
            found["others_in_quota_s"] = max(new.quota_used_s - old.quota_used_s - ours, 0.0)
        self._slices.append(found)
        self._last, self._wanted = new, set()

    def report(self) -> dict[str, Any]:
        slept = _slept_s() - self._slept_s
        return {
            "slices": self._slices,
            "suspensions": self._suspensions,
            "slept_s": slept if slept > SHORTEST_FREEZE_S else 0.0,
            "quota_cores": self._quota.cores if self._quota else None,
        }


def _waited_s(task: str) -> float | None:
    fields = read_proc(task, "schedstat").split()
    # A kernel that keeps no count shows no file, or that the task has never run.
    return int(fields[1]) / 1e9 if fields and fields[2] != b"0" else None


def _slept_s() -> float:
    """Return how long the machine has slept. The monotonic clock stands still meanwhile."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()
