"""Large packages that a library imports if it finds them, and does not require."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.metadata import distributions
from pathlib import Path

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.judge.candidates import Candidate
from coldwarm.judge.tuning import LEAST_GAIN_S
from coldwarm.plugin import Cure
from coldwarm.protocol.events import Span
from coldwarm.wording import listed

LEAST_SHARE = 0.04  # of the start


class Installed:
    """What the metadata in one folder of packages says."""

    def __init__(self, folder: Path) -> None:
        self.owners: dict[str, set[str]] = defaultdict(set)  # by top-level module
        self._requires: dict[str, list[str]] = {}
        for each in distributions(path=[str(folder)]):
            try:
                name = _canonical(each.name)
                self._requires[name] = [
                    _canonical(line) for line in each.requires or () if "extra" not in _marker(line)
                ]
                for row in filter(None, csv.reader((each.read_text("RECORD") or "").splitlines())):
                    self.owners[row[0].partition("/")[0].partition(".")[0]].add(name)
            except (OSError, ValueError, KeyError, TypeError, csv.Error):
                continue  # damaged metadata, which the program itself did not need

    def is_optional(self, package: str, library: str, beside: Iterable[str] = ()) -> bool:
        """Neither the library requires it, nor any of the packages `beside`."""
        if not (self.owners[library] and self.owners[package]):
            return False
        required: set[str] = set()
        waiting = [name for each in (library, *beside) for name in self.owners[each]]
        while waiting:
            if (name := waiting.pop()) not in required:
                required.add(name)
                waiting += self._requires.get(name, ())
        return required.isdisjoint(self.owners[package])


class OptionalPackages:
    def __init__(self) -> None:
        self._installed: dict[Path, Installed] = {}

    def offers(self, start: Evidence, start_s: float) -> Iterator[Candidate]:
        """Whether the program uses a package shows only when it is started without."""
        firsts = [s for s in _imports(start) if s.origin and "." not in s.name and not s.users]
        # A framework's own optional parts are its back ends, without which it falls back quietly.
        frameworks = tuple(each.package for each in registry.frameworks().values())
        loaded = {span.name for span in firsts}.intersection(frameworks)
        for span in firsts:
            library = re.split(r"[/.]", span.importer)[0]
            if not library or library.startswith(frameworks) or span.name in registry.packages():
                continue
            if (cost_s := _cost_s(start, [span.name])) < max(LEAST_SHARE * start_s, LEAST_GAIN_S):
                continue
            installed = self._beside(Path(span.origin))
            if installed.is_optional(span.name, library):
                # What it brought along, the library might now import by itself.
                own = [each for each in _imports(start) if _package(each) == span.name]
                brought = [
                    each.name
                    for each in firsts
                    if any(outer.began <= each.began and each.t <= outer.t for outer in own)
                    if each.name not in registry.packages()
                    if installed.is_optional(each.name, library, loaded)
                ]
                yield _candidate(library, list(dict.fromkeys([span.name, *brought])), cost_s)

    def _beside(self, origin: Path) -> Installed:
        folder = origin.parents[origin.name.startswith("__init__.")]
        if folder not in self._installed:
            self._installed[folder] = Installed(folder)
        return self._installed[folder]


def _candidate(library: str, packages: list[str], cost_s: float) -> Candidate:
    title = f"keep {library} from importing {listed(packages, 2)}"
    return Candidate(
        Cure(f"without-{packages[0]}", title, changes_code=True),
        cost_s,
        hides={library: packages},
        measure=lambda start: _cost_s(start, packages[:1]),
    )


def _imports(start: Evidence) -> list[Span]:
    spans = (span for span in start.spans if span.kind == "import" and not span.unfinished)
    return [span for span in spans if span.pid not in start.helpers]


def _cost_s(start: Evidence, packages: Iterable[str]) -> float:
    """While any of their modules was being imported."""
    names, total_s, reached = set(packages), 0.0, 0.0
    for began, ended in sorted((s.began, s.t) for s in _imports(start) if _package(s) in names):
        total_s += max(ended - max(began, reached), 0)
        reached = max(reached, ended)
    return total_s


def _package(span: Span) -> str:
    return span.name.partition(".")[0]


def _canonical(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def _marker(requirement: str) -> str:
    return requirement.partition(";")[2]
