"""Ask a running server's Python processes for their sources and the state of their generators."""

import contextlib
import json
import signal
import time
from importlib.resources import files
from pathlib import Path

import psutil

from coldwarm import registry
from coldwarm.experiments.session import Session
from coldwarm.launch.supervisor import tree

SIGNAL = signal.SIGRTMAX - 3
PATIENCE_S = 2.0
States = set[tuple[str, str]]  # Each is a module's name, and the hash of its generator's state.


class Inquiry:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._folder: Path | None = None
        self.real: list[States] = []
        self.copies: list[States] = []
        self.sources: set[str] = set()  # These files of the user's were imported.
        self.was_answered = False

    @property
    def prelude(self) -> str:
        self._folder = self._folder or self._session.workspace.new_folder()
        source = (files(__package__) / "introspection.py").read_text(encoding="utf-8")
        known = {k: v for each in registry.integrations() for k, v in each.generators.items()}
        return f"{source}\n\nreport_on({SIGNAL}, {str(self._folder)!a}, {known!a})"

    def ask_real_start(self, supervisor: int) -> None:
        self.real.append(self._ask(supervisor))

    def ask_copy(self, supervisor: int) -> None:
        self.copies.append(self._ask(supervisor))

    def shared_generators(self) -> list[str] | None:
        return shared(self.real, self.copies)

    @staticmethod
    def processes_below(supervisor: int) -> list[int]:
        with contextlib.suppress(psutil.Error):
            return [each.pid for each in psutil.Process(supervisor).children(recursive=True)]
        return []

    def _ask(self, supervisor: int) -> States:
        assert self._folder
        asked = [pid for pid in self.processes_below(supervisor) if tree.handles(pid, SIGNAL)]
        tree.send(asked, SIGNAL)
        deadline = time.monotonic() + PATIENCE_S
        while len(paths := list(self._folder.glob("*.json"))) < len(asked):
            if time.monotonic() > deadline:
                break
            time.sleep(0.005)
        states: States = set()
        self.was_answered |= bool(paths)
        for path in paths:
            report = json.loads(path.read_text())
            path.unlink()
            states.update(report["generators"].items())
            self.sources.update(report["sources"])
        return states


def shared(real: list[States], copies: list[States]) -> list[str] | None:
    """Return the modules whose generator is in one state in two copies, but not in two real starts.

    None means that one of those starts did not say.
    """
    if len(real) < 2 or len(copies) < 2 or not all([*real[:2], *copies[:2]]):
        return None
    seeded = {name for name, _ in real[0] & real[1]}
    return sorted({name for name, _ in copies[0] & copies[1]} - seeded)
