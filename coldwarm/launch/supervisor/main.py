"""Spawn, wait, stop."""

import contextlib
import ctypes
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import time
from typing import Any

from coldwarm.protocol.resolution import LONGEST_LOOK_AWAY_S

from .compilers import Compilers
from .stream import Stream
from .tree import ask_to_stop, descendants, parents, read_proc, send

PR_SET_CHILD_SUBREAPER = 36
TICK_S = 0.01
IDLE_SHARE = 100  # pause this many times as long as a look at the processes took
LINGER_S = 2.0


def port_is_open(port: int) -> bool:
    for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        with contextlib.suppress(OSError), socket.socket(family) as probe:
            probe.settimeout(0.2)
            probe.connect((host, port))
            if probe.getsockname() != probe.getpeername():  # TCP can connect to itself
                return True
    return False


class Supervisor:
    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.report: dict[str, Any] = {}
        self.selector = selectors.DefaultSelector()
        self.compilers = Compilers(request["compilers"], request["wrappers"])
        self.streams = {
            name: Stream(f"{request['log']}.{name}", request["ready_when"], request["digest"])
            for name in ("stdout", "stderr")
        }
        self.abandoned = False
        self.childless = False

    def run(self) -> dict[str, Any]:
        request, report = self.request, self.report
        if request["ready_port"] and port_is_open(request["ready_port"]):
            return {"refused": f"port {request['ready_port']} is in use before the command starts"}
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
            self._supervise()
        finally:
            self._kill_all()
        for _ in range(64):  # what is left in the pipes
            self._wait(0)
        report["tails"] = {name: stream.save() for name, stream in self.streams.items()}
        digest = self.streams["stdout"].hash
        report["stdout_hash"] = digest.hexdigest() if digest else None
        report["compilers"] = list(self.compilers.found.values())
        return report

    def _listen(self) -> None:
        wake, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: setattr(self, "abandoned", True))
        self.selector.register(wake, selectors.EVENT_READ, "signal")
        self.selector.register(0, selectors.EVENT_READ, "parent")

    def _supervise(self) -> None:
        request, report = self.request, self.report
        for name in self.streams:
            self.selector.register(getattr(self.child, name), selectors.EVENT_READ, name)
        serves = request["ready_when"] or request["ready_port"]
        deadline = report["spawned"] + request["timeout"]
        next_look = 0.0
        # A launcher may exit and leave its server running.
        while not (self.childless or ("exited" in report and (not serves or report["code"]))):
            now = time.monotonic()
            if self.abandoned or now >= deadline:
                report["timed_out"] = not self.abandoned
                return
            if now >= next_look:
                cost = time.process_time()
                if request["ready_port"] and port_is_open(request["ready_port"]):
                    report.setdefault("ready", time.monotonic())
                self.compilers.look()
                # Costly looks come less often, but a short command is watched closely throughout.
                pause = IDLE_SHARE * (time.process_time() - cost)
                pause = min(pause, (now - report["spawned"]) / 20, LONGEST_LOOK_AWAY_S)
                next_look = now + max(TICK_S, pause)
            if "ready" in report:
                self._stop_server()
                break
            self._wait(min(next_look, deadline) - now)
        self._let_stragglers_finish()

    def _let_stragglers_finish(self) -> None:
        """A process that outlives the command may still be writing a cache; an idle pool is not."""
        deadline = time.monotonic() + LINGER_S
        while not (self.childless or self.abandoned) and time.monotonic() < deadline:
            left = descendants(os.getpid(), parents())
            send([pid for pid in left if self._is_idle_pool(pid)], signal.SIGKILL)
            self._all_ended(10 * TICK_S)
        if not self.childless:
            send(descendants(os.getpid(), parents()), signal.SIGTERM)
            self._all_ended(LINGER_S)

    def _is_idle_pool(self, pid: int) -> bool:
        words = read_proc(pid, "cmdline")
        return any(os.fsencode(mark) in words for mark in self.request["pools"])

    def _stop_server(self) -> None:
        family, grace = parents(), self.request["grace"]
        self.report["stopped"] = True
        for pid in [pid for pid, parent in family.items() if parent == os.getpid()]:
            ask_to_stop(pid, family)
        if not self._all_ended(grace):
            send(descendants(os.getpid(), parents()), signal.SIGTERM)
            self.report["forced"] = not self._all_ended(LINGER_S) and "exited" not in self.report

    def _all_ended(self, patience: float) -> bool:
        deadline = time.monotonic() + patience
        while not (self.childless or self.abandoned) and time.monotonic() < deadline:
            self._wait(TICK_S)
        return self.childless

    def _kill_all(self) -> None:
        deadline = time.monotonic() + 30  # a process in a driver call may take its time
        while not self.childless and time.monotonic() < deadline:
            send(descendants(os.getpid(), parents()), signal.SIGKILL)
            self._wait(TICK_S)

    def _wait(self, seconds: float) -> None:
        for key, _ in self.selector.select(max(seconds, 0)):
            now = time.monotonic()
            data = os.read(key.fd, 1 << 20)
            if not data:
                self.selector.unregister(key.fileobj)
                self.abandoned |= key.data == "parent"
            elif key.data == "signal":
                self._reap(now)
            elif key.data in self.streams and self.streams[key.data].feed(data):
                self.report.setdefault("ready", now)

    def _reap(self, now: float) -> None:
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                self.childless = True
                return
            if pid == 0:
                return
            if pid == self.child.pid:
                self.child.returncode = os.waitstatus_to_exitcode(status)
                self.report.update(
                    exited=now,
                    code=self.child.returncode,
                    peak_bytes=usage.ru_maxrss * 1024,
                    disk_read_bytes=usage.ru_inblock * 512,
                )


def main() -> None:
    line = sys.stdin.buffer.readline()
    if line.endswith(b"\n"):  # else the parent died before it had asked
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        report = Supervisor(json.loads(line)).run()
        with contextlib.suppress(BrokenPipeError), open(1, "w", closefd=False) as parent:
            json.dump(report, parent)
