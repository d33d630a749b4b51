"""Which files outside the sandbox may be a cache's, and what a start without them shows."""

import bisect
import collections
import os
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from coldwarm.evidence.accesses import Access, Place, Trace, within
from coldwarm.judge.outside_kinds import BOOKKEEPING, COMPILED, Surroundings
from coldwarm.protocol.entries import GENERATED, family

LEAST_WORK_S = 0.2  # what is written sooner after it was missed is a default, and no build
LEAST_COPY = 64  # below this, two files have one size by chance
USES = ("look", "list", "read", "execute", "update")


class Grade(IntEnum):
    SUSPECT = 1  # nothing speaks for it or against it
    LIKELY = 2  # its name or contents are those of a cache
    SURE = 3  # a compiler made it in the cold start, and the warm start used it


class Reading:
    """A trace, by path."""

    def __init__(self, trace: Trace, around: Surroundings) -> None:
        self.trace, self.around = trace, around
        self.by_path: dict[str, list[Access]] = collections.defaultdict(list)
        for access in sorted(trace.accesses, key=lambda access: access.t):
            self.by_path[access.path].append(access)
        self._paths = sorted(self.by_path)
        self._compilers = {
            run.pid
            for run in trace.execs
            for word in (run.program, *run.argv[:1])
            if around.compilers.fullmatch(os.path.basename(word))
        }

    def below(self, folder: str) -> list[str]:
        ends = (bisect.bisect_left(self._paths, folder + mark) for mark in "/0")
        return self._paths[slice(*ends)]

    def found(self, path: str) -> bool:
        """Whether it was there before, and the start's first thought was to use it."""
        first = [a for a in self.by_path.get(path, []) if not (a.existed and a.action == "mkdir")]
        return any(access.existed and access.action in USES for access in first[:1])

    def missed(self, path: str) -> bool:
        first = self.by_path.get(path, [])[:1]
        return any(not access.existed and access.action in USES for access in first)

    def read_first(self, path: str) -> bool:
        """Whether its old contents were opened, and not just written over."""
        first = [access for access in self.by_path[path] if access.action != "look"][:1]
        return any(a.existed and a.action in ("read", "update", "execute") for a in first)

    def made(self, path: str) -> bool:
        state = self.trace.files.get(path)
        if state and state.content == "folder":
            return not self.by_path[path][0].existed
        return bool(state and state.changed)

    def writers(self, path: str) -> set[int]:
        return {a.pid for a in self.by_path[path] if a.action in ("write", "update", "rename")}

    def by_compiler(self, path: str) -> bool:
        return any(self._compilers.intersection(self._line(pid)) for pid in self.writers(path))

    def _line(self, pid: int) -> list[int]:
        line = [pid]
        while (parent := self.trace.parents.get(line[-1])) and parent not in line:
            line.append(parent)
        return line

    def looks_compiled(self, path: str) -> bool:
        return bool(COMPILED.search(path)) or self.trace.files[path].content == "code"


def suspects(warm: Reading, cold: Reading | None = None) -> dict[str, Grade]:
    """The files and folders that a warm start used, and that nothing clears."""
    around, found = warm.around, {}
    for path, state in warm.trace.files.items():
        if around.kind(path) or (state.content == "folder" and not _is_bare_folder(warm, path)):
            continue
        compiled, says_cache = warm.looks_compiled(path), around.says_cache(path)
        if state.changed and warm.found(path):
            # A checkpoint or a record, unless it is a cache that each start notes in or saves anew.
            name = os.path.basename(path)
            if warm.read_first(path) and ("cache" in name.lower() or COMPILED.search(name)):
                found[path] = Grade.LIKELY
            elif says_cache and state.content == "database":
                found[path] = Grade.SUSPECT
        elif state.changed:
            # An output, unless it is the entry of a key that is new in each start.
            if warm.missed(path) and (says_cache or (compiled and GENERATED.search(path))):
                found[path] = Grade.LIKELY if compiled else Grade.SUSPECT
        elif warm.found(path):
            if cold and cold.made(path) and cold.by_compiler(path):
                found[path] = Grade.SURE
            elif cold and cold.found(path) and path in around.named:
                continue
            else:
                found[path] = Grade.LIKELY if compiled or says_cache else Grade.SUSPECT
    return found


def _is_bare_folder(warm: Reading, folder: str) -> bool:
    """A folder that the start listed or looked at, and in which it touched nothing."""
    around, accesses = warm.around, warm.by_path[folder]
    holds_ours = any(within(path, folder) for path in (*around.own, *around.installed))
    if around.is_shared(folder) or holds_ours or warm.below(folder):
        return False
    return any(a.action == "list" for a in accesses) or all(a.action == "look" for a in accesses)


def holds(place: Place, path: str) -> bool:
    if not within(path, place.folder):
        return False
    name = path[len(place.folder) :].lstrip("/").partition("/")[0]
    return not place.entries or family(name) in map(family, place.entries)


class Outcome(NamedTuple):
    built: set[str]  # of the hidden suspects, those that the program built again
    cleared: set[str]  # hidden files that came back without a build: defaults, downloads, copies
    wanted: list[str]  # hidden files that it missed and did not make; the last one missed is last


def outcome(
    trial: Reading, warm: Reading, hidden: Sequence[Place], tried: Collection[str]
) -> Outcome:
    """What a start shows in which the places `hidden` were empty."""
    built: set[str] = set()
    cleared: set[str] = set()
    wanted: list[tuple[float, str]] = []
    for place in hidden:
        touched = [path for path in trial.below(place.folder.rstrip("/")) if holds(place, path)]
        made = [path for path in touched if trial.made(path)]
        builds = {path for path in made if _is_build(trial, path)}
        forms = {_form(path) for path in builds}
        for path in filter(lambda path: holds(place, path), warm.trace.files):
            is_folder = warm.trace.files[path].content == "folder"
            if is_folder and path in tried and any(within(inner, path) for inner in builds):
                built.add(path)
            elif path in builds or (path not in trial.by_path and _form(path) in forms):
                built.update({path}.intersection(tried))
            elif path in tried and any(within(inner, path) for inner in made):
                cleared.add(path)
            elif path in made or BOOKKEEPING.search(path) or (is_folder and path not in tried):
                continue
            elif warm.found(path) and (missed := list(_misses(trial, path, place))):
                wanted.append((max(missed), path))
    return Outcome(built, cleared, [path for _, path in sorted(wanted)])


def _form(path: str) -> tuple[int, str]:
    """Equal for an entry and for its like under a new name."""
    return path.count("/"), os.path.splitext(path)[1]


def _misses(trial: Reading, path: str, place: Place) -> Iterator[float]:
    yield from (access.t for access in trial.by_path.get(path, []))
    folder = os.path.dirname(path)
    if holds(place, folder) and folder not in trial.trace.files:
        yield from (access.t for access in trial.by_path.get(folder, []))


def _is_build(trial: Reading, path: str) -> bool:
    around, state = trial.around, trial.trace.files[path]
    if state.content == "folder" or around.kind(path) not in (None, "source"):
        return False
    if trial.by_compiler(path):
        return True
    began = trial.by_path[path][0].t
    folder = os.path.dirname(path)
    if not trial.missed(path):  # the program learnt of the miss from a folder
        while not around.is_shared(folder):
            looks = [a.t for a in trial.by_path.get(folder, []) if a.action in ("look", "list")]
            began, folder = min([began, *looks]), os.path.dirname(folder)
    written = max((a.t for a in trial.by_path[path] if a.action not in USES), default=began)
    ended = max(state.modified, written)
    compiler_ran = any(
        began <= run.began <= ended and around.compilers.fullmatch(os.path.basename(run.argv[0]))
        for run in trial.trace.execs
        if run.argv
    )
    if state.content == "blank":  # a stamp, if anything
        looked_for = trial.missed(path) and trial.by_path[path][0].action == "look"
        if state.size or not looked_for:
            return False
    if compiler_ran:
        return True
    if any(began <= connect.t <= ended for connect in trial.trace.connects):
        # Fetched from a server of its own, or a stand-in for a failed download. Only what looks
        # compiled may be the work of a compiler that first asked a remote cache.
        return trial.looks_compiled(path) and ended - began >= LEAST_WORK_S
    if state.size >= LEAST_COPY and _is_copy(trial, path, began, ended):
        return False
    named_as_one = trial.looks_compiled(path) or around.says_cache(path)
    return ended - began >= LEAST_WORK_S or (named_as_one and state.content != "blank")


def _is_copy(trial: Reading, path: str, began: float, ended: float) -> bool:
    """Whether its writer had read an old file of the very same size."""
    files, writers = trial.trace.files, trial.writers(path)
    for access in trial.trace.accesses:
        state = files.get(access.path)
        if not state or state.changed or state.size != files[path].size:
            continue
        if access.action == "read" and access.pid in writers and access.t <= ended:
            kind = trial.around.kind(access.path)
            by_chance = kind in ("source", "bookkeeping", "own") or (
                kind == "installed" and (access.t < began or ended - began >= LEAST_WORK_S)
            )
            if not by_chance:
                return True
    return False
