"""What a start is doing now, from its event file as it grows."""

from pathlib import Path

import msgspec

MOST_BYTES = 1 << 20  # read at one look; a start that writes more is caught up with later
NOTHING_NAMED = "running"


class _Line(msgspec.Struct):
    """The fields of an event that are needed here."""

    event: str
    pid: int
    tid: int
    t: float
    graph: int | None = None
    kind: str = ""
    name: str | None = None
    began: float = 0.0
    unfinished: bool = False
    other: int | None = None
    child: int | None = None
    helper: bool = False


class ActivityReader:
    """Make one for each start. It reads each line once."""

    def __init__(self, events: Path) -> None:
        self._path, self._offset = events, 0
        self._open: dict[tuple[int, int, float], str] = {}  # by thread and beginning
        self._graphs: dict[tuple[int, int], tuple[int, float]] = {}  # each thread's open one
        self._names: dict[int | None, str] = {}  # of children
        self._helpers: set[int | None] = set()
        self._began = False

    def now(self) -> str:
        """As in "importing numpy" or "compiling graph 3"; "" before any Python has begun."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                data = file.read(MOST_BYTES)
        except OSError:
            return ""  # it is over
        whole = data.rfind(b"\n") + 1
        self._offset += whole or (len(data) if len(data) == MOST_BYTES else 0)
        for line in data[:whole].splitlines():
            try:
                self._take(msgspec.json.decode(line, type=_Line))
            except msgspec.DecodeError:
                continue  # the start's evidence will say so
        latest = max(self._open, key=lambda key: key[2], default=None)
        return self._open[latest] if latest else NOTHING_NAMED if self._began else ""

    def _take(self, line: _Line) -> None:
        self._began = True
        thread = line.pid, line.tid
        if line.event == "Child" and line.helper:
            self._helpers.add(line.child)
        if line.pid in self._helpers:
            return
        if line.event == "Graph" and line.graph:
            self._close_graph(thread)
            self._graphs[thread] = line.graph, line.t
            self._open[(*thread, line.t)] = f"compiling graph {line.graph}"
        elif line.event == "GraphEnded":
            self._close_graph(thread)
        elif line.event != "Span":
            return
        elif line.kind == "spawn":
            self._names[line.other] = line.name or ""
        elif line.kind == "end" and line.pid == line.tid:
            self._forget(line.pid)
        elif not line.unfinished:
            self._open.pop((*thread, line.began), None)
            if line.kind == "child":
                self._forget(line.other)
        elif line.kind == "import":
            self._open[(*thread, line.began)] = f"importing {line.name}"
        elif line.kind == "child" and line.graph is None:
            name = line.name or self._names.get(line.other) or "a child"
            self._open[(*thread, line.began)] = f"waiting for {name}"

    def _close_graph(self, thread: tuple[int, int]) -> None:
        if graph := self._graphs.pop(thread, None):
            self._open.pop((*thread, graph[1]), None)

    def _forget(self, pid: int | None) -> None:
        self._open = {key: text for key, text in self._open.items() if key[0] != pid}
