"""Spawn a program with the hook in its environment, and with nothing else changed."""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from coldwarm.errors import ColdwarmError
from coldwarm.launch import library
from coldwarm.launch.watching.relay import Relay
from coldwarm.launch.workspace import run_folder, temp_root


@contextlib.contextmanager
def hook_folder() -> Iterator[Path]:
    """Make the hook's folder. It stays while the program runs, since it is on PYTHONPATH.

    A daemon may keep that PYTHONPATH for longer. So the folder lies in a private one that is never
    removed, where no other user can put code in its place.
    """
    (private := temp_root() / f"coldwarm-watch-{os.geteuid()}").mkdir(0o700, exist_ok=True)
    found = private.lstat()
    if found.st_uid != os.geteuid() or found.st_mode & 0o077:  # A link has every permission.
        raise ColdwarmError(f"{private} is not your private folder. Remove it, or set TMPDIR.")
    with run_folder(private) as folder:
        library.install_quickly(folder / "lib")
        (folder / "logs").mkdir()
        event_file(folder).touch()
        yield folder


def event_file(folder: Path) -> Path:
    return folder / "logs" / "start.events"


class Program:
    """A running program. Without a `folder` it has no hook.

    The pipe `news` tells an observer, which may be another process, what only the parent learns.
    Its lines are "line TIME" for the match of `ready_when`, and "exit TIME STATUS".
    """

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        folder: Path | None,
        ready_when: str | None = None,
        before_exec: Callable[[], None] | None = None,
    ) -> None:
        self.argv, self.folder, self.env = argv, folder, dict(env)
        # The line would otherwise wait in a buffer.
        self.changed = {"PYTHONUNBUFFERED": "1"} if folder and ready_when else {}
        if folder:
            library.add_hook(self.env, folder / "lib", event_file(folder))
            self.env |= {"COLDWARM_DETAIL": "1", **self.changed}
        self.relay = Relay(ready_when if folder else None, lambda when: self._tell("line", when))
        self.spawned = time.monotonic()
        try:
            self.process = subprocess.Popen(
                argv,
                env=self.env,
                stdout=self.relay.inlets.get(1),
                stderr=self.relay.inlets.get(2),
                close_fds=False,
                preexec_fn=before_exec,
            )
        except OSError:
            self.relay.close()
            raise
        self.news, self._teller = os.pipe()

    def exited(self, status: int, is_hurried: Callable[[], bool] = lambda: False) -> None:
        """Pass on the rest of the program's output, and then the news of its exit."""
        when, self.process.returncode = time.monotonic(), status
        self.relay.drain(lambda: status < 0 or is_hurried())
        self._tell("exit", when, status)
        os.close(self._teller)

    def stop_recording(self) -> None:
        """Remove the event file. The hook then stops in each process that next tries to write."""
        if self.folder:
            with contextlib.suppress(OSError):
                event_file(self.folder).unlink()

    def _tell(self, *words: object) -> None:
        with contextlib.suppress(OSError):
            os.write(self._teller, f"{' '.join(map(str, words))}\n".encode())
