"""Put the hook in place in this process."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from _thread import get_native_id

from . import Call, bytecode, imports, log, note, observe, places, waits
from .log import events
from .table import CACHE_VARIABLES, PROBES, TIMERS
from .wrapping import wrap_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .wrapping import Function

SHORTEST_COLLECTION_S = 2e-3

_awaited: set[str] = set()  # These modules are to be wrapped or probed once they are imported.
_forking_thread: int | None = None
_collecting_since = 0.0


def install() -> None:
    PROBES.setdefault("subprocess", []).append((f"{__package__}.children", "watch"))
    PROBES.setdefault("zipimport", []).append((bytecode.__name__, "watch_archives"))
    _announce()
    if os.environ.get("COLDWARM_STACKS"):
        from . import stacks

        stacks.start()
        observe(type(os.environ), "__setitem__", before=_variable_set, optional=True)
    os.register_at_fork(before=_forking, after_in_child=_announce)
    _awaited.update(PROBES, TIMERS, waits.WRAPPERS)
    imports.watch(_awaited, _attach)
    bytecode.watch()
    observe(type(os.environ), "setdefault", before=_default_given, optional=True)
    gc.callbacks.append(_collecting)
    atexit.register(log.flush)
    atexit.register(_end_without_threads)
    wrap_path(atexit, "register", _keeping_ours_first)
    for name in _awaited & sys.modules.keys():
        _attach(name)


def _forking() -> None:
    global _forking_thread
    _forking_thread = get_native_id()


def _announce() -> None:
    for stack in log.open_parts.values():
        stack.clear()
    for state in (log.open_graphs, log.held, waits.waiting):
        state.clear()
    log.emit(
        events.ProcessStarted(
            ppid=os.getppid(),
            argv=tuple(sys.orig_argv),
            rank=os.environ.get("RANK"),
            forked_by=_forking_thread,
            python=sys.version.split()[0],
            home=os.environ.get("HOME"),
            cache_home=os.environ.get("XDG_CACHE_HOME"),
        )
    )


def _default_given(call: Call) -> None:
    """Report a folder that the program gives as a default, which the sandbox's variable hides."""
    if cache := CACHE_VARIABLES.get(call["key"]):
        log.emit(events.FolderGiven(cache=cache, variable=call["key"], path=str(call["value"])))


def _variable_set(call: Call) -> None:
    """Report a variable that the program points into the temp folder."""
    if call["value"].startswith(os.environ["TMPDIR"] + "/"):
        setter = sys._getframe(1)
        while setter.f_back and setter.f_code.co_filename.startswith((places.OURS, "<frozen")):
            setter = setter.f_back
        note("temp-variable", call["key"], call["value"], where=places.line(setter))


def _collecting(phase: str, info: dict[str, int]) -> None:
    global _collecting_since
    if phase == "start":
        _collecting_since = log.now()
    elif log.now() - _collecting_since >= SHORTEST_COLLECTION_S:
        log.hold(events.Span(kind="gc", part="gc", began=_collecting_since))
        if not log.inside():  # Otherwise the end of the current part writes the span.
            log.write_held()


def _end_without_threads() -> None:
    """Mark the end of the main thread, unless the shutdown of `threading` has done so."""
    if "threading" not in sys.modules:
        waits.end()


def _keeping_ours_first(register: Function) -> Function:
    def registered(*args: Any, **kwargs: Any) -> Any:
        function = register(*args, **kwargs)
        if "threading" not in sys.modules:  # The handler that is registered last runs first.
            atexit.unregister(_end_without_threads)
            register(_end_without_threads)
        return function

    return registered


def _attach(name: str) -> None:
    _awaited.discard(name)
    wrappers = [(path, waits.timer(part, title)) for path, part, title in TIMERS.get(name, ())]
    for path, wrap in (*wrappers, *waits.WRAPPERS.get(name, ())):
        try:  # noqa: SIM105, since contextlib is not loaded
            wrap_path(sys.modules[name], path, wrap)
        except (TypeError, AttributeError):
            pass  # The function cannot be replaced. The timeline only loses a name.
    for probe, function in PROBES.get(name, ()):
        log.guarded(name, _run_probe, probe, function, name)


def _run_probe(probe: str, function: str, module: str) -> None:
    saved = sys.dont_write_bytecode, sys.pycache_prefix
    sys.dont_write_bytecode, sys.pycache_prefix = False, None
    try:
        __import__(probe)
    finally:
        sys.dont_write_bytecode, sys.pycache_prefix = saved
    getattr(sys.modules[probe], function)(sys.modules[module])
