"""What a start is doing now, from its event file as it grows."""

from pathlib import Path

from coldwarm.launch.gather import decode_event
from coldwarm.protocol import events

MOST_BYTES = 1 << 20  # One call reads at most this much, and later calls catch up.
NOTHING_NAMED = "running"


class ActivityReader:
    """Follows the event file of one start, and reads each line once."""

    def __init__(self, event_file: Path) -> None:
        self._path, self._offset = event_file, 0
        # Each open activity has its beginning and its text. A graph's key holds no time, since
        # a thread works on one graph at once.
        self._open: dict[tuple[int, int, float | None], tuple[float, str]] = {}
        self._names: dict[int | None, str] = {}  # These are the names of child processes.
        self._helpers: set[int | None] = set()

    def now(self) -> str:
        """Return a text such as "importing numpy", or "" if no Python process has begun."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                data = file.read(MOST_BYTES)
        except OSError:
            return ""  # The start is over.
        whole = data.rfind(b"\n") + 1
        self._offset += whole or (len(data) if len(data) == MOST_BYTES else 0)
        for line in data[:whole].splitlines():
            self._take(decode_event(line))
        if self._open:
            return max(self._open.values())[1]
        return NOTHING_NAMED if self._offset else ""

    def _take(self, event: events.Event) -> None:
        if isinstance(event, events.Child) and event.helper:
            self._helpers.add(event.child)
        if event.pid in self._helpers:
            return
        if isinstance(event, events.Graph) and event.graph:
            self._open[event.pid, event.tid, None] = event.t, f"compiling graph {event.graph}"
        elif isinstance(event, events.GraphEnded):
            self._open.pop((event.pid, event.tid, None), None)
        elif isinstance(event, events.Span):
            self._take_span(event)

    def _take_span(self, span: events.Span) -> None:
        key = span.pid, span.tid, span.began
        if span.kind == "spawn":
            self._names[span.other] = span.name
        elif span.kind == "end" and span.pid == span.tid:
            self._forget(span.pid)
        elif not span.unfinished:
            self._open.pop(key, None)
            if span.kind == "child":
                self._forget(span.other)
        elif span.kind == "import":
            self._open[key] = span.began, f"importing {span.name}"
        elif span.kind == "child" and span.graph is None:
            name = span.name or self._names.get(span.other) or "a child"
            self._open[key] = span.began, f"waiting for {name}"

    def _forget(self, pid: int | None) -> None:
        self._open = {key: each for key, each in self._open.items() if key[0] != pid}
