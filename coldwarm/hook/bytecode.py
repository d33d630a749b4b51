"""Time the compiling of Python source, and say why no bytecode served."""

from __future__ import annotations

import os
import sys

from . import Call, log, observe, places
from .log import events, now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from coldwarm.protocol.events import Uncompiled

BY_TIME = b"\0\0\0\0"  # These flags of a .pyc file say that the source's time and size follow.


def watch() -> None:
    loader: Any = sys.modules["_frozen_importlib_external"].SourceLoader
    source_to_code = loader.source_to_code

    def timed_source_to_code(self: Any, data: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        if log.stopped:
            return source_to_code(self, data, path, *args, **kwargs)
        began = now()
        code = source_to_code(self, data, path, *args, **kwargs)
        log.compiled_sources[str(path)] = now() - began
        if not str(path).startswith(places.OURS):
            ended, is_shipped = now(), "TUNED_BYTECODE" in os.environ  # A saved folder has its own.
            why = None if is_shipped else why_uncompiled(str(path), sys.pycache_prefix)
            log.emit(
                events.Span(part="bytecode", began=began, t=ended, name=str(path), uncompiled=why)
            )
        return code

    loader.source_to_code = timed_source_to_code


def watch_archives(zipimport: Any) -> None:
    def began(call: Call) -> None:
        call.began = now()

    def compiled(call: Call) -> None:
        why: Uncompiled = ("zipped", _import_root(call.args[0]))
        log.emit(events.Span(part="bytecode", began=call.began, uncompiled=why))

    observe(zipimport, "_compile_source", before=began, returned=compiled, optional=True)


def why_uncompiled(source: str, prefix: str | None) -> Uncompiled | None:
    """Return the state of a module's bytecode, or None if no build step could write any."""
    try:
        source = os.path.abspath(source)
        state = os.stat(source)
    except (OSError, ValueError):
        return None
    if source.startswith((places.OURS, places.SANDBOX)) or not source.endswith(".py"):
        return None
    folder, file = os.path.split(source)
    level = f".opt-{sys.flags.optimize}" if sys.flags.optimize else ""
    place = prefix + folder if prefix else f"{folder}/__pycache__"
    try:
        with open(f"{place}/{file[:-3]}.{sys.implementation.cache_tag}{level}.pyc", "rb") as stored:
            header = stored.read(16)
    except OSError:
        return "optimized" if level else "missing", _import_root(source)
    stamp = int(state.st_mtime).to_bytes(8, "little", signed=True)[:4]
    is_stale = header[4:8] == BY_TIME and header[8:12] != stamp
    return "stale" if is_stale else "present", _import_root(source)


def _import_root(source: str) -> str:
    """Return the entry of sys.path that holds a source file, or else the file's own folder."""
    source = os.path.abspath(source)
    roots = (os.path.abspath(entry) for entry in sys.path if isinstance(entry, str))
    holding = (root for root in roots if source.startswith(f"{root}/"))
    return max(holding, key=len, default=os.path.dirname(source))
