"""The supervisor's main loop, which spawns the command, waits for it and stops it."""

import collections
import contextlib
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import time
from typing import Any

from .guard import KILL_PATIENCE_S, KillOnExit, fork_under_guard
from .monitor import TICK_S, Monitor
from .stream import Stream
from .tree import (
    argv_of,
    ask_to_stop,
    files_being_written,
    is_working,
    own_descendants,
    parents,
    printable,
    read_proc,
    send,
)

LINGER_S = 2.0
# A server is at work if fewer than three of this many checks, 25 ms apart, find it idle. Thread
# pools spin for up to 0.2 s after their last task.
BUSY_CHECKS = 20


def tell(**message: Any) -> None:
    with contextlib.suppress(BrokenPipeError), open(1, "w", closefd=False) as parent:
        parent.write(json.dumps(message) + "\n")


class Supervisor:
    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.report: dict[str, Any] = {"disk_read_bytes": 0, "peak_bytes": None}
        self.selector = selectors.DefaultSelector()
        self.streams = {
            name: Stream(f"{request['log']}.{name}", request["ready_when"], request["digest"])
            for name in ("stdout", "stderr")
        }
        self.socket_channel = socket.socket(fileno=request["socket_channel"])
        self.last_output: dict[str, float] = {}  # Each stream last wrote at this time.
        self.sizes_at_stop: dict[str, int] = {}
        self.monitor = Monitor(request, lambda: self._take_events(0))
        self.deadline = 0.0
        self.due = 0.0  # This process should have been running again by this time.
        self.told_to_stop = False
        self.abandoned = False
        self.childless = False

    def run(self) -> dict[str, Any]:
        request, report, killer = self.request, self.report, KillOnExit()
        self._listen()
        report["spawned"] = time.monotonic()
        try:
            self.child = subprocess.Popen(
                request["argv"],
                env=request["env"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            return {"refused": f"cannot run {request['argv'][0]}: {error.strerror}"}
        try:
            killer.tie_to(self.child.pid)
            if request["client"]:
                tell(spawned=report["spawned"])
            self.monitor.begin(
                self.child.pid, list(map(printable, request["argv"])), report["spawned"]
            )
            self._supervise()
        finally:
            self._kill_all()
        self._drain()
        report["tails"] = {name: stream.save() for name, stream in self.streams.items()}
        report["said_at_stop"] = {
            name: self.streams[name].since(size) for name, size in self.sizes_at_stop.items()
        }
        digest = self.streams["stdout"].hash
        report["stdout_hash"] = digest.hexdigest() if digest else None
        return report | self.monitor.report(report["peak_bytes"])

    def _listen(self) -> None:
        wake, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self, "abandoned", True))
        self.selector.register(wake, selectors.EVENT_READ, "signal")
        self.selector.register(0, selectors.EVENT_READ, "parent")
        self.selector.register(self.socket_channel, selectors.EVENT_READ, "socket_channel")

    def _supervise(self) -> None:
        request, report = self.request, self.report
        for name in self.streams:
            self.selector.register(getattr(self.child, name), selectors.EVENT_READ, name)
        # SIGCONT reveals a suspension that came while this process was awake, not in a sleep.
        self.due = time.monotonic()
        signal.signal(
            signal.SIGCONT, lambda *_: self.monitor.load.note_oversleep(self.due, time.monotonic())
        )
        serves = request["client"]
        self.deadline = report["spawned"] + request["timeout"]
        # A launcher may exit and leave its server running.
        while not (self.childless or ("exited" in report and (not serves or report["code"]))):
            now = time.monotonic()
            if self.told_to_stop and not self.abandoned:
                self._stop_server()
                break
            if self.abandoned or now >= self.deadline:
                report["timed_out"] = not self.abandoned
                report["given_up"] = now
                return
            for name, stream in self.streams.items():
                if stream.quiet_s and now - self.last_output[name] >= stream.quiet_s:
                    self._saw_ready_line(self.last_output[name])
            self._wait(self.deadline - now)
        self._let_stragglers_finish()

    def _saw_ready_line(self, when: float) -> None:
        for stream in self.streams.values():
            stream.pattern = stream.quiet_s = None
        tell(ready_line=when)

    def _let_stragglers_finish(self) -> None:
        """Wait for processes that outlive the command, since they may still be writing a cache."""
        deadline = time.monotonic() + LINGER_S
        while not (self.childless or self.abandoned) and time.monotonic() < deadline:
            send([pid for pid in own_descendants() if self._is_idle_pool(pid)], signal.SIGKILL)
            self._all_ended(10 * TICK_S)
        if not self.childless:
            self._cut_off()

    def _cut_off(self) -> bool:
        """End what is left, and say whether SIGTERM was enough."""
        left = own_descendants()
        if not self.abandoned:
            argvs = (argv_of(pid) for pid in left if not self._is_idle_pool(pid))
            self.report.setdefault("cut_off", list(filter(None, argvs)))
        send(left, signal.SIGTERM)
        return self._all_ended(LINGER_S)

    def _is_idle_pool(self, pid: int) -> bool:
        words = read_proc(pid, "cmdline")
        return any(os.fsencode(mark) in words for mark in self.request["pools"])

    def _stop_server(self) -> None:
        self.report["stopped"] = True
        self._drain()
        self.sizes_at_stop = {name: stream.size for name, stream in self.streams.items()}
        self.report["tails_before_stop"] = {name: s.last() for name, s in self.streams.items()}
        self.report["busy"] = self._busy_processes()
        written = (files_being_written(member.pid) for member in self.monitor.tracker.living())
        self.report["writing"] = sorted({path for paths in written for path in paths})
        self.report["asked_to_stop"] = time.monotonic()
        self._ask_to_stop()
        if not self._all_ended(self.request["grace"]):
            self.report["forced"] = not self._cut_off() and "exited" not in self.report

    def _ask_to_stop(self) -> None:
        family = parents()
        for pid in [pid for pid, parent in family.items() if parent == os.getpid()]:
            ask_to_stop(pid, family)

    def _busy_processes(self) -> list[list[str]]:
        """Return the commands that are at work. Their state tells, even if they get no CPU time."""
        seen, idle = collections.Counter[tuple[str, ...]](), 0
        for _ in range(BUSY_CHECKS):
            self.monitor.tracker.look()
            working = [m for m in self.monitor.tracker.living() if is_working(m.pid)]
            seen.update(tuple(member.record["argv"]) for member in working)
            idle += not working
            if idle == 3 or self._all_ended(0.025 if working else TICK_S):
                return []
        return [list(argv) for argv, _ in seen.most_common(3) if argv]

    def _all_ended(self, patience: float) -> bool:
        deadline = time.monotonic() + patience
        while not (self.childless or self.abandoned) and (left := deadline - time.monotonic()) > 0:
            self._wait(left)
        return self.childless

    def _kill_all(self) -> None:
        deadline = time.monotonic() + KILL_PATIENCE_S
        while not self.childless and time.monotonic() < deadline:
            send(own_descendants(), signal.SIGKILL)
            self._take_events(TICK_S)

    def _drain(self) -> None:
        """Take what is in the pipes."""
        for _ in range(64):
            if not self._take_events(0):
                return

    def _wait(self, seconds: float) -> None:
        now = time.monotonic()
        self.monitor.tick(now)
        self._take_events(min(now + seconds, self.monitor.next_look) - time.monotonic())

    def _take_events(self, patience: float) -> bool:
        self.due = time.monotonic() + max(patience, 0)
        events = self.selector.select(max(patience, 0))
        now = time.monotonic()
        self.monitor.load.note_oversleep(self.due, now)
        self.due = now
        for key, _ in events:
            data = os.read(key.fd, 1 << 16)
            if not data:
                self.selector.unregister(key.fileobj)
            if key.data == "signal":
                self._reap(now)
            elif key.data == "parent":
                self.abandoned |= not data
                self.told_to_stop |= b"stop" in data
                if b"answered" in data:
                    self.deadline = now + self.request["timeout"]
            elif key.data == "socket_channel":
                for family in data:
                    self._send_socket(family)
            elif data:
                self.last_output[key.data] = now
                if self.streams[key.data].feed(data):
                    self._saw_ready_line(now)
            elif self.streams[key.data].quiet_s and "given_up" not in self.report:
                self._saw_ready_line(self.last_output[key.data])  # The stream's end ends its line.
        return bool(events)

    def _send_socket(self, family: int) -> None:
        """Send the parent a socket with which it can reach a server in a network of its own."""
        try:
            with socket.socket(family) as made:
                socket.send_fds(self.socket_channel, [b"+"], [made.fileno()])
        except OSError:
            with contextlib.suppress(OSError):
                self.socket_channel.send(b"-")

    def _reap(self, now: float) -> None:
        report = self.report
        while True:
            try:
                ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                self.childless = True
                return
            if ended is None:
                self.monitor.sample_soon()  # A child may have been stopped, or continued.
                return
            self.monitor.before_reaping(ended.si_pid, now)
            pid, status, usage = os.wait4(ended.si_pid, 0)
            # Each figure covers the children that the process had waited for.
            report["peak_bytes"] = max(report["peak_bytes"] or 0, usage.ru_maxrss * 1024)
            report["disk_read_bytes"] += usage.ru_inblock * 512
            if pid == self.child.pid and "exited" not in report:
                self.child.returncode = os.waitstatus_to_exitcode(status)
                report.update(exited=now, code=self.child.returncode)


def serve(kind: type[Supervisor]) -> None:
    line = sys.stdin.buffer.readline()
    if line.endswith(b"\n"):  # Otherwise the parent died before it had asked.
        fork_under_guard()
        tell(report=kind(json.loads(line)).run())


def main() -> None:
    serve(Supervisor)
