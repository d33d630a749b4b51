"""Put the hook in place in this process."""

from __future__ import annotations

import atexit
import os
import sys

from . import Call, folder_given, log, observe
from .log import events
from .table import COMPILER_MODULES, LENT_VARIABLES, PROBES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PLAIN_WORK = {"imports", "device"}  # whatever is imported in other work is the compiler's


def install() -> None:
    PROBES.setdefault("subprocess", []).append((f"{__package__}.children", "watch"))
    _announce()
    os.register_at_fork(after_in_child=_announce)
    _watch_imports()
    observe(type(os.environ), "setdefault", before=_default_given, optional=True)
    atexit.register(log.flush)
    for name in PROBES.keys() & sys.modules.keys():
        _attach(name)


def _announce() -> None:
    log.open_parts.clear()
    log.open_graphs.clear()
    rank = os.environ.get("RANK")
    log.emit(events.Process(ppid=os.getppid(), argv=tuple(sys.orig_argv), rank=rank))


def _default_given(call: Call) -> None:
    """The sandbox's value hides this default, which would give the cache a folder in deployment."""
    if cache := LENT_VARIABLES.get(call["key"]):
        folder_given(cache)


def _attach(module: str) -> None:
    for probe, function in PROBES.pop(module):
        log.guarded(module, _run_probe, probe, function, module)


def _run_probe(probe: str, function: str, module: str) -> None:
    saved = sys.dont_write_bytecode, sys.pycache_prefix
    sys.dont_write_bytecode, sys.pycache_prefix = False, None
    try:
        __import__(probe)
    finally:
        sys.dont_write_bytecode, sys.pycache_prefix = saved
    getattr(sys.modules[probe], function)(sys.modules[module])


def _watch_imports() -> None:
    """Time imports, and attach a probe as soon as its library is there.

    CPython sends every first import through `_find_and_load`, which it looks up by name.
    """
    machinery: Any = sys.modules["_frozen_importlib"]
    loader: Any = sys.modules["_frozen_importlib_external"].SourceLoader
    find_and_load, source_to_code = machinery._find_and_load, loader.source_to_code

    def _find_and_load(name: str, *args: Any) -> Any:
        if name in sys.modules:
            return find_and_load(name, *args)
        for_compiler = name.startswith(COMPILER_MODULES) or not PLAIN_WORK.issuperset(log.inside())
        began = log.enter("compiler_imports" if for_compiler else "imports")
        try:
            module = find_and_load(name, *args)
            if name in PROBES and name in sys.modules:
                _attach(name)
            return module
        finally:
            log.leave(began)

    def timed_source_to_code(self: Any, data: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        began = log.now()
        code = source_to_code(self, data, path, *args, **kwargs)
        log.compiled_sources[str(path)] = log.now() - began
        log.emit(events.Span(part="bytecode", began=began))
        return code

    # Under importlib's file name, warnings, tracebacks and tracers skip this frame as they do its.
    _find_and_load.__code__ = _find_and_load.__code__.replace(
        co_filename=find_and_load.__code__.co_filename
    )
    machinery._find_and_load = _find_and_load
    loader.source_to_code = timed_source_to_code
