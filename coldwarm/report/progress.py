"""Progress on standard error: lines that are redrawn on a terminal, and a log anywhere else."""

import contextlib
import sys
import time
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.live import Live
from rich.text import Text

from coldwarm.judge import verdict
from coldwarm.judge.statistics import median
from coldwarm.listener import Listener
from coldwarm.results.model import Sample
from coldwarm.value_text import counted, printable, seconds

MOST_ROWS = 12


class Progress(Listener):
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._live: Live | None = None
        self._step, self._doing, self._due = "Planning", "", 0.0
        self._rows: dict[str, str] = {}

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        if not sys.stderr.isatty():
            yield
            return
        # The display is redrawn seldom, since it shares the CPUs with a timed start.
        self._live = Live(
            console=Console(stderr=True),
            get_renderable=self._lines,
            transient=True,
            refresh_per_second=1,
            redirect_stdout=False,
        )
        self.is_live = True
        with self._live:
            yield

    def _lines(self) -> Text:
        minutes, rest = divmod(int(time.monotonic() - self._began), 60)
        activity = ", ".join(filter(None, [self._step, self._doing]))
        now = f"{minutes}:{rest:02} {activity}{self._time_left()}"
        rows = list(self._rows.values())[-MOST_ROWS:]
        return Text("\n".join(map(printable, [*rows, now])))

    def step(self, text: str) -> None:
        self._step, self._doing = text, ""
        if self._live:
            self._live.refresh()
        else:
            self._log(text + self._time_left())

    def doing(self, text: str) -> None:
        self._doing = text

    def sampled(self, result_id: str, samples: Sequence[Sample]) -> None:
        cold = median(each.cold.ready_s for each in samples if each.cold)
        warm = median(each.warm.ready_s for each in samples if each.warm)
        if found := verdict.worst(each.verdict for each in samples):
            times = f"{seconds(cold)} cold and {seconds(warm)} warm" if cold else seconds(warm)
            row = f"{result_id}: {found}, {times}, after {counted(len(samples), 'sample')}"
            self._rows[result_id] = row
            if not self._live:
                self._log(row)

    def expect(self, seconds: float) -> None:
        self._due = time.monotonic() + seconds

    def _time_left(self) -> str:
        left = self._due - time.monotonic()
        about = f"{round(left / 5) * 5} s" if left < 90 else f"{left / 60:.0f} min"
        return f" (about {about} left)" if left >= 5 else ""

    def _log(self, text: str) -> None:
        self.say(f"[{time.monotonic() - self._began:4.0f} s] {text}")

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError):  # A closed terminal must not end a run.
            print(printable(text), file=sys.stderr, flush=True)
