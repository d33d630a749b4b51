"""Copies of a sandbox's caches."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from coldwarm.evidence.model import Evidence
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import copy_file, remove


def copy(source: Path, target: Path) -> None:
    """With times, on which some caches rest."""
    shutil.copytree(source, target, symlinks=True, copy_function=copy_file, dirs_exist_ok=True)


def empty(sandbox: Sandbox) -> None:
    remove(sandbox.root)
    sandbox.make_folders()


def restore(stash: Path, sandbox: Sandbox, caches: Iterable[str] | None = None) -> None:
    """Leave nothing in the sandbox but the stash, or only the named caches of it."""
    empty(sandbox)
    for name in os.listdir(stash) if caches is None else caches:
        if (stash / name).is_dir():
            copy(stash / name, sandbox.root / name)


def size(folders: Iterable[Path]) -> int:
    files = (path for folder in folders for path in folder.rglob("*"))
    return sum(path.lstat().st_size for path in files if not path.is_dir())


def used_caches(cold: Evidence) -> list[str]:
    return sorted({file.path.partition("/")[0] for file in cold.written})


def documented_caches(cold: Evidence, sandbox: Sandbox) -> list[str]:
    """What users know to keep: folders with the program's own entries, which docs name."""
    homes = {file.path.partition("/")[0] for file in cold.written if file.role == "program"}
    return sorted(name for name in homes if sandbox.caches[name].documented)
