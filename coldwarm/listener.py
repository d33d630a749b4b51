"""The interface through which a run reports its progress."""

import contextlib
from collections.abc import Iterator, Sequence

from coldwarm.results.model import Run, Sample
from coldwarm.settings import Settings


class Listener:
    """A run calls these methods as it goes. This base class shows nothing."""

    is_live = False  # Only a live listener is told what the running start is doing.

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Enclose the whole run, so that a display can be opened and closed."""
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
        """The run has begun the step that `text` describes."""

    def doing(self, text: str) -> None:
        """The running start is doing this. A live listener is told about once a second."""

    def sampled(self, result_id: str, samples: Sequence[Sample]) -> None:
        """A result has gained a sample. `samples` holds all that it has so far."""

    def expect(self, seconds: float) -> None:
        """The run has about this long left."""

    def say(self, text: str) -> None:
        """Show a line that stays on the screen."""

    def closing(self) -> None:
        """The measuring is over. The cleaning and saving that follow must not be interrupted."""

    def finished(self, run: Run, settings: Settings) -> None:
        """The run has been saved, whether it is complete or not."""
