"""A private checkout of a revision, which has the working tree's untracked files too."""

import contextlib
import filecmp
import itertools
import os
import shutil
from pathlib import Path

from coldwarm.errors import BadInput
from coldwarm.evidence.accesses import within
from coldwarm.launch.outside import abilities
from coldwarm.launch.revision.git import Repository
from coldwarm.launch.workspace import files_at

# Untracked files are copied, so that the revision cannot write to the user's own. What is past
# these limits, such as weights, is linked and mounted read-only.
MOST_BYTES, MOST_BYTES_IN_ALL, MOST_ENTRIES = 16 << 20, 512 << 20, 20_000


class Checkout:
    """The lists hold paths from the top of the tree."""

    def __init__(self, repository: Repository, commit: str, parent: Path, cwd: str) -> None:
        """`parent` is an empty folder, and `cwd` is where the user's starts run."""
        self.root, self._parent = Path(repository.root), parent
        self.folder = parent / "beside" / (self.root.name or "root")
        self.changed: list[str] = []  # These tracked files differ, or are only on one side.
        self.copied: list[str] = []
        self.linked: list[str] = []
        self.read_only: list[str] = []  # These absolute paths hold what is linked.
        self._bytes_left, self._entries_left = MOST_BYTES_IN_ALL, MOST_ENTRIES
        self._why_no_mounts = abilities.why_not_read_only()
        self.cwd = self.folder / os.path.relpath(cwd, self.root)
        self.folder.mkdir(parents=True)
        untracked = self._write_out(repository, commit, Path())
        if self._is_ours(self.cwd):
            self.cwd.mkdir(parents=True, exist_ok=True)
        # The smallest folders come first, so that a data set does not use up the limits.
        for name in sorted(untracked, key=lambda name: _count(self.root / name)):
            self._bring_with_protection(name)
        new = repository.files("--others", "--exclude-standard", "*.py")
        self.not_added = sorted(set(new) & set(self.copied))  # These may be part of the change.
        with contextlib.suppress(OSError):  # A path such as ../weights must lead where it did.
            for entry in self.root.parent.iterdir():
                if entry != self.root:
                    (self.folder.parent / entry.name).symlink_to(entry)

    def _write_out(self, repository: Repository, commit: str, at: Path) -> list[Path]:
        """Write the commit and its submodules. Return what is untracked in the working tree."""
        entries = repository.write_out(commit, self.folder / at, self._parent / "index")
        untracked = [at / name for name in repository.files("--others", "--directory")]
        self.changed += [str(at / name) for name in repository.files() if name not in entries]
        for name, inner_commit in entries.items():
            todays, old = self.root / at / name, self.folder / at / name
            if inner_commit:
                if (todays / ".git").exists():  # Otherwise it is empty on both sides.
                    untracked += self._write_out(Repository(str(todays)), inner_commit, at / name)
            elif old.is_symlink():
                is_same = todays.is_symlink() and todays.readlink() == old.readlink()
                self.changed += [] if is_same else [str(at / name)]
            elif todays.is_file() and filecmp.cmp(todays, old, shallow=False):
                # With the same times, bytecode and make's products stay valid.
                os.utime(old, ns=(todays.stat().st_atime_ns, todays.stat().st_mtime_ns))
            else:
                self.changed.append(str(at / name))
        return untracked

    def _is_ours(self, path: Path) -> bool:
        """A link of the revision's own may lead anywhere, and nothing is written through it."""
        return within(os.path.realpath(path), str(self.folder))

    def _bring_with_protection(self, name: Path) -> None:
        source, known = self.root / name, len(self.linked)
        self._bring(name)
        is_shared = source.is_symlink() or self._holds_temp_folder(source)
        if len(self.linked) > known and not (is_shared or self._why_no_mounts):
            self.read_only.append(str(source))

    def _holds_temp_folder(self, path: Path) -> bool:
        return within(str(self.folder), str(path))

    def _bring(self, name: Path) -> None:
        """Give the checkout an untracked file or folder, unless the revision has its own."""
        source, target = self.root / name, self.folder / name
        if not self._is_ours(target.parent) or not os.path.lexists(source):
            return
        if os.path.lexists(target):
            if source.is_dir() and target.is_dir() and not target.is_symlink():
                for entry in os.listdir(source):
                    self._bring(name / entry)
            return
        if source.is_dir() and f"{name}.py" in self.changed:  # It would hide the revision's module.
            return
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):  # The revision has a file there.
            return
        if name.name == "__pycache__":
            self._bring_bytecode(name)
        elif source.is_symlink() and within(real := os.path.realpath(source), str(self.root)):
            target.symlink_to(self.folder / os.path.relpath(real, self.root))
        elif source.is_symlink() or _is_environment(source) or not self._copy(name):
            self._link(name)

    def _link(self, name: Path) -> None:
        (self.folder / name).symlink_to(self.root / name)
        self.linked.append(str(name))

    def _copy(self, name: Path) -> bool:
        """Copy a file, or bring a folder's entries. Return False if it must be linked instead."""
        source, target = self.root / name, self.folder / name
        if self._holds_temp_folder(source) or not os.access(source, os.R_OK):
            return False
        if source.is_dir():
            entries = os.listdir(source)
            if len(entries) > self._entries_left and not self._why_no_mounts:
                return False
            self._entries_left -= len(entries)
            target.mkdir()
            for entry in entries:
                self._bring(name / entry)
            return True
        if not (source.is_file() and self._has_room(source)):
            return False
        shutil.copy2(source, target)
        self.copied.append(str(name))
        return True

    def _has_room(self, file: Path) -> bool:
        size = file.stat().st_size
        if size <= min(MOST_BYTES, self._bytes_left):
            self._bytes_left -= size
            return True
        if self._why_no_mounts and 2 * size > shutil.disk_usage(self.folder).free:
            raise BadInput(
                f"--against has no room in {self._parent} for a copy of the untracked {file}, and "
                f"cannot mount it read-only: {self._why_no_mounts}. Point TMPDIR at a larger disk, "
                "or move it out of the repository and leave a symbolic link, which is shared."
            )
        return bool(self._why_no_mounts) or file.suffix == ".so"  # The revision may build its own.

    def _bring_bytecode(self, name: Path) -> None:
        (self.folder / name).mkdir()
        changed = set(self.changed)
        for file in (self.root / name).glob("*.pyc"):
            if str(name.parent / f"{file.name.partition('.')[0]}.py") not in changed:
                with contextlib.suppress(OSError):
                    shutil.copy2(file, self.folder / name)


def _is_environment(folder: Path) -> bool:
    """Whether it is a virtual environment or conda's, which works only at its own path."""
    return any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def _count(path: Path) -> int:
    return sum(1 for _ in itertools.islice(files_at(str(path)), MOST_ENTRIES))
