"""A command's output: its standard output and the files that the user names."""

import hashlib
import os
from dataclasses import dataclass

from coldwarm.evidence.model import Evidence
from coldwarm.launch import environment
from coldwarm.launch.sandbox import Sandbox
from coldwarm.results.model import Check

Digests = dict[str, str | None]  # None for a file that the start did not write
Stamps = dict[str, tuple[int, int] | None]
STDOUT = "its standard output"


@dataclass(frozen=True)
class CommandOutput:
    stdout: bool = False
    files: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.stdout or bool(self.files)

    def stamps(self, sandbox: Sandbox) -> Stamps:
        """The files are the user's, so an earlier start's are told apart and not removed."""
        return {name: _stamp(environment.fill(name, sandbox)) for name in self.files}

    def digests(self, evidence: Evidence, sandbox: Sandbox, before: Stamps) -> Digests:
        found: Digests = {STDOUT: evidence.stdout_hash} if self.stdout else {}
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


def check(actual: Digests, cold: Digests, other_cold: Digests) -> Check:
    """Only what two cold starts agree on can be wrong."""
    doubt = ""
    for name, digest in actual.items():
        if cold[name] is None:
            doubt = f"the cold start did not write {name}"
        elif cold[name] != other_cold.get(name):
            doubt = f"{name} differs even between two cold starts"
        elif digest != cold[name]:
            detail = f"{name} has other bytes" if digest else f"it did not write {name}"
            return Check(against="cold", outcome="different", detail=detail)
    return Check(against="cold", outcome="unchecked" if doubt else "same", detail=doubt)
