"""The versions of what a command imported, from the files that the hook saw it load."""

import contextlib
import csv
import functools
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from coldwarm.evidence.model import Evidence


def of_command(evidence: Evidence) -> dict[str, str]:
    """Return versions such as {"numpy": "2.1.0"}. If the processes differ, all are listed."""
    found: dict[str, set[str]] = defaultdict(set)
    for process in evidence.processes:
        if process.python:
            found["python"].add(process.python)
    for folder, modules in imported(evidence).items():
        for name, version in _owners(evidence.described_at(folder), modules):
            found[name].add(version)
    names = sorted(found, key=lambda name: (name != "python", name))
    return {name: ", ".join(sorted(found[name])) for name in names}


def imported(evidence: Evidence) -> dict[Path, dict[str, str]]:
    """Return, for each folder on sys.path, the files of the packages that came from it."""
    found: dict[Path, dict[str, str]] = defaultdict(dict)
    for span in evidence.spans:
        if span.origin:
            file = Path(span.origin)
            depth = span.name.count(".") + file.name.startswith("__init__.")
            if depth < len(file.parents):
                folder = file.parents[depth]
                found[folder][file.relative_to(folder).as_posix()] = span.name
    return found


def _owners(folder: Path, modules: dict[str, str]) -> Iterator[tuple[str, str]]:
    with contextlib.suppress(OSError):
        for name, version, holds in _contents(folder, folder.stat().st_mtime_ns):
            if version and not holds.isdisjoint([*modules, *modules.values()]):
                yield name, version


@functools.lru_cache(maxsize=32)
def _contents(folder: Path, changed_ns: int) -> list[tuple[str, str, frozenset[str]]]:
    """List each distribution's name, version and files, once for each state of the folder."""
    found = []
    for each, files in installed_in(folder):
        # Without a list of files, a distribution is known by the names of its top-level modules.
        holds = files or (each.read_text("top_level.txt") or each.name.replace("-", "_")).split()
        found.append((str(canonicalize_name(each.name)), each.version, frozenset(holds)))
    return found


def installed_in(folder: Path) -> Iterator[tuple[Distribution, list[str]]]:
    """Yield each distribution in a folder of packages, with the paths of its files."""
    for each in distributions(path=[str(folder)]):
        # `Distribution.files` would make a path object of each of tens of thousands of lines.
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError, csv.Error):
            rows = list(csv.reader((each.read_text("RECORD") or "").splitlines()))
            if each.name:  # Damaged metadata did not stop the program, and is passed over.
                yield each, [row[0] for row in rows if row]
