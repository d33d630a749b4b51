"""Time each import, and report when an awaited module has been imported."""

from __future__ import annotations

import sys
from _thread import get_ident

from . import log, places
from .log import events, now
from .table import COMPILER_MODULES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container
    from types import FrameType
    from typing import Any

    from coldwarm.protocol.parts import Part

PLAIN_WORK = {"imports", "device"}  # An import within any other part is the compiler's.
IMPORTING = ("imports", "compiler_imports")
ANNOUNCED_DEPTH = 2  # This lets the progress line see past the user's own main module.


def watch(awaited: Container[str], arrived: Callable[[str], None]) -> None:
    """Wrap `_find_and_load`, through which CPython sends every first import of a module."""
    machinery: Any = sys.modules["_frozen_importlib"]
    find_and_load = machinery._find_and_load

    def _find_and_load(name: str, *args: Any) -> Any:
        is_ours = name.partition(".")[0] == "coldwarm"  # Ours are not named.
        if name in sys.modules or is_ours or log.stopped:
            return find_and_load(name, *args)
        stack = log.open_parts.setdefault(get_ident(), [])
        for_compiler = name.startswith(COMPILER_MODULES) or not PLAIN_WORK.issuperset(stack)
        part: Part = "compiler_imports" if for_compiler else "imports"
        around = stack[-1] if stack else None
        began = now()
        announced = len(stack) < ANNOUNCED_DEPTH and _announce(name, part, began)
        stack.append(part)
        try:
            module = find_and_load(name, *args)
            if name in awaited and name in sys.modules:
                arrived(name)
            return module
        finally:
            if stack:  # A fork empties the stack.
                stack.pop()
            shortest = log.SHORTEST_NAMED_S if around == part else log.SHORTEST_SPAN_S
            origin = _origin(name)
            if announced or origin or now() - began >= shortest:
                _record(name, part, began, origin, around in IMPORTING)
            if around not in IMPORTING and log.held:
                log.write_held()

    # Warnings, tracebacks and tracers skip frames that have importlib's file name.
    _find_and_load.__code__ = _find_and_load.__code__.replace(
        co_filename=find_and_load.__code__.co_filename
    )
    machinery._find_and_load = _find_and_load


def _announce(name: str, part: Part, began: float) -> bool:
    if name.partition(".")[0] in sys.stdlib_module_names:
        return False
    log.emit(events.Span(kind="import", part=part, began=began, name=name, unfinished=True))
    return True


def _file(name: str) -> str:
    # A plain getattr would make a lazy module load itself.
    try:
        path = object.__getattribute__(sys.modules[name], "__dict__").get("__file__")
    except (KeyError, AttributeError):
        return ""
    return path if isinstance(path, str) else ""


def _origin(name: str) -> str:
    """Return the file of a top-level package, or of one in a namespace like google.protobuf."""
    parent, _, _ = name.rpartition(".")
    if parent and ("." in parent or _file(parent)):
        return ""
    return "" if (parent or name) in sys.stdlib_module_names else _file(name)


def _record(name: str, part: Part, began: float, origin: str, nested: bool) -> None:
    ended = now()
    asker: FrameType | None = sys._getframe(1)
    while asker and asker.f_code.co_filename.startswith(("<frozen", places.STANDARD + "importlib")):
        asker = asker.f_back
    by_user = asker is not None and places.is_users_frame(asker)
    by_us = asker is not None and asker.f_code.co_filename.startswith(places.OURS[:-1])
    path = _file(name)
    log.hold(
        events.Span(
            kind="import",
            part=part,
            began=began,
            t=ended,
            name=name,
            where=places.users_line()[1] if by_user or not nested else "",
            importer=places.line(asker) if asker and not (by_user or by_us) else "",
            origin=origin,
            users=bool(path) and places.is_users(path),
        )
    )
