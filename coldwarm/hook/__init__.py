"""The functions with which a probe reports what a library's cache does.

A probe is a function that `coldwarm.plugin.Integration.probes` names. It is called with the
library's module, once in each Python process of a start, as soon as the program has imported that
module. It wraps a few functions with `observe`, and their listeners call `lookup` and the other
functions here. Each report is written at once, so neither `os._exit` nor a signal loses any.

A probe runs inside the measured time, so it should import little, and never the library itself. For
the same reason, this package imports only what the interpreter has loaded already. A `part` is a
name in `coldwarm.protocol.parts.Part`, and `now()` is `time.monotonic()`.
"""

from __future__ import annotations

import os

from . import log, table, waits
from .connections import accepted, accepting
from .log import enter, enter_graph, events, inside, leave, leave_graph, now, resume_graph, span
from .signatures import Inputs, signature
from .wrapping import Call, observe, wrap_path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from coldwarm.protocol.events import Components, NoteKind, Outcome

__all__ = [
    "DETAIL",
    "UNTIMED",
    "Call",
    "Inputs",
    "accepted",
    "accepting",
    "blocks",
    "compile_error",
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
    "resume_graph",
    "signature",
    "span",
    "stored",
    "unwatched",
    "variables_read",
    "waits_for_children",
    "watching",
]

# This is true under `watch`, and in untimed starts that explain keys. They record `components`.
DETAIL = bool(os.environ.get("COLDWARM_DETAIL"))
# This is true in the untimed start that looks for caches, whose exit a probe may shorten.
UNTIMED = bool(os.environ.get("COLDWARM_UNTIMED"))

_folders: set[tuple[str, str | None]] = set()


def watching(*layers: str, notes: tuple[NoteKind, ...] = ()) -> None:
    """Promise to report every lookup in these layers, and every note of these kinds.

    Call it once the probe is in place. coldwarm then takes silence to mean that nothing happened.
    """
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
    """Report one lookup in a layer, which some integration must declare.

    `outcome` is "hit", "miss", "bypass" if the cache refused this one item, or "off" if the cache
    is switched off. `name` is the function or kernel, as its user knows it. `key` pairs the lookup
    with those of other starts, and with the file whose `Rule` gives the same key.

    `reason` is the library's own explanation. `cause` is "INTEGRATION.KEY" for one of
    `Integration.causes`. With a miss, it is shown only if the entry is never stored or is rejected.
    `candidate` marks a trial of an autotuner, whose key may differ from start to start.

    `components` maps the name of each part of the key to its hash and its readable value. coldwarm
    shows the parts that differ when a key changes. Compute them only if `DETAIL` is true.
    """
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


def blocks(kind: str, stacks: list[str], count: int, repeated: float) -> None:
    """Report that the graph being traced holds `count` blocks of the class `kind`.

    `stacks` names their containers. `repeated` is the share of the graph's operations that lie in
    a block which equals an earlier one.
    """
    log.emit(events.Blocks(kind=kind, stacks=tuple(stacks), count=count, repeated=repeated))


def unwatched(compiler: str, cause: str | None = None) -> None:
    """Report that a compiler with no cache did some work, so that the start cannot be a hit.

    `compiler` is its name for messages. `cause` names the `Cause` that says how to give it a cache.
    """
    log.emit(events.Unwatched(compiler=compiler, cause=cause))


def stored(key: str) -> None:
    """Report that the entry with this key was written. Use it if no file's name holds the key."""
    log.emit(events.Stored(key=key))


def loaded(path: str) -> None:
    """Report that the process loaded this file, such as a shared library, from a cache."""
    log.emit(events.LibraryLoaded(path=os.path.realpath(path)))


def note(
    kind: NoteKind,
    name: str | None = None,
    text: str = "",
    cause: str | None = None,
    where: str = "",
) -> None:
    """Report something other than a lookup that happened to the function `name`.

    `coldwarm.protocol.events.NoteKind` lists the kinds. `text` is the library's own message,
    `cause` is as in `lookup`, and `where` is the line that it concerns.
    """
    log.compile_count += kind in ("graph", "autotune")
    log.emit(events.Note(kind=kind, name=name, text=text, cause=cause, where=where))


def compile_error(name: str, error: BaseException, cause: str | None = None) -> None:
    """Report that the compile of `name` raised. The program may go on without that function."""
    # A compiler's first line often says only which of its stages failed.
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    note("compile-error", name, " ".join(lines[:2]) or type(error).__name__, cause)


def folder(cache: str, path: object) -> None:
    """Report the folder that a cache really uses, since programs can override its variable.

    `cache` is a `Cache.name`. `path` is a path, the URL of a remote cache, or None if there is no
    folder. Repeated reports are dropped, so a probe may call this at every lookup.
    """
    place = None if path is None else str(path)
    if (cache, place) not in _folders:
        _folders.add((cache, place))
        if place and "://" not in place:
            place = os.path.realpath(place)
        log.emit(events.Folder(cache=cache, path=place))


def folder_given(cache: str) -> None:
    """Report that the program itself names a folder for a cache that has none by default."""
    log.emit(events.FolderGiven(cache=cache))


def variables_read(cache: str) -> None:
    """Report that a cache has read its variables, so that a later default for one does nothing."""
    for name in [name for name, moved in table.CACHE_VARIABLES.items() if moved == cache]:
        del table.CACHE_VARIABLES[name]


def fallbacks(cache: str, path: str, *folders: str) -> None:
    """Report that a cache is in `path`, and which `folders` it would try in turn without that.

    coldwarm uses them to tell whether the cache could be written outside the sandbox.
    """
    log.emit(events.Fallbacks(cache=cache, path=os.path.realpath(path), folders=folders))


def waits_for_children(module: object, path: str) -> None:
    """Count calls of the module's "function" or "Class.method" as a master's wait for workers."""
    wrap_path(module, path, waits.wait("child"))


def flush_on_request(flusher: Callable[[], None]) -> None:
    """Register a function that reads a library's counters and reports what is new in them.

    It is called at exit, and in a scenario also before and after each call that is timed.
    """
    if not log.flushers:
        observe(os, "_exit", before=lambda call: log.flush())
    log.flushers.append(flusher)
