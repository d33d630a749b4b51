"""One private home for every compile cache, and what a start did to its files."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from coldwarm.evidence.accesses import Place
from coldwarm.judge.outside import holds
from coldwarm.launch.workspace import copy_tree, remove
from coldwarm.plugin import Cache, Layer, Rule
from coldwarm.registry import BOOKKEEPING
from coldwarm.wording import from_home


class FileState(NamedTuple):
    size: int
    written_ns: int
    inode: int
    read_ns: int


Snapshot = dict[str, FileState]  # by path within the sandbox


class Sandbox:
    """`root` holds a folder for each cache; `control` holds requests, events and logs."""

    def __init__(self, folder: Path, caches: Sequence[Cache]) -> None:
        self.folder = folder
        self.root = folder / "c"
        self.control = folder / "logs"
        self.caches = {cache.name: cache for cache in caches}
        self.places: list[Place] = []
        self.control.mkdir()
        self.clear()

    def cover(self, places: Iterable[Place]) -> None:
        """From now on, starts find a folder of this sandbox at each of these places."""
        for place in places:
            if place not in self.places:
                self.places = [*(each for each in self.places if each.name != place.name), place]
                entries = Rule("", Layer(from_home(place.paths[0])))
                self.caches[place.name] = Cache(place.name, {}, (BOOKKEEPING, entries))
                (self.root / place.name).mkdir(exist_ok=True)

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
        """None for a path that is neither in the sandbox nor covered by it."""
        if path.startswith(f"{self.root}/"):
            return path.removeprefix(f"{self.root}/")
        for place in self.places:
            if holds(place, real := os.path.realpath(path)):
                return place.name + real.removeprefix(place.folder)
        return None

    def snapshot(self) -> Snapshot:
        return dict(self._files())

    def arm(self) -> Snapshot:
        """Set each file's access time back, since Linux records a read only after a write."""
        files = self.snapshot()
        for path, state in files.items():
            if state.read_ns >= state.written_ns:
                earlier = state.written_ns - 2 * 10**9
                with contextlib.suppress(OSError):
                    os.utime(f"{self.root}/{path}", ns=(earlier, state.written_ns))
                    files[path] = state._replace(read_ns=earlier)
        return files

    def _files(self) -> Iterator[tuple[str, FileState]]:
        cut = len(str(self.root)) + 1
        for parent, _, names in os.walk(self.root):
            for name in names:
                path = f"{parent}/{name}"
                with contextlib.suppress(OSError):
                    info = os.lstat(path)
                    if stat.S_ISREG(info.st_mode):
                        yield (
                            path[cut:],
                            FileState(
                                info.st_size, info.st_mtime_ns, info.st_ino, info.st_atime_ns
                            ),
                        )
