"""Evidence from inside a Python process. This module is all that a probe needs.

A probe wraps a few functions of a library once the program itself has imported it. Nothing is
imported early, and evidence is written when it happens, so `os._exit` and signals lose none.
The modules loaded at start-up import only what the interpreter has loaded already.
"""

from __future__ import annotations

import os

from . import log
from .log import enter, enter_graph, events, inside, leave, leave_graph, now, span
from .wrapping import Call, observe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from coldwarm.protocol.events import Components, NoteKind, Outcome

__all__ = [
    "DETAIL",
    "UNTIMED",
    "Call",
    "enter",
    "enter_graph",
    "fallbacks",
    "flush_on_request",
    "folder",
    "folder_given",
    "inside",
    "leave",
    "leave_graph",
    "loaded",
    "lookup",
    "note",
    "now",
    "observe",
    "span",
    "stored",
    "unwatched",
    "watching",
]

DETAIL = bool(os.environ.get("COLDWARM_DETAIL"))  # an untimed start, which records whole keys
UNTIMED = bool(os.environ.get("COLDWARM_UNTIMED"))  # so its exit may be hurried

_folders: set[tuple[str, str | None]] = set()


def watching(*layers: str, notes: tuple[NoteKind, ...] = ()) -> None:
    """From now on, every lookup in these layers is reported, and every note of these kinds."""
    log.emit(events.Watching(layers=layers, notes=notes))


def lookup(
    layer: str,
    outcome: Outcome,
    *,
    name: str | None = None,
    key: str | None = None,
    reason: str | None = None,
    cause: str | None = None,
    candidate: bool = False,
    components: Components | None = None,
) -> None:
    """One question to a cache: "hit", "miss", "bypass", or "off" where it is switched off."""
    log.compile_count += 1
    log.emit(
        events.Lookup(
            layer=layer,
            outcome=outcome,
            name=name,
            key=key,
            reason=reason,
            cause=cause,
            candidate=candidate,
            components=components if components and DETAIL else {},
        )
    )


def unwatched(compiler: str, cause: str | None = None) -> None:
    """A compiler is at work, with no counter and no cache. `cause` says how to give it one."""
    log.emit(events.Unwatched(compiler=compiler, cause=cause))


def stored(key: str) -> None:
    """An entry was written whose file's name does not hold its key."""
    log.emit(events.Stored(key=key))


def loaded(path: str) -> None:
    """A library was loaded into the process."""
    log.emit(events.LibraryLoaded(path=os.path.realpath(path)))


def note(kind: NoteKind, name: str | None = None, text: str = "", cause: str | None = None) -> None:
    log.compile_count += kind in ("graph", "autotune")
    log.emit(events.Note(kind=kind, name=name, text=text, cause=cause))


def folder(cache: str, path: object) -> None:
    """Say where a cache really is: programs and frameworks override the variables."""
    place = None if path is None else str(path)
    if (cache, place) not in _folders:
        _folders.add((cache, place))
        if place and "://" not in place:
            place = os.path.realpath(place)
        log.emit(events.Folder(cache=cache, path=place))


def folder_given(cache: str) -> None:
    """The program itself names a folder for a cache that has none by default."""
    log.emit(events.FolderGiven(cache=cache))


def fallbacks(cache: str, path: str, *folders: str) -> None:
    """Say that a cache is in `path`, and which `folders` it would try in turn without that one."""
    log.emit(events.Fallbacks(cache=cache, path=os.path.realpath(path), folders=folders))


def flush_on_request(flusher: Callable[[], None]) -> None:
    """For counters that must be read: `flusher` is called after each first call, and at exit."""
    if not log.flushers:
        observe(os, "_exit", before=lambda call: log.flush())
    log.flushers.append(flusher)
