"""Run one command under the supervisor."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import psutil
from msgspec import Struct

from coldwarm import registry
from coldwarm.errors import ColdwarmError
from coldwarm.evidence.observed import Ending, HostLoad, SeenProcess, ServerEvents
from coldwarm.launch.builds import COMPILERS, pool_marks
from coldwarm.launch.gpu_memory import GpuMemory
from coldwarm.launch.library import stdlib_program
from coldwarm.launch.plan import Command
from coldwarm.launch.server.options import Repeats
from coldwarm.launch.server.output import exception_in

if TYPE_CHECKING:
    from coldwarm.launch.server.client import Client

SERVER_GRACE_S = 20.0
PROGRESS_EVERY_S = 1.0


class SeenCompiler(Struct):
    pid: int
    argv: list[str]
    cwd: str
    began: float
    ended: float


class Report(Struct):
    """What was seen of a start from outside. Times are on the monotonic clock."""

    refused: str | None = None  # This says why the command never started.
    spawned: float = 0.0
    entered: float | None = None  # A container's first process began at this time.
    ready: float | None = None  # Only a server has this time.
    exited: float | None = None
    code: int | None = None
    timed_out: bool = False
    given_up: float | None = None  # The start timed out, or we killed it, at this time.
    stopped: bool = False  # The server was asked to stop.
    asked_to_stop: float | None = None
    forced: bool = False  # The server did not stop, and had to be killed.
    peak_bytes: int | None = None  # This is the peak of the largest process.
    peak_tree_bytes: int | None = None
    peak_gpu_bytes: int | None = None
    disk_read_bytes: int = 0  # All processes of the start together read this much.
    tails: dict[str, str] = {}
    tails_before_stop: dict[str, str] = {}  # A server had printed this before it was stopped.
    stdout_hash: str | None = None
    compilers: list[SeenCompiler] = []
    processes: list[SeenProcess] = []
    load: HostLoad = HostLoad()
    served: ServerEvents | None = None  # Only a server has these.
    ending: Ending = Ending()


class SupervisedProcess:
    """A running start. Leaving the `with` block ends whatever is left of it.

    Its logs, which are `log` with the suffixes .stdout and .stderr, grow as it runs. The words of
    `prefix` go in front of the supervisor's command line, and must pass its open files through.
    `own_network` says that they give the start a network namespace of its own. `container` names
    the container that the command starts, which is then watched in the command's place.
    """

    def __init__(
        self,
        command: Command,
        env: Mapping[str, str],
        *,
        log: Path,
        timeout: float,
        cwd: str | None = None,
        when_answered: Callable[[int], None] | None = None,
        repeats: Repeats | None = None,
        gpu_memory: bool = False,
        prefix: Sequence[str] = (),
        own_network: bool = False,
        workers_loading: Callable[[], bool] = lambda: False,
        container: Mapping[str, str] | None = None,
    ) -> None:
        self._first: int | None = None  # This is the id of a container's first process.
        self._over, self._write_lock = threading.Event(), threading.Lock()
        self._answer: dict[str, Any] | None = None
        self._threads: list[threading.Thread] = []
        self._client: Client | None = None
        self._gpu = GpuMemory() if gpu_memory else None
        self._socket_channel, far_end = socket.socketpair()
        if command.serves:
            from coldwarm.launch.server import client  # The import is slow, so it is late.

            new_socket = self._socket_in_its_network if own_network else socket.socket
            self._client = client.Client(
                command, repeats, timeout, self._tell, self._cpu_s, new_socket, workers_loading
            )
            if when_answered:
                self._client.when_answered = lambda: when_answered(self._supervisor.pid)
        request = {
            "argv": command.argv,
            "env": dict(env),
            "wrappers": registry.wrappers(),  # These may run under a compiler's name.
            "pools": pool_marks(),  # The supervisor ends these idle workers early.
            "log": str(log),
            "timeout": timeout,
            "grace": min(SERVER_GRACE_S, timeout),
            "ready_when": command.ready_when,
            "client": os.getpid() if self._client else None,
            "socket_channel": far_end.fileno(),
            "digest": command.output.stdout,
            "compilers": COMPILERS.pattern,
            "container": container,
        }
        self._refused = self._client.refusal() if self._client and not own_network else None
        module = "container" if container else "main"
        self._command = [*prefix, *stdlib_program(f"coldwarm.launch.supervisor.{module}")]
        try:
            # The supervisor gets a session of its own, so that Ctrl-C reaches the parent alone.
            self._supervisor: subprocess.Popen[bytes] = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=cwd,
                start_new_session=True,
                pass_fds=[far_end.fileno()],
            )
        except OSError as error:
            raise ColdwarmError(f"Cannot run {self._command[0]}: {error.strerror}.") from None
        finally:
            far_end.close()
        assert self._supervisor.stdin and self._supervisor.stdout
        self._requests, self._reports = self._supervisor.stdin, self._supervisor.stdout
        self._in_thread(self._listen)
        if self._refused:
            self.kill()
            return
        if self._gpu:
            loaded = threading.Event()
            self._in_thread(self._gpu.watch, self._supervisor.pid, loaded, self._over)
            loaded.wait()
        self._tell(json.dumps(request))  # A pipe keeps the environment's secrets private.

    def __enter__(self) -> "SupervisedProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._supervisor.wait()
        self._over.wait()
        self._socket_channel.close()

    def kill(self) -> None:
        """Have every process of the start killed with SIGKILL."""
        with self._write_lock, contextlib.suppress(BrokenPipeError):
            self._requests.close()

    def reported(self) -> bool:
        """Return whether the start is over."""
        return self._over.is_set()

    def awaited(self) -> str | None:
        """Return what the client is waiting for now, as in "an answer to POST /predict"."""
        return self._client.served.awaited if self._client else None

    def wait(self, progress: Callable[[], None] = lambda: None) -> Report:
        """Wait until the start is over. Call `progress` about once a second, in this thread."""
        while not self._over.wait(PROGRESS_EVERY_S):
            progress()
        if self._refused:
            return Report(refused=self._refused)
        status = self._supervisor.wait()
        if self._answer is None or status < 0:
            under = "" if self._command[0] == sys.executable else f", under {self._command[0]},"
            raise ColdwarmError(
                f"The process that watches a start{under} ended with status {status}. "
                "If the machine is out of memory, free some and run again."
            )
        for thread in self._threads:
            thread.join(SERVER_GRACE_S)
        report = msgspec.convert(self._answer, Report)
        raised = exception_in(self._answer.get("said_at_stop", {}).values())
        report.ending = msgspec.convert({**self._answer, "raised": raised}, Ending)
        report.peak_gpu_bytes = self._gpu.peak_bytes if self._gpu else None
        if self._client and not report.refused:
            report.served = self._client.served_until(report.given_up)
            report.ready = report.served.ready
        return report

    def _in_thread(self, work: Callable[..., None], *arguments: object) -> None:
        thread = threading.Thread(target=work, args=arguments, name="coldwarm", daemon=True)
        self._threads.append(thread)
        thread.start()

    def _tell(self, line: str) -> None:
        with self._write_lock, contextlib.suppress(BrokenPipeError):
            if not self._requests.closed:
                self._requests.write(line.encode() + b"\n")
                self._requests.flush()

    def _listen(self) -> None:
        try:
            with self._reports:
                for line in self._reports:
                    with contextlib.suppress(ValueError):  # A kill cut the line short.
                        self._take(json.loads(line))
        finally:
            if self._client:
                self._client.end()
            self._over.set()

    def _take(self, message: dict[str, Any]) -> None:
        if "report" in message:
            self._answer = message["report"]
        elif "first" in message:
            self._first = message["first"]
        elif self._client and "spawned" in message:
            self._in_thread(self._client.run, message["spawned"])
        elif self._client:
            self._client.saw_ready_line(message["ready_line"])

    def _socket_in_its_network(self, family: int) -> socket.socket:
        """Have the supervisor make a socket, since a socket stays in the network of its maker."""
        self._socket_channel.send(bytes([family]))
        if not (numbers := socket.recv_fds(self._socket_channel, 1, 1)[1]):
            raise ConnectionRefusedError
        return socket.socket(fileno=numbers[0])

    def _cpu_s(self) -> float:
        used = 0.0
        with contextlib.suppress(psutil.Error):
            top = psutil.Process(self._first or self._supervisor.pid)
            for process in [top] * bool(self._first) + top.children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    used += sum(process.cpu_times()[:4])  # Its ended children count too.
        return used
