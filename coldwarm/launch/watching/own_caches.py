"""Look at the files in a program's real caches. Nothing there is ever changed."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from coldwarm import registry
from coldwarm.evidence.accesses import Place, within
from coldwarm.launch import environment
from coldwarm.launch.real_folders import default_folder
from coldwarm.launch.sandbox import FileStat, Sandbox, Snapshot
from coldwarm.plugin import Cache
from coldwarm.protocol import events
from coldwarm.protocol.parts import COMPILER_PARTS
from coldwarm.protocol.resolution import FILE_CLOCK_LAG_S

LONGEST_LISTING_S = 0.5  # A larger folder is left out, since the program's exit waits for this.


class OwnCaches(Sandbox):
    """A sandbox that holds nothing, and lists the real folders under the names of their caches.

    The folders are listed once, after the start. `before` holds the files that are older than it.
    """

    def __init__(
        self, folder: Path, recorded: Sequence[events.Event], env: Mapping[str, str], spawned: float
    ) -> None:
        self.root, self.covered, self.watched = folder / "c", [], []
        self.caches = {cache.name: cache for cache in registry.caches()}
        self.before: Snapshot = {}
        self.unlisted: set[str] = set()  # These folders are remote, unreadable or too large.
        self._after: Snapshot = {}
        self._temp = os.path.realpath(env.get("TMPDIR") or "/tmp")
        reported: dict[str, set[str]] = defaultdict(set)
        for each in recorded:
            if isinstance(each, events.Folder) and each.path:
                reported[each.cache].add(each.path)
        self.folders = dict(_presumed(recorded, env)) | reported
        counted = {path for paths in reported.values() for path in paths}
        # A program may fetch its cache first. Those files are old by the time that it compiles.
        compiling = min(_moments_of_compiling(recorded), default=spawned)
        for path in sorted({path for paths in self.folders.values() for path in paths}):
            if not any(within(path, place.path) for place in self.watched):
                self._list(Place(path), compiling if path in counted else spawned)

    def relative(self, path: str) -> str | None:
        """The temp folder is not listed, but a compiler's output there may belong to a layer."""
        in_temp = f"tmp{path.removeprefix(self._temp)}" if within(path, self._temp) else None
        return super().relative(path) or in_temp

    def locate(self, name: str) -> str:
        return self._temp + name[3:] if within(name, "tmp") else super().locate(name)

    def snapshot(self) -> Snapshot:
        return self._after

    def _list(self, place: Place, since: float) -> None:
        found = None if "://" in place.path else _files(place.path)
        if found is None:
            self.unlisted.add(place.path)
            return
        self.watch([place])
        now_ns = time.time_ns()
        since_ns = now_ns - (time.monotonic() - since + FILE_CLOCK_LAG_S) * 1e9
        for path, state in found.items():
            self._after[name := place.name + path.removeprefix(place.path)] = state
            if not since_ns <= state.written_ns <= now_ns:
                self.before[name] = state


def _files(top: str) -> dict[str, FileStat] | None:
    try:
        os.scandir(top).close()
    except PermissionError:
        return None
    except OSError:
        return {}
    found, folders, deadline = {}, [top], time.monotonic() + LONGEST_LISTING_S
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if time.monotonic() > deadline:
                    return None
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                    continue
                with contextlib.suppress(OSError):
                    info = entry.stat()
                    found[entry.path] = FileStat(info.st_size, info.st_mtime_ns, info.st_ino, 0)
    return found


def _moments_of_compiling(recorded: Sequence[events.Event]) -> Iterator[float]:
    for each in recorded:
        if isinstance(each, events.Graph | events.Lookup):
            yield each.t
        elif isinstance(each, events.Span) and each.kind == "work" and each.part in COMPILER_PARTS:
            yield each.began


def _presumed(
    recorded: Sequence[events.Event], env: Mapping[str, str]
) -> Iterator[tuple[str, set[str]]]:
    """Yield the usual folder of each cache that the program may have used."""
    imported = {e.name for e in recorded if isinstance(e, events.Span) and e.origin}
    # Only these events tell of folders, and all others would be searched for each cache.
    recorded = [e for e in recorded if isinstance(e, events.Folder | events.ProcessStarted)]
    for integration in registry.integrations():
        libraries = {module.partition(".")[0] for module in integration.probes}
        for cache in integration.caches if libraries & imported or not libraries else ():
            path = _usual_folder(cache, recorded, env)
            # Where a hit renews a file's time, an old entry cannot be told from a new one.
            if path and os.path.isdir(path) and not cache.touched_on_hit:
                yield cache.name, {os.path.realpath(path)}


def _usual_folder(cache: Cache, recorded: Sequence[events.Event], env: Mapping[str, str]) -> str:
    if cache.default_folder == "~":
        return ""  # Its variable names a whole home folder.
    given = (environment.value_of(name, env) for name, to in cache.move.items() if to == "{}")
    return next(filter(None, given), None) or default_folder(cache, recorded)
