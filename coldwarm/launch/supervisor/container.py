"""Watch a start that is a container, from outside it.

The supervisor's child is only the engine's client, and the container may descend from a daemon. It
is known by a mount that no other has. Its processes are recorded under the ids that they have
inside it, which are those that the hook reports.
"""

import contextlib
import os
import re
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from typing import Any

from .guard import KILL_PATIENCE_S
from .load import LoadMeter
from .main import Supervisor, serve, tell
from .monitor import TICK_S, Monitor
from .quota import Quota, find_quota
from .tracker import ProcessTracker, TrackedProcess
from .tree import Stat, ask_to_stop, inner_pid, listed, parents, read_proc, stat_of

ENTRY_TICK_S = 0.004


class ContainerTracker(ProcessTracker):
    def add(self, pid: int, stat: Stat, now: float) -> TrackedProcess:
        is_new = pid not in self.members
        member = super().add(pid, stat, now)
        if is_new:
            member.record["pid"] = inner_pid(pid)
            member.record["parent"] = member.parent.record["pid"] if member.parent else None
        return member


class ContainerMonitor(Monitor):
    """Waits for the container's first process, and then watches it as any other start."""

    def __init__(self, request: dict[str, Any], take_events: Callable[[], object]) -> None:
        super().__init__(request, take_events)
        self.tracker = ContainerTracker(request["compilers"], request["wrappers"])
        self._client, self._mount = request["client"], os.fsencode(request["container"]["mount"])
        self._passed = set(self.tracker.known)  # These processes are not the container's.
        self.tracker.follow_only_members()  # The supervisor's own children are the engine's.
        self._looked = time.monotonic()
        self._largest = 0
        self._quota: Quota | None = None
        self.first: int | None = None
        self.entered: float | None = None  # The engine's runtime became the program then.
        self.left: float | None = None

    def begin(self, pid: int, argv: list[str], spawned: float) -> None:
        pass

    def tick(self, now: float) -> None:
        if now < self.next_look:
            return
        if self.entered is None:
            self._await_entry(now)
            self._looked, self.next_look = now, now + ENTRY_TICK_S
        elif self.left is None:
            super().tick(now)
            for member in self.tracker.living():
                peak = re.search(rb"^VmHWM:\s*(\d+)", read_proc(member.pid, "status"), re.MULTILINE)
                self._largest = max(self._largest, int(peak[1]) * 1024 if peak else 0)
        else:
            self.next_look = now + 10 * TICK_S

    def _await_entry(self, now: float) -> None:
        """A runtime forks, makes the mounts, and only then calls exec."""
        if self.first is None and (first := self._find_first()):
            self.first = first
            self._quota = find_quota(member=first)
            threading.Thread(target=self._await_exit, args=[first], daemon=True).start()
            tell(first=first)
        if self.first is None or ((stat := stat_of(self.first)) and stat.forked and not stat.ended):
            return
        self.entered = self._began = self.tracker.looked = (self._looked + now) / 2
        self.load = LoadMeter(self._client, self._quota)  # The engine's work is nobody's load.
        if stat:
            self.memory.needs_pss_of(self.first)
            self.tracker.add(self.first, stat, self.entered)

    def _find_first(self) -> int | None:
        found = []
        for name in set(listed("/proc")) - self._passed:
            stat = stat_of(name) if name.isdigit() else None
            if stat and self._mount in read_proc(name, "mountinfo"):
                found.append((stat.born, int(name)))
            elif not (stat and stat.forked):
                self._passed.add(name)
        return min(found)[1] if found else None

    def _await_exit(self, pid: int) -> None:
        try:
            select.select([os.pidfd_open(pid)], [], [])
        except OSError:  # It has ended already, or the kernel is older than 5.3.
            while (stat := stat_of(pid)) and not stat.ended:
                time.sleep(TICK_S)
        self.left = time.monotonic()

    def _sample(self, now: float, last: bool = False) -> None:
        members = self.tracker.look(closely=True)
        self.load.note_waits(members)
        # Once the first process is gone, so is the count of the container's CPU time.
        if any(member.pid == self.first for member in self.tracker.living()):
            self.load.sample(members, now, last)

    def report(self, largest_process: int | None) -> dict[str, Any]:
        found = super().report(self._largest or None)
        for record in found["processes"]:
            record["ended"] = min(filter(None, [record["ended"], self.left]), default=None)
        return found | {"peak_bytes": self._largest or None, "entered": self.entered}


class ContainerSupervisor(Supervisor):
    def __init__(self, request: dict[str, Any]) -> None:
        super().__init__(request)
        self.monitor = self._container = ContainerMonitor(request, lambda: self._take_events(0))

    def run(self) -> dict[str, Any]:
        report, container = super().run(), self._container
        if container.left and "exited" in report:  # The engine's cleaning up is not the program's.
            report["exited"] = container.left
            report["entered"] = min(container.entered or container.left, container.left)
        return report

    def _ask_to_stop(self) -> None:
        if first := self._first_if_ours():
            ask_to_stop(first, parents())
        else:
            self._ask_engine("TERM")

    def _first_if_ours(self) -> int | None:
        """Return the container's first process, if it lives and this user may signal it."""
        with contextlib.suppress(OSError):
            if self._container.first and not self._container.left:
                os.kill(self._container.first, 0)
                return self._container.first
        return None

    def _ask_engine(self, name: str) -> None:
        if not self._container.left:
            container, nothing = self.request["container"], subprocess.DEVNULL
            argv = [container["engine"], "kill", "--signal", name, container["name"]]
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                subprocess.run(
                    argv, stdin=nothing, stdout=nothing, stderr=nothing, timeout=KILL_PATIENCE_S
                )

    def _cut_off(self) -> bool:
        return False  # A container ends as a whole.

    def _let_stragglers_finish(self) -> None:
        pass

    def _kill_all(self) -> None:
        """Kill the container, and let the engine finish, since a kill can damage its records."""
        deadline, due = time.monotonic() + KILL_PATIENCE_S, 0.0
        while not self.childless and (now := time.monotonic()) < deadline:
            if first := self._first_if_ours():
                with contextlib.suppress(OSError):
                    os.kill(first, signal.SIGKILL)
            elif now >= due and "exited" not in self.report:
                self._ask_engine("KILL")
                due = time.monotonic() + 1
            self._wait(5 * TICK_S)
        super()._kill_all()


def main() -> None:
    serve(ContainerSupervisor)
