"""Run one command under the supervisor."""

import json
import select
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from coldwarm.errors import ColdwarmError
from coldwarm.launch.builds import COMPILERS

PACKAGE_PARENT = str(Path(__file__).parents[2])
SUPERVISOR = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from coldwarm.launch.supervisor.main import main; main()"
)
SERVER_GRACE_S = 20.0


class SeenCompiler(Struct):
    pid: int
    argv: list[str]
    cwd: str
    began: float
    ended: float


class Report(Struct):
    """What the supervisor saw. Times are on the monotonic clock."""

    refused: str | None = None  # why the command never started
    spawned: float = 0.0
    ready: float | None = None  # for a server
    exited: float | None = None
    code: int | None = None
    timed_out: bool = False
    stopped: bool = False  # a server that was asked to stop
    forced: bool = False  # and that had to be killed
    peak_bytes: int | None = None
    disk_read_bytes: int = 0
    tails: dict[str, str] = {}
    stdout_hash: str | None = None
    compilers: list[SeenCompiler] = []


class Process:
    """A running start. Leaving the `with` block ends whatever is left of it."""

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        log: Path,
        timeout: float,
        wrappers: Sequence[str] = (),
        pools: Sequence[str] = (),
        ready_when: str | None = None,
        ready_port: int | None = None,
        digest: bool = False,
    ) -> None:
        request = {
            "argv": list(argv),
            "env": dict(env),
            "wrappers": list(wrappers),  # programs that may run under a compiler's name
            "pools": list(pools),  # marks in the command lines of a compiler's idle workers
            "log": str(log),
            "timeout": timeout,
            "grace": min(SERVER_GRACE_S, timeout),
            "ready_when": ready_when,
            "ready_port": ready_port,
            "digest": digest,
            "compilers": COMPILERS.pattern,
        }
        # In a session of its own, so that Ctrl-C reaches the parent alone.
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", "-B", "-c", SUPERVISOR, PACKAGE_PARENT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._supervisor.stdin and self._supervisor.stdout
        self._requests, self._reports = self._supervisor.stdin, self._supervisor.stdout
        # Through a pipe, since the environment may hold secrets.
        self._requests.write(json.dumps(request).encode() + b"\n")
        self._requests.flush()

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._reports.close()
        self._supervisor.wait()

    def kill(self) -> None:
        """Have every process of the start killed with SIGKILL."""
        self._requests.close()

    def reported(self) -> bool:
        """Whether the start is over. The supervisor lasts until a long report is read."""
        return bool(select.select([self._reports], [], [], 0)[0])

    def wait(self) -> Report:
        answer = self._reports.read()
        if not answer:
            raise ColdwarmError(
                f"The process that watches a start ended with status {self._supervisor.wait()}. "
                "If the machine is out of memory, free some and run again."
            )
        return msgspec.convert(json.loads(answer), Report)
