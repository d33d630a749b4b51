"""The versions of what a command imported, from the files that the hook saw it load."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path

from coldwarm.evidence.model import Evidence


def of_command(evidence: Evidence) -> dict[str, str]:
    """As {"python": "3.12.1", "numpy": "2.1.0"}. Where its processes differ, all are listed."""
    found: dict[str, set[str]] = defaultdict(set)
    for process in evidence.processes:
        if process.python:
            found["python"].add(process.python)
    imported: dict[Path, dict[str, str]] = defaultdict(dict)  # by the folder on sys.path
    for span in evidence.spans:
        if span.origin:
            file = Path(span.origin)
            depth = span.name.count(".") + file.name.startswith("__init__.")
            if depth < len(file.parents):
                folder = file.parents[depth]
                imported[folder][file.relative_to(folder).as_posix()] = span.name
    for folder, modules in imported.items():
        for name, version in _owners(folder, modules):
            found[name].add(version)
    names = sorted(found, key=lambda name: (name != "python", name))
    return {name: ", ".join(sorted(found[name])) for name in names}


def _owners(folder: Path, modules: dict[str, str]) -> Iterator[tuple[str, str]]:
    for distribution in distributions(path=[str(folder)]):
        try:
            if _owns(distribution, modules) and distribution.version:
                yield re.sub(r"[-_.]+", "-", distribution.name).lower(), distribution.version
        except (OSError, ValueError, KeyError, TypeError, csv.Error):
            continue  # damaged metadata, which the program itself did not need


def _owns(distribution: Distribution, modules: dict[str, str]) -> bool:
    # Not by `files`, which makes a path of each of tens of thousands of lines.
    if record := distribution.read_text("RECORD"):
        return any(row and row[0] in modules for row in csv.reader(record.splitlines()))
    names = (distribution.read_text("top_level.txt") or distribution.name.replace("-", "_")).split()
    return not set(names).isdisjoint(modules.values())
