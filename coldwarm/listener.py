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
