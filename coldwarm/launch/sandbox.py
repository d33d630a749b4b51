"""One private home for every compile cache, and what a start did to its files."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from coldwarm.evidence.accesses import Place, within
from coldwarm.launch.counters import LARGEST_COUNTER_BYTES
from coldwarm.launch.workspace import copy_tree, files_at, remove
from coldwarm.plugin import Cache, Layer, Rule
from coldwarm.registry import BOOKKEEPING, integrations
from coldwarm.value_text import from_home


class FileStat(NamedTuple):
    size: int
    written_ns: int
    inode: int
    read_ns: int
    content: bytes | None = None  # This is kept before a start, if the file may be a counter.


Snapshot = dict[str, FileStat]  # The keys are paths within the sandbox.


class Sandbox:
    """A sample's private folder. `root` holds its caches, and `control` its events and logs."""

    def __init__(self, folder: Path, caches: Sequence[Cache]) -> None:
        self.folder = folder
        self.root = folder / "c"
        self.control = folder / "logs"
        self.caches = {cache.name: cache for cache in caches}
        self.covered: list[Place] = []
        self.watched: list[Place] = []
        self.control.mkdir()
        self.clear()

    def cover(self, places: Iterable[Place]) -> None:
        """From now on, starts find a folder of this sandbox at each of these places."""
        for place in set(places) - set(self.covered):
            self.covered = sorted([*self.covered, place])
            self._add_cache(place)
            (self.root / place.name).mkdir(exist_ok=True)

    def watch(self, places: Iterable[Place]) -> None:
        """From now on, the files at these places count as a cache's, and stay where they are."""
        for place in set(places) - set(self.watched):
            self.watched = sorted([*self.watched, place])
            self._add_cache(place)

    def _add_cache(self, place: Place) -> None:
        entries = Rule("", Layer(from_home(place.path)))
        self.caches[place.name] = Cache(place.name, {}, (BOOKKEEPING, entries))

    def clear(self) -> None:
        remove(self.root)
        for name, cache in self.caches.items():
            if cache.made_in_advance:
                (self.root / name).mkdir(parents=True, exist_ok=True)

    def save(self, folder: Path) -> None:
        copy_tree(self.root, folder)

    def restore(self, saved: Path, folders: Iterable[str] | None = None) -> None:
        """Leave nothing here but what was saved, or only these folders of it."""
        self.clear()
        for name in os.listdir(saved) if folders is None else folders:
            if (saved / name).is_dir():
                copy_tree(saved / name, self.root / name)

    def relative(self, path: str) -> str | None:
        """Return the name under which the sandbox lists a path, or None if it does not."""
        if path.startswith(f"{self.root}/"):
            return path.removeprefix(f"{self.root}/")
        for place in (*self.covered, *self.watched):
            if within(real := os.path.realpath(path), place.path):
                return place.name + real.removeprefix(place.path)
        return None

    def locate(self, name: str) -> str:
        """Return the real path of a file that the sandbox lists."""
        for place in self.watched:
            if within(name, place.name):
                return place.path + name.removeprefix(place.name)
        return f"{self.root}/{name}"

    def snapshot(self) -> Snapshot:
        return dict(self._files())

    def reset_access_times(self) -> Snapshot:
        """Set each file's access time back, since Linux records a read only after a write."""
        files = self.snapshot()
        for path, state in files.items():
            state = state._replace(content=self.small_content(path, state.size))
            if state.read_ns >= state.written_ns or state.content is not None:
                earlier = state.written_ns - 2 * 10**9
                with contextlib.suppress(OSError):
                    os.utime(self.locate(path), ns=(earlier, state.written_ns))
                    files[path] = state._replace(read_ns=earlier)
        return files

    def small_content(self, path: str, size: int) -> bytes | None:
        """Read a file that may be a counter. An integration knows its own cache's counters."""
        known = (cache.name for each in integrations() for cache in each.caches)
        if size <= LARGEST_COUNTER_BYTES and path.partition("/")[0] not in known:
            with contextlib.suppress(OSError):
                return Path(self.locate(path)).read_bytes()
        return None

    def _files(self) -> Iterator[tuple[str, FileStat]]:
        tops = {f"{self.root}/": "", **{place.path: place.name for place in self.watched}}
        for top, listed_as in tops.items():
            for path in files_at(top):
                with contextlib.suppress(OSError):
                    info = os.lstat(path)
                    if stat.S_ISREG(info.st_mode):
                        state = info.st_size, info.st_mtime_ns, info.st_ino, info.st_atime_ns
                        yield listed_as + path[len(top) :], FileStat(*state)
