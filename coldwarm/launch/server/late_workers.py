"""Tell from a running start's event file whether a worker of its server is still loading."""

import time
from collections.abc import Callable
from pathlib import Path

import psutil

from coldwarm.launch.gather import decode_event
from coldwarm.launch.supervisor import tree
from coldwarm.protocol import events
from coldwarm.timeline import workers

WANTED = (b'"ProcessStarted"', b'"Accepting"', b'"starter"')
NEXT_FORK_S = 0.25  # A master may pause for up to this long between two workers.


def _exists(pid: int) -> bool:
    """A worker in a PID namespace, as for a snapshot, reports the id that it has there."""
    return psutil.pid_exists(pid) or pid in map(tree.inner_pid, tree.own_descendants())


def any_loading(event_file: Path, exists: Callable[[int], bool] = _exists) -> bool:
    try:
        with event_file.open("rb") as file:
            found = [decode_event(line) for line in file if any(word in line for word in WANTED)]
    except OSError:
        return False  # The start is over.
    return any(
        time.monotonic() < each.began + NEXT_FORK_S or (each.ready is None and exists(each.pid))
        for each in workers.among(
            (each for each in found if isinstance(each, events.ProcessStarted)),
            (each for each in found if isinstance(each, events.Span)),
            (each for each in found if isinstance(each, events.Accepting)),
        )
    )


def only_listens(event_file: Path) -> bool:
    """Return whether a process has opened a port, and none takes its connections yet."""
    try:
        recorded = event_file.read_bytes()
    except OSError:
        return False
    return b'"kind":"listen"' in recorded and b'"Accepting"' not in recorded
