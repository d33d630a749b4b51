"""Find the caches outside the sandbox, from a traced warm start and trials of what it used."""

import contextlib
import csv
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

from coldwarm.evidence.accesses import Place, Trace
from coldwarm.judge import outside_kinds as kinds
from coldwarm.judge.outside import Grade, Reading, holds, outcome, suspects
from coldwarm.judge.outside_kinds import Surroundings
from coldwarm.judge.outside_places import Grouping
from coldwarm.launch.builds import COMPILERS
from coldwarm.launch.outside import prefixes
from coldwarm.launch.outside.abilities import why_not_hidden
from coldwarm.launch.workspace import bytecode_folder

MOST_TRIALS = 6
MOST_LISTED = 20_000
# Makes one untimed warm start behind these words, which hide those places. True if it ended well.
Start = Callable[[list[str], Sequence[Place]], bool]


class Search(NamedTuple):
    caches: list[Place]  # to be covered
    untried: list[Place]  # they look like caches, and no trial could tell
    reason: str | None  # why not
    trials: int


def surroundings(
    argv: Sequence[str],
    env: Mapping[str, str],
    own: Iterable[str | Path],
    downloads: Iterable[str | Path] = (),
) -> Surroundings:
    """`own` is never a cache: the run's folder, places under cover, the command's outputs."""
    real = os.path.realpath
    home = real(env.get("HOME") or os.path.expanduser("~"))
    cache_home = real(env.get("XDG_CACHE_HOME") or f"{home}/.cache")
    program = shutil.which(argv[0], path=env.get("PATH")) if argv else None
    ours = [*own, Path(__file__).parents[1], bytecode_folder().parent, *filter(None, [program])]
    fetched = [
        *downloads,
        *(env[name] for name in kinds.DOWNLOAD_VARIABLES if env.get(name)),
        *(f"{home}/{name}" for name in kinds.HOME_DOWNLOADS),
        *(f"{at}/{n}" for at in (cache_home, f"{home}/.cache") for n in kinds.CACHED_DOWNLOADS),
    ]
    installed = [f"{home}/{name}" for name in kinds.HOME_INSTALLED]
    installed += _installed_on(env.get("PYTHONPATH", ""))
    words = [word.partition("=")[2] if word.startswith("-") else word for word in argv[1:]]
    return Surroundings(
        home=home,
        cwd=os.getcwd(),
        cache_home=cache_home,
        compilers=COMPILERS,
        own=tuple(real(path) for path in ours),
        installed=tuple(real(path) for path in installed),
        downloads=tuple(real(path) for path in fetched),
        named=tuple(real(word) for word in words if word and os.path.exists(word)),
        temporary=(*kinds.TEMPORARY, real(tempfile.gettempdir())),
    )


def _installed_on(search_path: str) -> Iterator[str]:
    """What `pip install --target` put there. The folder may hold the user's own things too."""
    for each in distributions(path=list(filter(None, search_path.split(os.pathsep)))):
        with contextlib.suppress(OSError, ValueError, csv.Error):  # damaged metadata
            rows = filter(None, csv.reader((each.read_text("RECORD") or "").splitlines()))
            tops = {row[0].partition("/")[0] for row in rows} - {"", ".", ".."}
            yield from (str(each.locate_file(name)) for name in tops)


def search(
    warm: Trace,
    around: Surroundings,
    start: Start,
    folder: Path,
    *,
    cold: Trace | None = None,
    cover: Sequence[str] = (),
) -> Search:
    """`folder` is the run's. `cover` is the prefix for places that are already covered."""
    around = replace(around, installed=(*around.installed, *_environments(warm)))
    reading = Reading(warm, around)
    graded = suspects(reading, Reading(cold, around) if cold else None)
    return _Trials(reading, graded, start, folder, cover).run()


def _environments(trace: Trace) -> Iterator[str]:
    """The parts of each Python installation that the start used."""
    roots = {path.partition("/lib/python3")[0] for path in trace.files if "/lib/python3" in path}
    for root in roots:
        yield from (f"{root}/{part}" for part in ("bin", "lib", "lib64", "include", "share", "ssl"))


def _files_below(folder: str) -> Iterator[str]:
    paths = (f"{parent}/{name}" for parent, _, names in os.walk(folder) for name in names)
    return itertools.islice(paths, MOST_LISTED)


class _Trials:
    """All suspects are hidden at once. What the program then cannot do without is given back."""

    def __init__(
        self,
        warm: Reading,
        graded: Mapping[str, Grade],
        start: Start,
        folder: Path,
        cover: Sequence[str],
    ) -> None:
        self.warm, self.start, self.folder, self.cover = warm, start, folder, cover
        self.graded = {
            path: grade
            for path, grade in graded.items()
            if warm.trace.files[path].content != "folder"
            or any(warm.around.kind(inner) is None for inner in _files_below(path))
        }
        self.proven = {path for path, grade in self.graded.items() if grade == Grade.SURE}
        self.open = set(self.graded) - self.proven
        self.foreign: set[str] = set()
        self.absent: set[str] = set()
        self.forgiven: set[str] = set()
        self.postponed: set[str] = set()

    def run(self) -> Search:
        trials, reason = 0, None
        while self._places(self.open) and not (reason := why_not_hidden()):
            if trials == MOST_TRIALS:
                reason = f"{MOST_TRIALS} trials did not settle every file"
                break
            trials += 1
            if reason := self._try():
                break
        likely = {path for path in self.open if self.graded[path] == Grade.LIKELY}
        untried = self._places(likely)
        self.foreign |= self.open
        return Search(self._places(self.proven), untried, reason if untried else None, trials)

    def _places(self, paths: set[str]) -> list[Place]:
        files = self.open | self.proven
        return Grouping(self.warm, files, _files_below, self.foreign, self.absent).places(paths)

    def _try(self) -> str | None:
        """One trial. Returns why another would tell no more, if that is so."""
        tried = (self.open - self.postponed) or set(self.open)
        hidden = self._places(tried)
        if not hidden:
            self.open -= tried
            return None
        tried = {path for path in self.open if any(holds(place, path) for place in hidden)}
        written = {
            os.path.dirname(p) for p, state in self.warm.trace.files.items() if state.changed
        }
        output = Path(tempfile.mkdtemp(prefix="trace-", dir=self.folder), "trace")
        prefix = prefixes.on_trial(hidden, [self.folder], written)
        words = [*prefix, *self.cover, *prefixes.traced(output, [self.folder])]
        ended_well = self.start(words, hidden)
        if not output.exists():
            return "a start could not be made with them hidden"
        trial = Reading(prefixes.read_trace(output), self.warm.around)
        built, cleared, wanted = outcome(trial, self.warm, hidden, tried)
        before = len(self.open), len(self.foreign), len(self.absent), len(self.forgiven)
        self.proven |= built
        self._clear(cleared)
        self.open -= built
        for place in hidden:
            if not any(holds(place, path) for path in built | cleared) and self._must_be_absent(
                place
            ):
                self.absent.add(place.folder)
                wanted = [path for path in wanted if not holds(place, path)]
        if ended_well:
            self._after_success(hidden, tried, built, wanted, len(self.absent) > before[2])
        elif wanted:
            self._after_failure(tried, wanted)
        if before == (len(self.open), len(self.foreign), len(self.absent), len(self.forgiven)):
            return "the program fails without a network, before it comes to them"
        return None

    def _clear(self, paths: Iterable[str]) -> None:
        self.foreign.update(paths)
        self.open -= self.foreign

    def _must_be_absent(self, place: Place) -> bool:
        """The program asks whether the folder exists, and makes it only if not."""
        actions = {access.action for access in self.warm.by_path.get(place.folder, [])}
        return not place.entries and "look" in actions and "mkdir" not in actions

    def _after_success(
        self, hidden: list[Place], tried: set[str], built: set[str], wanted: list[str], again: bool
    ) -> None:
        # A program may go another way for want of an input, and then build nothing.
        plain = [path for path in wanted if self.graded.get(path) != Grade.LIKELY]
        self._clear(plain or wanted[-1:])
        left = tried & self.open
        for place in hidden:
            if any(holds(place, path) for path in built):
                self._clear(path for path in wanted if holds(place, path))
                unused = {path for path in left if holds(place, path)} & self.open
                self.proven |= unused if not place.entries else set()
                self.open -= unused
        if not wanted and not again:
            self.open -= left

    def _after_failure(self, tried: set[str], wanted: list[str]) -> None:
        culprit = wanted[-1]
        plain = {path for path in tried & self.open if self.graded[path] == Grade.SUSPECT}
        others_wanted = plain.intersection(wanted) and culprit not in plain | self.forgiven
        if others_wanted:  # it may have failed to build this one for want of those
            self.forgiven.add(culprit)
        else:
            folder, form = os.path.dirname(culprit), os.path.splitext(culprit)[1]
            alike = {
                p for p in plain if (os.path.dirname(p), os.path.splitext(p)[1]) == (folder, form)
            }
            self._clear({culprit} | (alike if len(alike) > MOST_TRIALS else set()))
        self.postponed |= plain
