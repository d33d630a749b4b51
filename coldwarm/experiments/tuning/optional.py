"""Large packages that a library imports if it finds them, and does not require."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.tuning.candidates import Candidate
from coldwarm.experiments.tuning.decision import LEAST_GAIN_S
from coldwarm.launch.versions import installed_in
from coldwarm.plugin import Cure
from coldwarm.protocol.events import Span
from coldwarm.timeline.model import union_s
from coldwarm.value_text import listed

PREFIX = "without-"
RISK = "on other inputs, the library may need that package, or answer differently without it"
LEAST_SHARE = 0.04  # of the start


class Installed:
    """What the metadata in one folder of packages says."""

    def __init__(self, folder: Path) -> None:
        self.owners: dict[str, set[str]] = defaultdict(set)  # by top-level module
        self._requires: dict[str, list[str]] = {}
        for each, files in installed_in(folder):
            name = canonicalize_name(each.name)
            self._requires[name] = list(_required(each.requires or ()))
            for file in files:
                self.owners[file.partition("/")[0].partition(".")[0]].add(name)

    def is_optional(self, package: str, library: str, beside: Iterable[str] = ()) -> bool:
        """Whether neither the library nor any of the packages `beside` it requires the package."""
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
        """Yield a cure for each costly package that a library imports and does not require."""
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
            installed = self._beside(start.described_at(Path(span.origin)))
            if installed.is_optional(span.name, library):
                # The library might import this package's own imports instead, so those go too.
                own = [each for each in _imports(start) if _package(each) == span.name]
                brought = [
                    each.name
                    for each in firsts
                    if any(outer.began <= each.began and each.t <= outer.t for outer in own)
                    if each.name not in registry.packages()
                    if installed.is_optional(each.name, library, loaded)
                ]
                packages = list(dict.fromkeys([span.name, *brought]))
                yield _candidate(library, packages, cost_s, installed.owners[library])

    def _beside(self, origin: Path) -> Installed:
        folder = origin.parents[origin.name.startswith("__init__.")]
        if folder not in self._installed:
            self._installed[folder] = Installed(folder)
        return self._installed[folder]


def _candidate(library: str, packages: list[str], cost_s: float, owners: set[str]) -> Candidate:
    title = f"keep {library} from importing {listed(packages, 2)}"
    return Candidate(
        Cure(PREFIX + packages[0], title, risk=RISK),
        cost_s,
        prelude=f"hide({ {library: packages}!a})",
        packages=sorted(owners),
        measure=lambda start: _cost_s(start, packages[:1]),
    )


def _imports(start: Evidence) -> list[Span]:
    spans = (span for span in start.spans if span.kind == "import" and not span.unfinished)
    return [span for span in spans if span.pid not in start.helpers]


def _cost_s(start: Evidence, packages: list[str]) -> float:
    """Return how long any module of these packages was being imported."""
    return union_s((s.began, s.t) for s in _imports(start) if _package(s) in packages)


def _package(span: Span) -> str:
    return span.name.partition(".")[0]


def _required(lines: Iterable[str]) -> Iterator[str]:
    """Yield the names of the requirements that belong to no extra."""
    for line in lines:
        with contextlib.suppress(InvalidRequirement):
            if "extra" not in str((requirement := Requirement(line)).marker):
                yield canonicalize_name(requirement.name)
