"""Find the scenario files that the user's arguments name."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from coldwarm.errors import BadInput, read_within, suggest
from coldwarm.launch.library import PACKAGE


def bundled() -> dict[str, Path]:
    """Return the bundled scenarios. A wheel has them in the package, and a checkout beside it."""
    folder = PACKAGE / "bundled"
    folder = folder if folder.is_dir() else PACKAGE.parent / "scenarios"
    return {path.stem: path for path in sorted(folder.glob("[!_]*.py"))}


def scenario_files(arguments: Sequence[str]) -> list[Path]:
    found = []
    for argument in arguments:
        path = Path(argument)
        inside = sorted(path.glob("[!_.]*.py")) if os.path.isdir(path) else []
        # A folder may also hold the modules that its scenarios import.
        inside = [file for file in inside if re.search(rb"\bScenario\s*\(", read_source(file))]
        if os.path.isfile(path):
            found.append(path)
        elif inside:
            found += inside
        elif argument in bundled():
            found.append(bundled()[argument])
        elif os.path.isdir(path):
            raise BadInput(f"{argument} holds no scenario: no .py file in it makes a Scenario().")
        else:
            near = [*bundled(), *map(str, path.parent.glob("*.py"))]
            raise BadInput(f"There is no scenario {argument!r}. {suggest(argument, near)}")
    return list(dict.fromkeys(Path(os.path.abspath(path)) for path in found))


def read_source(path: Path) -> bytes:
    try:
        return read_within(path, 64, "a scenario file")
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
