"""The event file, and the means by which probes wrap a library's functions.

Every process of a start appends JSON lines to one file; `coldwarm.protocol.events` has their types.
Times are on the monotonic clock, which all processes share.
"""

from __future__ import annotations

import os
from _json import encode_basestring_ascii
from _thread import get_ident
from time import monotonic as now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

__all__ = ["now"]

PATH = os.environ.get("COLDWARM_EVENTS")
DETAIL = bool(os.environ.get("COLDWARM_DETAIL"))  # an untimed start, which records whole keys
SHORTEST_SPAN_S = 2e-4

open_parts: dict[int, list[str]] = {}  # for each thread, the kinds of work that it is inside
compiled_sources: dict[str, float] = {}  # modules that had no bytecode, and what each cost
flushers: list[Callable[[], None]] = []
compile_count = 0


def emit(event: str, **fields: Any) -> None:
    if PATH is None:
        return
    line = _json({"event": event, "pid": os.getpid(), "t": now(), **fields}) + "\n"
    try:
        # Opened each time, since programs close descriptors that they do not know.
        file = os.open(PATH, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, line.encode())
        finally:
            os.close(file)
    except OSError:
        pass  # the start is over, or the disk is full, which the parent finds for itself


def _json(value: Any) -> str:
    # The json module would import re, which costs more than the whole hook.
    if isinstance(value, str):
        return encode_basestring_ascii(value.encode(errors="replace").decode())
    if isinstance(value, dict):
        return "{" + ",".join(f"{_json(str(k))}:{_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_json, value)) + "]"
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, float):
        return repr(float(value)) if value - value == 0 else "null"
    return "null" if value is None else _json(str(value))


def lookup(layer: str, outcome: str, **fields: Any) -> None:
    """One question to a cache: "hit", "miss", "bypass", or "off" where it is switched off."""
    global compile_count
    compile_count += 1
    emit("lookup", layer=layer, outcome=outcome, **fields)


def note(kind: str, **fields: Any) -> None:
    global compile_count
    compile_count += kind in ("graph", "autotune")
    emit("note", kind=kind, **fields)


def blind(what: str, error: BaseException) -> None:
    emit("note", kind="blind", name=what, text=f"{type(error).__name__}: {error}")


def flush() -> None:
    """Write what the probes can only read on request."""
    for flusher in flushers:
        guarded(flusher.__module__, flusher)


def flush_on_request(flusher: Callable[[], None]) -> None:
    if not flushers:
        observe(os, "_exit", before=lambda call: flush())
    flushers.append(flusher)


def enter(part: str) -> float | None:
    stack = open_parts.setdefault(get_ident(), [])
    nested = bool(stack) and stack[-1] == part
    stack.append(part)
    return None if nested else now()


def leave(began: float | None) -> None:
    stack = open_parts.get(get_ident())
    if stack:  # a fork empties it
        part = stack.pop()
        if began is not None and now() - began >= SHORTEST_SPAN_S:
            emit("span", part=part, began=began)


def inside() -> list[str]:
    return open_parts.get(get_ident(), [])


def guarded(what: str, function: Callable[..., Any], *args: Any) -> None:
    """Run a probe's code. If a library has changed, lose the evidence and not the program."""
    try:
        function(*args)
    except Exception as error:
        blind(what, error)


class Call:
    """One call of an observed function."""

    result: Any = None
    error: BaseException | None = None

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs

    def __getitem__(self, name: str) -> Any:
        """The argument of that name, wherever this version of the library takes it."""
        if name in self.kwargs:
            return self.kwargs[name]
        function = self.function
        while hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        return self.args[function.__code__.co_varnames.index(name)]


def observe(
    owner: Any,
    name: str,
    *,
    part: str | None = None,
    before: Callable[[Call], object] | None = None,
    after: Callable[[Call], object] | None = None,
    optional: bool = False,
) -> None:
    """Wrap a function of a module or class: book its time to `part`, and report its calls.

    Without an `optional` function only detail is lost; without any other, the proof is.
    """
    if optional and name not in vars(owner):
        return
    original = vars(owner)[name]
    binder = type(original) if isinstance(original, staticmethod | classmethod) else None
    function = original.__func__ if binder else original

    def report(listener: Callable[[Call], object] | None, call: Call) -> None:
        try:
            if listener:
                listener(call)
        except Exception as error:
            if not optional:
                blind(f"{owner.__name__}.{name}", error)

    def observed(*args: Any, **kwargs: Any) -> Any:
        call = Call(function, args, kwargs)
        report(before, call)
        began = enter(part) if part else None
        try:
            call.result = function(*args, **kwargs)
            return call.result
        except BaseException as error:
            call.error = error
            raise
        finally:
            if part:
                leave(began)
            report(after, call)
            call.error = None  # or its traceback would keep this frame alive

    for attribute in ("__module__", "__name__", "__qualname__", "__doc__", "cache_clear"):
        if hasattr(function, attribute):
            setattr(observed, attribute, getattr(function, attribute))
    vars(observed)["__wrapped__"] = function
    setattr(owner, name, binder(observed) if binder else observed)


_folders: set[tuple[str, str | None]] = set()


def folder(cache: str, path: Any) -> None:
    """Say where a cache really is: programs and frameworks override the variables."""
    path = None if path is None else str(path)
    if (cache, path) not in _folders:
        _folders.add((cache, path))
        local = path is not None and "://" not in path
        emit("folder", cache=cache, path=os.path.realpath(path) if path and local else path)
