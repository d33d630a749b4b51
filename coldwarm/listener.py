"""What a run tells of itself while it goes."""

import contextlib
from collections.abc import Iterator, Sequence

from coldwarm.results.model import Run, Sample
from coldwarm.settings import Settings


class Listener:
    """Hears how a run goes. This one keeps silent."""

    is_live = False  # whether it shows what a start is doing

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        yield

    def will_run(self, starts: int, sends_requests: bool, is_prepared: bool) -> None:
        """Warn, before the first start, that a command will run about this many times."""
        if starts > 1:
            requests = ", and be sent each request many times" if sends_requests else ""
            cure = "" if is_prepared else " If it uses something up, reset that with --prepare."
            self.say(
                f"The command will run about {starts} times{requests}, on your real files.{cure}"
            )

    def step(self, text: str) -> None:
        """What is going on now."""

    def doing(self, text: str) -> None:
        """What the running start is doing, about once a second."""

    def sampled(self, result_id: str, samples: Sequence[Sample]) -> None:
        """A result has a further sample."""

    def expect(self, seconds: float) -> None:
        """About how long the run has left."""

    def say(self, text: str) -> None:
        """A line that stays."""

    def closing(self) -> None:
        """The measuring is over. What is left, cleaning and saving, must not be interrupted."""

    def finished(self, run: Run, settings: Settings) -> None:
        """The run is saved, whole or not."""
