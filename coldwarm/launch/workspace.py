"""The folder of one run: its sandboxes, and a copy of the package for the measured processes."""

import contextlib
import fcntl
import itertools
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from coldwarm.errors import ColdwarmError
from coldwarm.launch import library

PREFIX = "coldwarm-run-"
OWNER_LOCK = "owner.lock"
# Compilers paste paths into shell commands unquoted.
SAFE_PATH = re.compile(r"[A-Za-z0-9_./-]+")


def temp_root() -> Path:
    """Return the user's temp folder, or the system's if compilers could not cope with its name."""
    for candidate in (os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"):
        path = os.path.realpath(candidate) if candidate else ""
        usable = SAFE_PATH.fullmatch(path) and os.path.isdir(path)
        if usable and os.access(path, os.W_OK | os.X_OK):
            return Path(path)
    raise ColdwarmError("No temp folder can be written. Set TMPDIR to one with a plain name.")


def bytecode_folder() -> Path:
    """Return the folder of the bytecode that coldwarm supplies, which is kept between runs."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home).absolute() / "coldwarm" / "bytecode"


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.library = root / "lib"  # This folder goes on PYTHONPATH.
        self._numbers = itertools.count(1)
        self._preludes: dict[str, Path] = {}
        library.install(self.library)
        self.records_reads = self._records_reads()

    def new_folder(self) -> Path:
        folder = self.root / str(next(self._numbers))
        folder.mkdir()
        return folder

    def prelude(self, calls: str) -> Path:
        """Return a folder for PYTHONPATH that makes these calls of `coldwarm.hook.prelude`."""
        if calls not in self._preludes:
            self._preludes[calls] = self.new_folder()
            library.write_prelude(self._preludes[calls], calls)
        return self._preludes[calls]

    def _records_reads(self) -> bool:
        probe = self.root / "read-probe"
        probe.write_bytes(b"x")
        os.utime(probe, (1, probe.stat().st_mtime))
        probe.read_bytes()
        return probe.stat().st_atime > 1


@contextlib.contextmanager
def workspace() -> Iterator[Workspace]:
    with run_folder() as root:
        yield Workspace(root)


@contextlib.contextmanager
def run_folder(parent: Path | None = None) -> Iterator[Path]:
    parent = parent or temp_root()
    sweep(parent)
    root = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    try:
        # The lock takes its name only once it is held, so no sweep can come between.
        with _locked(root / "new.lock"):
            os.link(root / "new.lock", root / OWNER_LOCK)
            try:
                yield root
            finally:
                _empty(root)
    finally:
        remove(root)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold a file's lock, or raise OSError. Importing filelock would delay a watched program."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def sweep(parent: Path) -> None:
    """Remove what killed runs have left: our own folders, whose owner's lock is free."""
    for root in parent.glob(PREFIX + "*"):
        with contextlib.suppress(OSError):
            if root.is_symlink() or root.stat().st_uid != os.getuid():
                continue
            if (root / OWNER_LOCK).exists():
                with _locked(root / OWNER_LOCK):
                    _empty(root)
                remove(root)
            elif time.time() - root.stat().st_mtime > 60 and set(os.listdir(root)) <= {"new.lock"}:
                remove(root)  # Its run was killed before it had taken the lock.


def _empty(root: Path) -> None:
    """Remove a run's subfolders. The lock stays, so that a kill leaves a folder to sweep."""
    remove(bytecode_folder() / root.relative_to("/"))
    for entry in root.iterdir():
        if entry.is_dir():
            remove(entry)


def copy_tree(source: Path, target: Path) -> None:
    """Copy a folder with its files' times, on which some caches rely."""
    shutil.copytree(source, target, symlinks=True, copy_function=copy_file, dirs_exist_ok=True)


def copy_with_hard_links(source: Path, target: Path) -> None:
    """Copy a folder, in which two names of one file remain one file, as a snapshot needs."""
    firsts: dict[int, str] = {}

    def copy(old: str, new: str) -> None:
        first = firsts.setdefault(os.stat(old).st_ino, new)
        copy_file(old, new) if first == new else os.link(first, new)

    shutil.copytree(source, target, symlinks=True, copy_function=copy)


def files_at(path: str) -> Iterator[str]:
    """Yield the path if it is a file, or else all the files below it."""
    if os.path.isfile(path):
        yield path
    for parent, _, names in os.walk(path):
        yield from (os.path.join(parent, name) for name in names)


def size_bytes(*folders: Path) -> int:
    files = (path for folder in folders for path in folder.rglob("*"))
    return sum(path.lstat().st_size for path in files if not path.is_dir())


def copy_file(source: str, target: str) -> None:
    if os.path.isfile(source):  # Sockets and pipes cannot be copied.
        shutil.copy2(source, target)


def remove(folder: Path) -> None:
    """Remove a folder of ours, also where a program has made parts of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists() and not folder.is_symlink():
        for parent, names, _ in os.walk(folder):
            for path in [parent, *(os.path.join(parent, name) for name in names)]:
                if not os.path.islink(path):
                    with contextlib.suppress(OSError):
                        os.chmod(path, stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)
