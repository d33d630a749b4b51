"""Progress on stderr: one live line on a terminal, plain lines anywhere else."""

import contextlib
import sys
import time

from coldwarm.report.words import plain


class Progress:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._live = None
        if sys.stderr.isatty():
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

    def __enter__(self) -> "Progress":
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def step(self, text: str) -> None:
        """What is going on now."""
        if self._live:
            self._live.update(self._task, description=plain(text), refresh=True)
        else:
            self.say(f"[{time.monotonic() - self._began:4.0f} s] {text}")

    def say(self, text: str) -> None:
        """A line that stays."""
        with contextlib.suppress(OSError):  # a closed terminal must not end a run
            print(plain(text), file=sys.stderr, flush=True)
