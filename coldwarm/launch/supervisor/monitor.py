"""Note the processes, memory and load of a running start, at a pace that keeps it cheap."""

import time
from collections.abc import Callable
from typing import Any

from coldwarm.protocol.resolution import LONGEST_LOOK_AWAY_S

from .load import LoadMeter
from .memory import Memory
from .tracker import ProcessTracker
from .tree import stat_of

TICK_S = 0.01
# Pause this many times as long as it took to look for new processes, or to read them all.
LOOK_IDLE_SHARE = 150
SAMPLE_IDLE_SHARE = 250
LONGEST_SAMPLE_PAUSE_S = 2.0


class Monitor:
    def __init__(self, request: dict[str, Any], take_events: Callable[[], object]) -> None:
        self._take_events = take_events
        self.tracker = ProcessTracker(request["compilers"], request["wrappers"])
        self.memory = Memory(self._poll)
        self.load = LoadMeter(request["client"])
        self.next_look = self._next_sample = 0.0
        self._began = time.monotonic()

    def begin(self, pid: int, argv: list[str], spawned: float) -> None:
        self._began = self.tracker.looked = spawned
        if stat := stat_of(pid):
            self.tracker.add(pid, stat, spawned).record["argv"] = argv

    def tick(self, now: float) -> None:
        """Look at the start's processes, if it is time to."""
        if now < self.next_look:
            return
        cost, age = time.process_time(), now - self._began
        if now >= self._next_sample:
            self._sample(now)
            cost = time.process_time() - cost
            self.memory.sample(self.tracker.living(), now, age)  # It paces its own readings.
            pause = min(SAMPLE_IDLE_SHARE * cost, age / 2, LONGEST_SAMPLE_PAUSE_S)
            self._next_sample = now + max(pause, 5 * TICK_S)
            self.next_look = now + max(TICK_S, min(age / 20, LONGEST_LOOK_AWAY_S) / 2)
            return
        read = self.tracker.look()
        self.memory.note_new(read)
        self.load.note_waits(read)
        # Costly looks come less often, but a short command is watched closely throughout.
        pause = LOOK_IDLE_SHARE * (time.process_time() - cost)
        self.next_look = now + max(TICK_S, min(pause, age / 20, LONGEST_LOOK_AWAY_S))

    def _poll(self) -> None:
        self._take_events()
        self.memory.note_new(self.tracker.look())

    def sample_soon(self) -> None:
        self.next_look = self._next_sample = 0.0

    def _sample(self, now: float, last: bool = False) -> None:
        members = self.tracker.look(closely=True)
        self.load.note_waits(members)
        self.load.sample(members, now, last)

    def before_reaping(self, pid: int, now: float) -> None:
        """Read a child's last figures, which are gone once it has been waited for."""
        if member := self.tracker.members.get(pid):
            self.tracker.read(member, now)
            self.load.note_waits([member])
            self.tracker.members.pop(pid, None)

    def report(self, largest_process: int | None) -> dict[str, Any]:
        self._sample(time.monotonic(), last=True)
        return {
            "compilers": self.tracker.compilers,
            "processes": [record for record in self.tracker.processes if record["argv"]],
            "peak_tree_bytes": self.memory.peak(largest_process),
            "load": self.load.report(),
        }
