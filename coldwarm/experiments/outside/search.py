"""Find the caches among the files that a warm start used, by starting again without them."""

import collections
import functools
import itertools
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

from coldwarm.evidence.accesses import Place, within
from coldwarm.experiments.outside.kinds import SOURCE, is_compiler_output
from coldwarm.experiments.outside.traces import TraceIndex
from coldwarm.launch.counters import LARGEST_COUNTER_BYTES
from coldwarm.launch.outside.contents import content_of
from coldwarm.launch.workspace import files_at

MOST_TRIALS = 5
MOST_LISTED = 20_000
UNDER_CACHE_HOME = "it lies under your cache folder, and a start without it built it again"
COMPILER_OUTPUT = "it holds only a compiler's output, and a start without it built it again"
BUILT_AGAIN = "a start without it built it again"
LOOKS_LIKE_ONE = "it looks like a cache, and the warm start used it"

# Makes one start without these places. It returns the trace, if there is one, and the error.
RunTrial = Callable[[list[Place]], tuple[TraceIndex | None, str | None]]


@dataclass
class Found:
    """The caches, each with the reason for taking it for one."""

    to_cover: dict[Place, str] = field(default_factory=dict)
    to_name: dict[Place, str] = field(default_factory=dict)  # they may hold the user's data too
    why_unsettled: str | None = None
    trials: int = 0


def listed_files(folder: str) -> list[str]:
    return list(itertools.islice(files_at(folder), MOST_LISTED))


class Search:
    """All suspects are hidden at once. One that the program cannot do without is given back."""

    def __init__(self, warm: TraceIndex, outputs: Collection[str] = ()) -> None:
        """`outputs` are files that another start has changed, and that this trace leaves out."""
        self._warm, self._around, self._found = warm, warm.around, Found()
        self._outputs = outputs
        self._holds_only_cache = functools.cache(self._check_folder)
        self._suspects = set(filter(warm.is_suspect, warm.files))
        for path, state in warm.files.items():
            if state.content == "folder" and warm.only_glanced_at(path):
                inside = listed_files(path) if self._holds_only_cache(path) else ()
                self._suspects.update(file for file in inside if not self._around.kind(file))
        self._open: dict[Place, set[str]] = collections.defaultdict(set)
        for path in self._suspects:
            folder = next(filter(self._holds_only_cache, self._folders_above(path)), None)
            self._open[Place(folder) if folder else Place(path, False)].add(path)

    def run(self, run_trial: RunTrial) -> Found:
        found = self._found
        while self._open and not found.why_unsettled:
            found.trials += 1
            before = set(self._open)
            trial, error = run_trial(sorted(self._open))
            if trial:
                self._learn(trial, failed=bool(error))
            if set(self._open) == before:
                found.why_unsettled = error
            elif found.trials == MOST_TRIALS and self._open:
                found.why_unsettled = f"{MOST_TRIALS} trials did not settle every file"
        for place, paths in self._open.items():
            if likely := set(filter(self._is_likely, paths)):
                found.to_name |= dict.fromkeys(self._removable(place, likely), LOOKS_LIKE_ONE)
        return found

    def _removable(
        self, place: Place, entries: set[str], trial: TraceIndex | None = None
    ) -> list[Place]:
        """Return the place, or only these entries if it may hold a file of the user's."""
        for path in listed_files(place.path):
            is_source = SOURCE.search(path) and content_of(path) != "blank"
            is_known = is_source or self._around.kind(path) not in (None, "bookkeeping")
            if is_known and not (trial and trial.changed(path)):
                return [Place(each, False) for each in sorted(entries)]
        return [place]

    def _folders_above(self, path: str) -> Iterator[str]:
        """Yield, from the top down, the folders above a file that no other program shares."""
        folder = self._around.base(path).rstrip("/")
        for name in path[len(folder) + 1 :].split("/")[:-1]:
            yield (folder := f"{folder}/{name}")

    def _check_folder(self, folder: str) -> bool:
        around = self._around
        if any(within(path, folder) for path in (*around.own, *around.installed)):
            return False
        return all(map(self._may_be_hidden, listed_files(folder)))

    def _may_be_hidden(self, path: str) -> bool:
        """Whether hiding this file would take no input from the program, and no output from you."""
        warm, kind = self._warm, self._around.kind(path)
        if kind in ("source", "bookkeeping") or path in self._suspects:
            return True
        if path in self._outputs or (os.path.exists(path) and not os.path.isfile(path)):
            return False  # The second is a pipe or a socket, through which programs talk.
        if kind:
            return kind in ("log", "settings") and path not in warm.by_path
        if warm.changed(path):
            is_small = warm.files[path].size <= LARGEST_COUNTER_BYTES
            rewritten = warm.by_path[path][0].existed and "append" not in warm.actions(path)
            return is_small and rewritten and self._around.says_cache(path)
        return self._around.may_be_cache(path, content_of(path))

    def _is_likely(self, path: str) -> bool:
        return self._warm.looks_compiled(path) or self._around.says_cache(path)

    def _learn(self, trial: TraceIndex, failed: bool) -> None:
        last_touched: dict[Place, float] = {}
        for place in list(self._open):
            touched = trial.touched_in(place.path)
            if built := set(filter(trial.built, touched)):
                self._settle(place, built, trial)
            elif not failed:
                paths = self._open.pop(place)
                if self._trusts_folder(place) and not any(map(trial.missed, paths)):
                    self._open[Place(place.path, False)] = paths
            elif touched:
                last_touched[place] = max(trial.by_path[path][-1].t for path in touched)
        if last_touched:
            culprit = max(last_touched, key=lambda place: last_touched[place])
            asked_network = any(c.t >= last_touched[culprit] for c in trial.trace.connects)
            # Compiled code may have been about to be built, when the program missed the network.
            if not (asked_network and any(map(self._warm.looks_compiled, self._open[culprit]))):
                self._give_back(culprit)

    def _trusts_folder(self, place: Place) -> bool:
        """Whether the program makes the folder only once, and may take an empty one for filled."""
        actions = self._warm.actions(place.path)
        return place.stays_as_folder and "look" in actions and "mkdir" not in actions

    def _give_back(self, place: Place) -> None:
        """The program failed for want of this place, so hide it in another way or not at all."""
        paths = self._open.pop(place)
        likely = set(filter(self._is_likely, paths))
        if likely and self._trusts_folder(place):
            self._open[Place(place.path, False)] = paths
        elif paths != {place.path}:  # the folder may hold an input beside a cache's entries
            self._open |= {Place(path, False): {path} for path in likely}
        else:  # a program that reads many files of one kind is not asked about each
            alike = [other for other in self._open if _form(other.path) == _form(place.path)]
            for other in alike if len(alike) >= MOST_TRIALS else ():
                del self._open[other]

    def _settle(self, place: Place, built: set[str], trial: TraceIndex) -> None:
        warm, paths, found = self._warm, self._open.pop(place), self._found
        # Such a file was wanted and not computed, so it is an input or a download.
        wanted = [p for p in paths - built if trial.missed(p) and trial.files.get(p) is None]
        fetched = [p for p in paths - built if trial.changed(p) and trial.files[p].size]
        if wanted or fetched:
            found.to_name |= {Place(path, False): BUILT_AGAIN for path in built & paths}
            return
        # What each start writes anew may be its results, unless it is compiled code.
        is_same_work = built & paths or all(map(trial.looks_compiled, built))
        writes_results = any(warm.changed(p) and not warm.looks_compiled(p) for p in paths)
        if not place.stays_as_folder:
            found.to_name |= dict.fromkeys(self._removable(place, paths, trial), BUILT_AGAIN)
        elif writes_results or not is_same_work:
            found.to_name[place] = BUILT_AGAIN
        elif self._around.in_cache_home(place.path):
            found.to_cover[place] = UNDER_CACHE_HOME
        elif is_compiler_output(listed_files(place.path)):
            found.to_cover[place] = COMPILER_OUTPUT
        else:
            found.to_name[place] = BUILT_AGAIN


def _form(path: str) -> tuple[str, str]:
    return os.path.dirname(path), os.path.splitext(path)[1]


def outermost(paths: Iterable[str]) -> list[str]:
    """Return the paths that lie in none of the others."""
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not (kept and within(path, kept[-1])):
            kept.append(path)
    return kept
