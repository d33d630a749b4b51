"""Write the event file, to which every process of a start appends."""

from __future__ import annotations

import os
from _json import encode_basestring_ascii, make_encoder
from _thread import get_ident, get_native_id
from time import monotonic as now

from . import places

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from coldwarm.protocol import events
    from coldwarm.protocol.parts import Part
else:

    class _Events:
        """This stands in for `coldwarm.protocol.events`, and makes each event as a dict."""

        def __getattr__(self, kind):
            return lambda **fields: {"event": kind, **fields}

    events = _Events()

__all__ = ["events", "now"]

PATH = os.environ.get("COLDWARM_EVENTS")
SHORTEST_SPAN_S = 2e-4
SHORTEST_NAMED_S = 5e-3  # Shorter work counts as part of the work around it.
MOST_NAMED = 50_000  # This limit on each process keeps a long run from filling the disk.

open_parts: dict[int, list[Part]] = {}  # Each thread has a stack of the parts that it is in.
open_graphs: dict[int, list[int]] = {}  # It also has a stack of the graphs that it works on.
compiled_sources: dict[str, float] = {}  # These are the seconds spent on compiling each module.
flushers: list[Callable[[], None]] = []
compile_count = 0
stopped = False  # The event file has been removed, so nothing is recorded any more.
held: list[str] = []  # These lines wait for the next write. Only the timeline needs them.
_graph_count = 0
_named_count = 0


def emit(event: events.Event) -> None:
    hold(event)
    write_held()


def hold(event: events.Event) -> None:
    if stopped:
        return
    fields: Any = event
    graphs = open_graphs.get(get_ident())
    stamp = {"pid": os.getpid(), "tid": get_native_id(), "graph": graphs[-1] if graphs else None}
    held.append(_line({**stamp, "t": now(), **fields}) + "\n")


def write_held() -> None:
    global stopped
    lines = []
    try:
        while True:
            lines.append(held.pop())  # A pop is atomic, so no two threads take the same line.
    except IndexError:
        pass
    if PATH is None or not lines:
        return
    try:
        # The file is opened each time, since programs close descriptors that they do not know.
        file = os.open(PATH, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, "".join(reversed(lines)).encode())
        finally:
            os.close(file)
    except FileNotFoundError:
        stopped = True
    except OSError:
        pass  # The disk is full, which the parent notices.


def _line(fields: Any) -> str:
    """Encode an event in C, unless it holds what the parent could not read: NaN or a surrogate."""
    try:
        encode = make_encoder({}, str, encode_basestring_ascii, None, ":", ",", False, False, False)
        line = "".join(encode(fields, 0))
    except (TypeError, ValueError):
        return _json(fields)
    return _json(fields) if "\\ud" in line else line


def _json(value: Any) -> str:
    # The json module would import re, which costs more than the whole hook.
    if isinstance(value, str):
        return encode_basestring_ascii(value.encode(errors="backslashreplace").decode())
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(str(k))}:{_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_json, value)) + "]"
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, float):
        return repr(float(value)) if value - value == 0 else "null"
    return "null" if value is None else _json(str(value))


def enter(part: Part) -> float | None:
    """Count this thread's time as `part` from now on, and return the value to give `leave`.

    Pairs of `enter` and `leave` may nest. `observe(part=...)` makes such a pair around each call.
    """
    stack = open_parts.setdefault(get_ident(), [])
    nested = bool(stack) and stack[-1] == part
    stack.append(part)
    return None if nested else now()


def leave(began: float | None) -> None:
    """End this thread's innermost `enter`. `began` is what that call returned."""
    stack = open_parts.get(get_ident())
    if stack:  # A fork empties the stack.
        part = stack.pop()
        if began is not None:
            span(part, began)


def span(part: Part, began: float) -> None:
    """Count this thread's time since `began`, which is a value of `now()`, as `part`."""
    took = now() - began
    if took >= SHORTEST_NAMED_S and not open_graphs.get(get_ident()):
        function, where = places.users_line()
        emit(events.Span(part=part, began=began, where=where, function=function))
    elif took >= SHORTEST_SPAN_S:
        emit(events.Span(part=part, began=began))


def named(kind: events.SpanKind, part: Part, began: float, **more: Any) -> None:
    """Put the time since `began` on the timeline. `more` holds further fields of the span."""
    global _named_count
    _named_count += 1
    if _named_count <= MOST_NAMED and not stopped:
        ended = now()
        more["function"], more["where"] = places.users_line()
        emit(events.Span(kind=kind, part=part, began=began, t=ended, **more))


def inside() -> list[Part]:
    """Return the parts that this thread is in, from the outermost to the innermost."""
    return open_parts.get(get_ident(), [])


def enter_graph(name: str, is_builtin: bool = False) -> int:
    """Report that this thread begins to trace or compile the function `name`.

    Until `leave_graph`, its lookups and spans belong to that function on the timeline. It counts
    as one of its graphs, unless `is_builtin` says that it is a small operation of the framework's.
    The result is the graph's number.
    """
    global _graph_count
    _graph_count += 1
    open_graphs.setdefault(get_ident(), []).append(_graph_count)
    emit(events.Graph(name=name, where=places.users_line()[1], is_builtin=is_builtin))
    return open_graphs[get_ident()][-1]


def resume_graph(number: int) -> None:
    """Count this thread's work towards an earlier graph again, until `leave_graph`."""
    open_graphs.setdefault(get_ident(), []).append(number)


def leave_graph() -> None:
    """End this thread's innermost `enter_graph`."""
    if graphs := open_graphs.get(get_ident()):
        emit(events.GraphEnded())
        graphs.pop()


def probe_failed(what: str, error: BaseException) -> None:
    emit(events.MissingEvidence(what=what, error=f"{type(error).__name__}: {error}"))


def guarded(what: str, function: Callable[..., Any], *args: Any) -> None:
    """Run a probe's code. If it raises, the start loses evidence and the program goes on."""
    try:
        function(*args)
    except Exception as error:
        probe_failed(what, error)


def flush() -> None:
    """Call the probes' flushers, and write every event that is held."""
    for flusher in () if stopped else flushers:
        guarded(flusher.__module__, flusher)
    write_held()
