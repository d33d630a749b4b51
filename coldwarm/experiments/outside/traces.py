"""What a traced start shows: which files may be a cache's, and which it built."""

import collections
import os

from coldwarm.evidence.accesses import Access, FileTrace, within
from coldwarm.experiments.outside.kinds import COMPILED, Surroundings
from coldwarm.launch.builds import COMPILERS

LEAST_WORK_S = 0.2  # a file that is written sooner after it was missed holds defaults
LEAST_COPY_BYTES = 64  # below this, two files have one size by chance
USES = ("look", "list", "read", "execute", "update")


class TraceIndex:
    """A trace, arranged by path."""

    def __init__(self, trace: FileTrace, around: Surroundings) -> None:
        self.trace, self.files, self.around = trace, trace.files, around
        self.by_path: dict[str, list[Access]] = collections.defaultdict(list)
        for access in sorted(trace.accesses, key=lambda access: access.t):
            self.by_path[access.path].append(access)
        self._compiler_times = [
            run.t
            for run in trace.execs
            if any(COMPILERS.fullmatch(os.path.basename(w)) for w in (run.program, *run.called))
        ]

    def touched_in(self, place: str) -> list[str]:
        return [path for path in self.by_path if within(path, place)]

    def actions(self, path: str) -> list[str]:
        return [access.action for access in self.by_path.get(path, ())]

    def used(self, path: str) -> bool:
        """Whether the path existed, and was first read or checked, not written."""
        first = [a for a in self.by_path.get(path, ()) if not (a.existed and a.action == "mkdir")]
        return any(access.existed and access.action in USES for access in first[:1])

    def missed(self, path: str) -> bool:
        """Whether the start first looked for the path in vain."""
        first = self.by_path.get(path, [])[:1]
        return any(not access.existed and access.action in USES for access in first)

    def changed(self, path: str) -> bool:
        return path in self.files and self.files[path].changed

    def looks_compiled(self, path: str) -> bool:
        state = self.files.get(path)
        return bool(COMPILED.search(path) or (state and state.content == "code"))

    def is_suspect(self, path: str) -> bool:
        """Whether this start, a warm one, treated the file as it would a cache's entry."""
        state, around = self.files[path], self.around
        if state.content == "folder" or not around.may_be_cache(path, state.content):
            return False
        if not state.changed:
            return self.used(path)
        if self.missed(path):  # it may be the entry of a key that is new in each start
            return self.looks_compiled(path) or around.in_cache_home(path)
        # A file that is read and saved again is a checkpoint, unless it is named as a cache.
        opened = [action for action in self.actions(path) if action != "look"][:1]
        named = "cache" in os.path.basename(path).lower() or COMPILED.search(path)
        is_index = state.content == "database" and around.says_cache(path)
        return opened in (["read"], ["update"], ["execute"]) and bool(named or is_index)

    def only_glanced_at(self, folder: str) -> bool:
        """Whether the start listed or checked a folder, and touched nothing in it."""
        is_checked = self.used(folder) and not self.around.is_shared(folder)
        return is_checked and not self.around.kind(folder) and self.touched_in(folder) == [folder]

    def built(self, path: str) -> bool:
        """Whether the start computed this file. A download, a copy or a default is not built."""
        state = self.files.get(path)
        if not (state and state.changed) or self.around.kind(path):
            return False
        began, ended = self._making_time(path)
        took_work = ended - began >= LEAST_WORK_S
        if any(began <= t <= ended for t in self._compiler_times):
            return True
        if any(began <= connect.t <= ended for connect in self.trace.connects):
            # A program may ask a remote cache or a hub in vain, and then compile.
            is_entry = state.content == "binary" and self.around.says_cache(path)
            return took_work and (self.looks_compiled(path) or is_entry)
        if self._is_copy(path, ended):
            return False
        named = self.looks_compiled(path) or self.around.says_cache(path)
        return took_work or (named and state.content != "blank")

    def _making_time(self, path: str) -> tuple[float, float]:
        """Return when the start learnt that the file was absent, and when it had written it."""
        began, folder = self.by_path[path][0].t, os.path.dirname(path)
        while not (self.missed(path) or self.around.is_shared(folder)):
            looks = [a.t for a in self.by_path.get(folder, ()) if a.action in ("look", "list")]
            began, folder = min([began, *looks]), os.path.dirname(folder)
        writes = [access.t for access in self.by_path[path] if access.action not in USES]
        return began, max([self.files[path].modified, *writes])

    def _is_copy(self, path: str, before: float) -> bool:
        """Whether the start had read another file of the user's with the very same size."""
        size = self.files[path].size
        return size >= LEAST_COPY_BYTES and any(
            access.action == "read" and access.t <= before
            for other, state in self.files.items()
            if state.size == size and not state.changed
            if self.around.kind(other) not in ("source", "bookkeeping", "own", "installed")
            for access in self.by_path[other]
        )
