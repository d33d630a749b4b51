"""Progress on stderr: one live line on a terminal, plain lines anywhere else."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from coldwarm.report.words import plain
from coldwarm.results.model import Run
from coldwarm.settings import Settings


class Listener:
    """Hears how a run goes. This one keeps silent."""

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        yield

    def step(self, text: str) -> None:
        """What is going on now."""

    def say(self, text: str) -> None:
        """A line that stays."""

    def closing(self) -> None:
        """The measuring is over. What is left, cleaning and saving, must not be interrupted."""

    def finished(self, run: Run, settings: Settings) -> None:
        """The run is saved, whole or not."""


class Progress(Listener):
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._live: Any = None

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        if not sys.stderr.isatty():
            yield
            return
        from rich import progress
        from rich.console import Console

        # Redrawn seldom, since it shares the CPUs with a timed start.
        self._live = progress.Progress(
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=1,
            redirect_stdout=False,
        )
        self._task = self._live.add_task("Planning", total=None)
        with self._live:
            yield

    def step(self, text: str) -> None:
        if self._live:
            self._live.update(self._task, description=plain(text), refresh=True)
        else:
            self.say(f"[{time.monotonic() - self._began:4.0f} s] {text}")

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a closed terminal must not end a run
            print(plain(text), file=sys.stderr, flush=True)
