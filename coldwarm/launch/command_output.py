"""A command's output: its standard output and the files that the user names."""

import hashlib
import os
from dataclasses import dataclass

from coldwarm.launch import environment
from coldwarm.launch.sandbox import Sandbox

Digests = dict[str, str | None]  # A file that the start did not write has None.
Stamps = dict[str, tuple[int, int] | None]
STDOUT = "its standard output"


@dataclass(frozen=True)
class CommandOutput:
    stdout: bool = False
    files: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.stdout or bool(self.files)

    def stamps(self, sandbox: Sandbox) -> Stamps:
        """Stamp the output files, to tell old ones apart. They are the user's, so they stay."""
        return {name: _stamp(environment.fill(name, sandbox)) for name in self.files}

    def digests(self, stdout_hash: str | None, sandbox: Sandbox, before: Stamps) -> Digests:
        found: Digests = {STDOUT: stdout_hash} if self.stdout else {}
        for name, stamp in self.stamps(sandbox).items():
            found[name] = None
            if stamp and stamp != before[name]:
                with open(environment.fill(name, sandbox), "rb") as file:
                    found[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return found


def _stamp(path: str) -> tuple[int, int] | None:
    if not os.path.isfile(path):
        return None
    info = os.stat(path)
    return info.st_ctime_ns, info.st_ino
