"""Group a cache's files into the place that holds them and nothing of the user's."""

import collections
import os
from collections.abc import Callable, Collection, Iterable, Iterator

from coldwarm.evidence.accesses import Place, merged, within
from coldwarm.judge.outside import Reading
from coldwarm.judge.outside_kinds import CACHE_WORDS
from coldwarm.protocol.entries import GENERATED, family

Listing = Callable[[str], Iterable[str]]  # the files below a folder


class Grouping:
    """`foreign` are files that have proved to be no cache's. `absent` are folders that the
    program takes for a filled cache even when they are empty."""

    def __init__(
        self,
        warm: Reading,
        files: Collection[str],
        listing: Listing,
        foreign: Collection[str] = (),
        absent: Collection[str] = (),
    ) -> None:
        self.warm, self.around = warm, warm.around
        self.files, self.listing, self.foreign, self.absent = files, listing, foreign, absent
        self._families = {family(os.path.basename(path)) for path in files}
        self._verdicts: dict[str, bool] = {}

    def places(self, paths: Iterable[str]) -> list[Place]:
        whole: set[str] = set()
        entries: dict[str, set[str]] = collections.defaultdict(set)
        for path in paths:
            root = next(filter(self._is_only_cache, self._folders(path)), None)
            if root and root not in self.absent and not GENERATED.search(os.path.basename(root)):
                whole.add(root)
            elif root or not self._is_folder(path):
                folder, name = os.path.split(root or path)
                entries[folder].add(name)
        places = [Place(folder) for folder in whole]
        places += [Place(folder, tuple(sorted(names))) for folder, names in entries.items()]
        return merged(places)

    def _is_folder(self, path: str) -> bool:
        return self.warm.trace.files[path].content == "folder"

    def _folders(self, path: str) -> Iterator[str]:
        """From the top, those that could be the cache's own."""
        folder = self.around.base(path).rstrip("/")
        names = path[len(folder) + 1 :].split("/")
        names = names if self._is_folder(path) else names[:-1]
        for depth, name in enumerate(names):
            folder = f"{folder}/{name}"
            only_keys_below = all(GENERATED.search(n) or len(n) <= 2 for n in names[depth + 1 :])
            if self._is_dedicated(folder) or only_keys_below:
                yield folder

    def _is_dedicated(self, folder: str) -> bool:
        """A tool's own folder, or one that is named as a cache, where no user keeps work."""
        around = self.around
        base, chosen = around.base(folder), around.below_base(folder)
        in_home = base == around.home and chosen.startswith("/.")
        hidden_base = base.startswith(f"{around.home}/.") and base != around.cwd
        named = "cache" in chosen.lower() or (CACHE_WORDS.search(chosen) and "/." in chosen)
        return bool(in_home or hidden_base or base == around.cache_home or named)

    def _is_only_cache(self, folder: str) -> bool:
        if folder not in self._verdicts:
            around = self.around
            kept = (*around.own, *around.installed, *around.downloads, *self.foreign)
            self._verdicts[folder] = not any(within(path, folder) for path in kept) and not any(
                self._is_foreign(path, folder) for path in self.listing(folder)
            )
        return self._verdicts[folder]

    def _is_foreign(self, path: str, folder: str) -> bool:
        kind, inner = self.around.kind(path), path[len(folder) :]
        if path in self.files or kind == "bookkeeping":
            return False
        in_an_entry = bool(GENERATED.search(os.path.dirname(inner)))
        if self.warm.made(path):
            # An index that notes each use is the cache's; a log or a checkpoint is not.
            index = kind is None and self.around.says_cache(path)
            return not (index or (in_an_entry and kind in (None, "source")))
        if kind in ("log", "settings"):
            return not in_an_entry and (inner.count("/") == 1 or path in self.warm.by_path)
        if kind not in (None, "source"):
            return True
        if self._is_dedicated(folder) or in_an_entry:
            return False
        if kind == "source":
            return not GENERATED.search(inner)
        unseen = any(within(path, bare) for bare in self.files)  # the start only listed its folder
        return not (unseen or family(os.path.basename(path)) in self._families)
