"""Sort a sandbox's files into layers, and find those that a start wrote or read."""

import dataclasses
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from coldwarm import registry
from coldwarm.evidence.model import File
from coldwarm.launch.counters import is_counter
from coldwarm.launch.sandbox import Sandbox, Snapshot
from coldwarm.plugin import Cache, Layer, Rule


class Sorter:
    """Finds each file's layer. `folders` are where probes saw each cache, which may have moved."""

    def __init__(self, sandbox: Sandbox, folders: Mapping[str, Iterable[str]]) -> None:
        self._sandbox = sandbox
        moved = defaultdict(list)  # Several caches may be pointed at one folder.
        for name, paths in sorted(folders.items()):
            for path in filter(None, map(sandbox.relative, paths)):
                if name in sandbox.caches and (name == "tmp" or path.partition("/")[0] != name):
                    moved[path].append(sandbox.caches[name])
        self._homes = {name: [cache] for name, cache in sandbox.caches.items()} | moved
        self._clock_offset = time.time() - time.monotonic()

    def file(self, path: str, size: int = 0, t: float = 0.0) -> File:
        home = path
        while home and home not in self._homes:
            home = home.rpartition("/")[0]
        if not home:
            return File(path=path, cache="tmp", layer="tmp", role="inert", size=size, t=t)
        files = [self._in(cache, home, path, size, t) for cache in self._homes[home]]
        return next((file for file in files if file.role != "inert"), files[0])

    def _in(self, cache: Cache, home: str, path: str, size: int, t: float) -> File:
        rules = cache.rules or (registry.BOOKKEEPING, Rule("", Layer(cache.name)))
        layer, key = None, None
        for rule in rules:
            found = re.search(rule.pattern, path[len(home) + 1 :])
            if found and (rule.only_if is None or rule.only_if(Path(self._sandbox.locate(path)))):
                layer, key = rule.layer, found.groupdict().get("key")
                break
        layer = layer or Layer(cache.name, role="inert")
        return File(
            path=path, cache=cache.name, layer=layer.name, role=layer.role, key=key, size=size, t=t
        )

    def changes(self, before: Snapshot, after: Snapshot) -> tuple[list[File], list[File]]:
        """Return the files that were written, and the unchanged ones that were read."""
        written: list[File] = []
        read: list[File] = []
        for path, now in after.items():
            was = before.get(path)
            if was and was[:3] == now[:3]:
                if now.read_ns > was.read_ns:
                    read.append(self.file(path, now.size, self._monotonic(now.read_ns)))
                continue
            file = self.file(path, now.size, self._monotonic(now.written_ns))
            touched = was and (was.size, was.inode) == (now.size, now.inode)
            is_hit = touched and self._sandbox.caches[file.cache].touched_on_hit
            (read if is_hit else written).append(file)
        entries = Counter(file.layer for file in read if file.role != "inert")
        return [self._inert_if_counter(f, before, entries[f.layer]) for f in written], read

    def _inert_if_counter(self, file: File, before: Snapshot, entries_read: int) -> File:
        after = self._sandbox.small_content(file.path, file.size) if entries_read else None
        was = before[file.path].content if file.path in before else None
        if after and is_counter(os.path.basename(file.path), was, after, entries_read):
            return dataclasses.replace(file, role="inert", key=None)
        return file

    def _monotonic(self, wall_ns: int) -> float:
        return wall_ns / 1e9 - self._clock_offset
