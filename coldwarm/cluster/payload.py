"""What travels to a node of a cluster: scenario files with their neighbours, and the settings."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from coldwarm.errors import BadInput, read_within
from coldwarm.experiments.scenario_files import read_source
from coldwarm.protocol.packages import top_package
from coldwarm.settings import Settings

MOST_BYTES = 64 * 2**20
MOST_DATA_BYTES = 2**20  # A file that is not Python is sent only up to this size.
_NOT_SOURCE = ("__pycache__", "node_modules", "site-packages")


@dataclass
class Payload:
    folders: dict[Path, dict[str, bytes]]  # Each is a scenario's folder, or its package.
    packages: dict[Path, Path] = field(default_factory=dict)  # A key is a scenario's folder.

    def unpack(self, root: Path) -> dict[Path, Path]:
        """Write the files, and return where each folder now lies, the scenarios' own first."""
        places = {folder: root / str(number) for number, folder in enumerate(self.folders)}
        for package in set(self.packages.values()):
            places[package] /= package.name
        for folder, files in self.folders.items():
            for name, data in files.items():
                (path := places[folder] / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
        own = {
            folder: places[package] / folder.relative_to(package)
            for folder, package in self.packages.items()
        }
        return own | places


def pack(scenarios: Sequence[Path]) -> Payload:
    packages: dict[Path, Path] = {}
    for scenario in scenarios:
        if top := top_package(str(scenario), read_source(scenario)):
            # If two packages hold one folder, the outer one is taken.
            packages[scenario.parent] = min(Path(top), packages.get(scenario.parent, Path(top)))
    homes = {scenario: packages.get(scenario.parent, scenario.parent) for scenario in scenarios}
    payload, size = Payload({home: {} for home in homes.values()}, packages), 0
    for folder, files in payload.folders.items():
        own = {scenario for scenario, home in homes.items() if home == folder}
        beside = {folder, *(scenario.parent for scenario in own)}
        for path in own.union(*map(_neighbours, beside)):
            try:
                data = read_within(path, MOST_BYTES >> 20, "what is sent to a cluster")
            except OSError as error:
                raise BadInput(f"Cannot send {path} to the cluster: {error.strerror}.") from None
            if path.suffix != ".py" and path not in own and _is_private(path, data, own):
                continue
            files[str(path.relative_to(folder))] = data
            if (size := size + len(data)) > MOST_BYTES:
                raise BadInput(
                    f"{folder} holds over {MOST_BYTES >> 20} MiB to send to the cluster. "
                    "Give the scenarios a folder of their own."
                )
    return payload


def settings_text(settings: Settings) -> str:
    """Write the settings as TOML, which spells strings, numbers and arrays as JSON does."""

    def value(item: object) -> str:
        if isinstance(item, dict):
            return "{" + ", ".join(pairs(item)) + "}"
        return json.dumps(item, ensure_ascii=False).replace("\x7f", "\\u007f")

    def pairs(table: dict[str, object]) -> list[str]:
        return [f"{value(key)} = {value(item)}" for key, item in table.items() if item is not None]

    return "\n".join(pairs(msgspec.to_builtins(settings)))


def _is_private(path: Path, data: bytes, scenarios: Iterable[Path]) -> bool:
    """Return whether a file holds a private key, or is closed to users who may read a scenario."""
    is_closed, *others = (not each.stat().st_mode & 0o044 for each in (path, *scenarios))
    return b"PRIVATE KEY-----" in data or (is_closed and not all(others))


def _neighbours(folder: Path) -> Iterator[Path]:
    """Yield the Python files at any depth, and the small files right beside the scenario."""
    for parent, subfolders, names in os.walk(folder):
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith(".")
            and name not in _NOT_SOURCE
            and not os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
        ]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if not (os.path.isfile(path) and os.access(path, os.R_OK)):
                continue
            is_small = path.stat().st_size <= MOST_DATA_BYTES
            if path.suffix == ".py" or (is_small and path.parent == folder):
                yield path
