"""Handle the signals that ask coldwarm to stop."""

import contextlib
import signal
from collections.abc import Callable, Iterator

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def on_stop(handler: Callable[..., None]) -> Iterator[None]:
    """Call `handler` on each stop signal while the block runs."""
    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    for number, previous in before.items():
        # nohup ignores SIGHUP on purpose. An ignored SIGINT only marks a background job.
        if (number, previous) != (signal.SIGHUP, signal.SIG_IGN):
            signal.signal(number, handler)
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


def ignore_stop() -> None:
    """Ignore the stop signals until the end of the enclosing `on_stop` block."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
