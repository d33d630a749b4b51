"""Progress on stderr: one live line on a terminal, plain lines anywhere else."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import Any

from coldwarm.listener import Listener
from coldwarm.report.words import plain


class Progress(Listener):
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._live: Any = None
        self._step, self._due = "", 0.0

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
        self.is_live = True
        with self._live:
            yield

    def step(self, text: str) -> None:
        self._step = text
        if self._live:
            self.doing("")
        else:
            self.say(f"[{time.monotonic() - self._began:4.0f} s] {text}{self._left()}")

    def doing(self, text: str) -> None:
        line = f"{self._step}{text and ', '}{text}{self._left()}"
        self._live.update(self._task, description=plain(line), refresh=not text)

    def expect(self, seconds: float) -> None:
        self._due = time.monotonic() + seconds

    def _left(self) -> str:
        left = self._due - time.monotonic()
        if left < 5:
            return ""
        return (
            f" (about {f'{round(left / 5) * 5} s' if left < 90 else f'{left / 60:.0f} min'} left)"
        )

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a closed terminal must not end a run
            print(plain(text), file=sys.stderr, flush=True)
