"""The versions of what a command imported, from the files that the hook saw it load."""

import contextlib
import csv
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from coldwarm.evidence.model import Evidence

# In a RECORD, this finds the files that can be a top-level module, or one in a namespace.
OUTER_FILE = re.compile(r"\n((?:[^/,\n]+/){0,2}[^/,\n]+),")
DAMAGED = (OSError, ValueError, KeyError, TypeError, AttributeError, csv.Error)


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
        for each, holds in _contents(folder, folder.stat().st_mtime_ns):
            if not holds.isdisjoint([*modules, *modules.values()]) and (release := _release(each)):
                yield release


@functools.lru_cache(maxsize=32)
def _contents(folder: Path, changed_ns: int) -> list[tuple[Distribution, frozenset[str]]]:
    """List each distribution's outer modules, once for each state of the folder."""
    found = []
    for each in distributions(path=[str(folder)]):
        with contextlib.suppress(*DAMAGED):
            # Without a list of files, a distribution is known by its top-level modules' names.
            holds = OUTER_FILE.findall(f"\n{each.read_text('RECORD') or ''}")
            holds = (
                holds or (each.read_text("top_level.txt") or each.name.replace("-", "_")).split()
            )
            found.append((each, frozenset(holds)))
    return found


@functools.lru_cache(maxsize=1024)
def _release(distribution: Distribution) -> tuple[str, str] | None:
    with contextlib.suppress(*DAMAGED):
        metadata = distribution.metadata
        if metadata["Name"] and metadata["Version"]:
            return canonicalize_name(metadata["Name"]), metadata["Version"]
    return None


def installed_in(folder: Path) -> Iterator[tuple[Distribution, list[str]]]:
    """Yield each distribution in a folder of packages, with the paths of its files."""
    for each in distributions(path=[str(folder)]):
        # `Distribution.files` would make a path object of each of tens of thousands of lines.
        with contextlib.suppress(*DAMAGED):
            rows = list(csv.reader((each.read_text("RECORD") or "").splitlines()))
            if each.name:  # Damaged metadata did not stop the program, and is passed over.
                yield each, [row[0] for row in rows if row]
