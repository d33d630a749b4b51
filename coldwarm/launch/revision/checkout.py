"""A private checkout of a revision, which has the working tree's untracked files too."""

import contextlib
import filecmp
import itertools
import os
import shutil
from collections import defaultdict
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
        self._why_no_mounts = abilities.why_not_read_only()
        self._bytes_left, self._entries_left = MOST_BYTES_IN_ALL, MOST_ENTRIES
        if self._why_no_mounts:  # Then all is copied, as far as half of the free space allows.
            self._bytes_left = shutil.disk_usage(parent).free // 2
        self.cwd = self.folder / os.path.relpath(cwd, self.root)
        self.folder.mkdir(parents=True)
        untracked = self._write_out(repository, commit, Path())
        if self._is_ours(self.cwd):
            self.cwd.mkdir(parents=True, exist_ok=True)
        by_top = defaultdict(list)
        for name in untracked:
            by_top[self.root / name.parts[0]].append(name)
        # The smallest come first, so that a data set does not use up the limits.
        for top in sorted(by_top, key=_rough_size):
            self._bring_with_protection(top, by_top[top])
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

    def _bring_with_protection(self, top: Path, names: list[Path]) -> None:
        """Bring what lies in one entry of the working tree, and protect that if any is linked."""
        known = len(self.linked)
        for name in names:
            self._bring(name)
        has_links = any(not os.path.islink(self.root / name) for name in self.linked[known:])
        if has_links and not (self._holds_temp_folder(top) or self._why_no_mounts):
            self.read_only.append(str(top))

    def _holds_temp_folder(self, path: Path) -> bool:
        return within(str(self.folder), str(path))

    def _bring(self, name: Path) -> None:
        """Give the checkout an untracked file or folder, unless the revision has its own."""
        source, target = self.root / name, self.folder / name
        if not self._is_ours(target.parent) or not os.path.lexists(source):
            return
        if os.path.lexists(target):
            if os.path.isdir(source) and target.is_dir() and not target.is_symlink():
                for entry in os.listdir(source):
                    self._bring(name / entry)
            return
        # A new package would hide the revision's module of the same name.
        if os.path.isfile(source / "__init__.py") and os.path.isfile(f"{target}.py"):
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
        try:
            shutil.copy2(source, target)
        except OSError:  # It has gone meanwhile, or the disk is full.
            target.unlink(missing_ok=True)
            if self._why_no_mounts and source.exists():
                raise
            return False
        self.copied.append(str(name))
        return True

    def _has_room(self, file: Path) -> bool:
        size = file.stat().st_size
        if size <= self._bytes_left and (size <= MOST_BYTES or self._why_no_mounts):
            self._bytes_left -= size
            return True
        if self._why_no_mounts:
            raise BadInput(
                f"--against has no room in {self._parent} for a copy of the untracked {file}, and "
                f"cannot mount it read-only: {self._why_no_mounts}. Point TMPDIR at a larger disk, "
                "or move it out of the repository and leave a symbolic link, which is shared."
            )
        return file.suffix == ".so"  # The revision may build its own.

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


def _rough_size(path: Path) -> int:
    """Return the bytes of its first files, with a block for each."""
    size = 0
    for file in itertools.islice(files_at(str(path)), MOST_ENTRIES):
        with contextlib.suppress(OSError):
            size += os.lstat(file).st_size + 4096
    return size
