"""A private Redis server on loopback, for a route whose cache is remote."""

import contextlib
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from coldwarm.errors import Skipped
from coldwarm.plugin import Service

PROGRAM = "redis-server"
HOST = "127.0.0.1"
TIMEOUT_S = 30.0
# The shell ends the server when its input closes, which even SIGKILL of coldwarm brings about.
WATCHDOG = '"$@" & read -r _; kill -9 $!; wait'
STORED_BYTES = (
    "local n = 0 for _, key in ipairs(redis.call('keys', '*')) do "
    "n = n + redis.call('strlen', key) end return n"
)
ADVICE = "Set TORCHINDUCTOR_REDIS_URL to your own server, and start once to fill its cache."
NOTHING_SENT = (
    "The cold start sent nothing to the server. The program's Python needs the package `redis`."
)


@dataclass(frozen=True)
class RedisServer:
    port: int
    password: str  # The entries are code, so other users of the machine must not write them.

    def stored_bytes(self) -> int:
        with socket.create_connection((HOST, self.port), TIMEOUT_S) as connection:
            connection.sendall(f'AUTH {self.password}\r\nEVAL "{STORED_BYTES}" 0\r\n'.encode())
            with connection.makefile("rb") as answers:
                welcome, count = answers.readline(), answers.readline()
        if not count.startswith(b":"):
            raise Skipped(f"{PROGRAM} answered {(welcome + count).decode(errors='replace')!r}.")
        return int(count[1:])


@contextlib.contextmanager
def service(folder: Path) -> Iterator[Service]:
    with server(folder) as made:

        def stored_bytes() -> int:
            if not (size := made.stored_bytes()):
                raise Skipped(NOTHING_SENT)
            return size

        # A release that does not know the URL must not fall back to the default port.
        url = f"redis://:{made.password}@{HOST}:{made.port}"
        address = {"URL": url, "HOST": HOST, "PORT": str(made.port)}
        env = {f"TORCHINDUCTOR_REDIS_{key}": value for key, value in address.items()}
        yield Service(env, {"REDIS_PASSWORD": made.password}, stored_bytes, ADVICE)


@contextlib.contextmanager
def server(folder: Path) -> Iterator[RedisServer]:
    """Run a server that stores nothing on disk. Its settings and its log go to `folder`."""
    if not (program := shutil.which(PROGRAM)):
        raise Skipped(f"{PROGRAM} is not on PATH. On Debian: apt-get install {PROGRAM}")
    with socket.create_server((HOST, 0)) as free:
        made = RedisServer(free.getsockname()[1], secrets.token_hex(16))
    settings, log = folder / "redis.conf", folder / "redis.log"
    settings.write_text(f'bind {HOST}\nport {made.port}\nrequirepass {made.password}\nsave ""\n')
    with (
        log.open("wb") as output,
        subprocess.Popen(
            ["/bin/sh", "-c", WATCHDOG, "sh", program, settings],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ),
    ):
        _await_ready(log)
        yield made


def _await_ready(log: Path) -> None:
    """Wait by reading the log, so that nothing is sent to another program on that port."""
    deadline = time.monotonic() + TIMEOUT_S
    while "ready to accept connections" not in (said := log.read_text(errors="replace")).lower():
        if time.monotonic() > deadline or "abort" in said.lower():
            last = said.strip().rpartition("\n")[2]
            raise Skipped(f"{PROGRAM} did not start: {last or 'it said nothing'}")
        time.sleep(0.01)
