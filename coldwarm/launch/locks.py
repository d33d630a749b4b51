"""Keep two runs, of any users, from timing at once.

A run of the whole machine holds the machine's lock and every GPU's. A run of one GPU holds that
GPU's lock, and takes it while it holds the machine's, so neither kind can slip past the other.
"""

import contextlib
import os
import pwd
import re
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from coldwarm.errors import BadInput, ColdwarmError

POLL_S = 0.1
Say = Callable[[str], None]


class Busy(ColdwarmError):
    def __init__(self, state: str, waited_s: float) -> None:
        super().__init__(
            f"Gave up after {waited_s:g} s: {state}. Wait for that run, or raise --lock-timeout."
        )
        self.state = state


def lock_folder() -> Path:
    """Return the folder of the locks. All users share it, so it is not sticky nor under TMPDIR."""
    folder = Path(os.environ.get("COLDWARM_LOCK_DIR") or "/tmp/coldwarm-locks")
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o777)
    return folder


def timing_lock(gpu: str | None, timeout: float | None, say: Say) -> contextlib.ExitStack:
    """Lock the whole machine, or only the GPU with this UUID, until the returned context ends."""

    def attempt(held: contextlib.ExitStack) -> None:
        folder = lock_folder()
        with contextlib.ExitStack() as gate:
            (gate if gpu else held).enter_context(hold(folder / "machine.lock"))
            own = [folder / f"gpu-{re.sub(r'[^A-Za-z0-9-]', '_', gpu)}.lock"] if gpu else []
            for path in own or sorted(folder.glob("gpu-*.lock")):
                held.enter_context(hold(path))

    try:
        return _wait(attempt, timeout, say)
    except OSError as error:
        raise ColdwarmError(
            f"Cannot use the lock {error.filename}: {error.strerror}. Let all users write to its "
            "folder, name another in COLDWARM_LOCK_DIR, or use --lock none."
        ) from None


def keep_lock(folder: Path, timeout: float | None, say: Say) -> contextlib.ExitStack:
    """Take the lock of a --keep folder. It is held until the returned context ends."""

    def attempt(held: contextlib.ExitStack) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        held.enter_context(hold(folder / ".coldwarm.lock"))

    try:
        return _wait(attempt, timeout, say)
    except OSError as error:
        raise BadInput(
            f"Cannot keep sandboxes in {folder}: {error.strerror}. Give --keep another folder."
        ) from None


def holder(lock: Path) -> str:
    try:
        with open(os.open(f"{lock}.holder", os.O_RDONLY | os.O_NOFOLLOW), errors="replace") as file:
            return "".join(filter(str.isprintable, file.read(200))) or "another run"
    except OSError:
        return "another run"


def _wait(
    attempt: Callable[[contextlib.ExitStack], None], timeout: float | None, say: Say
) -> contextlib.ExitStack:
    began, told = time.monotonic(), None
    while True:
        try:
            with contextlib.ExitStack() as held:
                attempt(held)
                return held.pop_all()
        except Timeout as busy:
            who = holder(Path(busy.lock_file))
            if timeout is not None and time.monotonic() - began >= timeout:
                raise Busy(f"{busy.lock_file} is held by {who}", timeout) from None
            if who != told:
                say(f"Waiting for {who}, which holds {busy.lock_file}")
            told = who
            time.sleep(POLL_S)


@contextlib.contextmanager
def hold(path: Path) -> Iterator[None]:
    """Take a lock and leave a note for `holder`, or raise filelock's Timeout at once."""
    with FileLock(path, timeout=0, mode=0o666):
        note = Path(f"{path}.holder")
        with contextlib.suppress(OSError):  # The lock works without its note.
            note.unlink(missing_ok=True)
            with note.open("x") as file:
                os.fchmod(file.fileno(), 0o644)
                file.write(f"{_user()}'s run (pid {os.getpid()}, since {datetime.now():%H:%M:%S})")
        yield


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"user {os.getuid()}"
