"""Follow a program from outside until it is ready or has exited, and never touch it."""

import contextlib
import os
import select
import socket
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from coldwarm import registry
from coldwarm.launch.builds import COMPILERS
from coldwarm.launch.plan import Command
from coldwarm.launch.process import Report
from coldwarm.launch.supervisor.monitor import Monitor
from coldwarm.launch.watching.program import Program, event_file
from coldwarm.launch.watching.readiness import Readiness

if TYPE_CHECKING:
    from coldwarm.launch.server.client import Client

DEFAULT_TIMEOUT_S = 900.0
MOST_EVENT_BYTES = 128 << 20
WORKER_POLL_S = 0.25
FIRST_FORK_S = 5.0  # A master may open its port this long before it starts a worker.
LEAST_WORK_S, WORKER_IDLE_S = 0.5, 10.0  # Workers are idle if they use less CPU in this time.


def command_of(argv: Sequence[str], readiness: Readiness) -> Command:
    return Command(tuple(argv), readiness.line, readiness.port, readiness.http)


class Observer:
    """It begins to observe, in a thread, when it is made. The hook records until that is over."""

    def __init__(self, program: Program, readiness: Readiness, timeout: float | None) -> None:
        assert program.folder
        self.program, self.readiness = program, readiness
        self.timeout = timeout = timeout or DEFAULT_TIMEOUT_S
        self.command = command = command_of(program.argv, readiness)
        self.events = event_file(program.folder).open("rb")  # It is read after its removal.
        self.is_full = False  # The hook was stopped since its file had grown too large.
        self.left_a_worker = False  # The watch ended while a worker was idle, but not ready.
        request = {"compilers": COMPILERS.pattern, "wrappers": registry.wrappers(), "client": None}
        self._monitor = Monitor(request, lambda: None)
        self._monitor.tracker.follow_only_members()
        self._monitor.begin(program.process.pid, list(command.argv), program.spawned)
        self._seen: dict[str, object] = {"spawned": program.spawned}
        self._client: Client | None = None
        self._asking = threading.Thread(target=self._ask, daemon=True)
        self._failure: Exception | None = None
        self._over = threading.Event()
        self._wake, self._waker = os.pipe()
        if command.serves and not readiness.taken_port:
            from coldwarm.launch.server import client  # The import is slow, so it is late.

            self._client = client.Client(
                command, None, timeout, lambda _: None, self._cpu_s, socket.socket
            )
            self._asking.start()
        threading.Thread(target=self._observe, daemon=True).start()

    def is_over(self, patience: float) -> bool:
        return self._over.wait(patience)

    def wait(self) -> Report:
        self._over.wait()
        if self._failure:
            raise self._failure
        report = msgspec.convert(self._seen, Report)
        if self._client:
            report.served = self._client.served
            report.ready = report.served.ready
        return report

    def _ask(self) -> None:
        assert self._client
        with open(self._waker, "wb"):  # Closing the pipe wakes the other thread.
            self._client.run(self.program.spawned)
            if self._client.served.ready:
                self._await_workers()

    def _await_workers(self) -> None:
        """Follow a forking server's other workers for as long as they are busy with loading."""
        from coldwarm.launch.server import late_workers

        path, used_s = Path(self.events.name), self._cpu_s()
        busy = ready = time.monotonic()
        # Both questions are answered with no once the file is gone.
        while late_workers.any_loading(path) or (
            time.monotonic() < ready + FIRST_FORK_S and late_workers.only_listens(path)
        ):
            time.sleep(WORKER_POLL_S)
            if self._cpu_s() > used_s + LEAST_WORK_S:
                used_s, busy = self._cpu_s(), time.monotonic()
            elif time.monotonic() > busy + WORKER_IDLE_S:
                self.left_a_worker = late_workers.any_loading(path)
                return

    def _cpu_s(self) -> float:
        stats = [member.stat for member in list(self._monitor.tracker.members.values())]
        return sum(stat.cpu_s + stat.children_cpu_s for stat in stats)

    def _observe(self) -> None:
        try:
            self._follow()
            self.program.stop_recording()
            self._seen |= self._monitor.report(None)
            if self._client:
                self._client.end()
                if "code" in self._seen:  # A line just before the exit still counts.
                    self._asking.join(1.0)
        except Exception as error:
            self._failure = error
            self.program.stop_recording()
        finally:
            os.close(self._wake)
            if not self._client:
                with contextlib.suppress(OSError):
                    os.close(self._waker)
            self._over.set()

    def _follow(self) -> None:
        news, monitor = self.program.news, self._monitor
        while "code" not in self._seen and not self.readiness.taken_port:
            now = time.monotonic()
            self.is_full = os.fstat(self.events.fileno()).st_size > MOST_EVENT_BYTES
            if self.is_full or now >= self.program.spawned + self.timeout:
                self._seen |= {"timed_out": True, "given_up": now}
                return
            monitor.tick(now)
            pause = max(monitor.next_look - time.monotonic(), 0)
            ready = select.select([news, self._wake], [], [], pause)[0]
            if self._wake in ready:
                return
            for line in os.read(news, 1024).splitlines() if ready else ():
                kind, when, *status = line.split()
                if kind == b"exit":
                    self._seen |= {"exited": float(when), "code": int(status[0])}
                elif self._client:
                    self._client.saw_ready_line(float(when))
