"""A private checkout of a revision, which has the working tree's untracked files too."""

import contextlib
import filecmp
import os
import shutil
from pathlib import Path

from coldwarm.evidence.accesses import within
from coldwarm.launch.revision.git import Repository
from coldwarm.launch.workspace import copy_file, copy_tree, files_at, remove

# An untracked file or folder is copied up to this size, so that the revision cannot write to the
# user's own. A larger one, such as weights or a virtual environment, is linked.
MOST_BYTES, MOST_FILES, MOST_BYTES_IN_ALL = 16 << 20, 1000, 512 << 20


class Checkout:
    """The lists hold paths from the top of the tree."""

    def __init__(self, repository: Repository, commit: str, parent: Path, cwd: str) -> None:
        """`parent` is an empty folder, and `cwd` is where the user's starts run."""
        self.root, self._parent = Path(repository.root), parent
        self.folder = parent / "beside" / (self.root.name or "root")
        self.changed: list[str] = []  # These tracked files differ, or are only on one side.
        self.copied: list[str] = []
        self.linked: list[str] = []
        self._bytes_left = MOST_BYTES_IN_ALL
        self.cwd = self.folder / os.path.relpath(cwd, self.root)
        self.folder.mkdir(parents=True)
        untracked = self._write_out(repository, commit, Path())
        if self._is_ours(self.cwd):
            self.cwd.mkdir(parents=True, exist_ok=True)
        for name in untracked:
            self._bring(name)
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
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):  # The revision has a file there.
            return
        if name.name == "__pycache__":
            self._bring_bytecode(name)
        elif source.is_symlink() and within(real := os.path.realpath(source), str(self.root)):
            target.symlink_to(self.folder / os.path.relpath(real, self.root))
        elif not source.is_symlink() and self._is_small(source) and _copy(source, target):
            self.copied.append(str(name))
        else:
            target.symlink_to(source)
            self.linked.append(str(name))

    def _bring_bytecode(self, name: Path) -> None:
        (self.folder / name).mkdir()
        changed = set(self.changed)
        for file in (self.root / name).glob("*.pyc"):
            if str(name.parent / f"{file.name.partition('.')[0]}.py") not in changed:
                with contextlib.suppress(OSError):
                    shutil.copy2(file, self.folder / name)

    def _is_small(self, source: Path) -> bool:
        if source.suffix == ".so" and source.is_file():  # The revision may build its own.
            return True
        if within(str(self.folder), str(source)) or not (source.is_file() or source.is_dir()):
            return False
        size = 0
        for count, path in enumerate(files_at(str(source)), 1):
            with contextlib.suppress(OSError):
                size += os.lstat(path).st_size
            if count > MOST_FILES or size > min(MOST_BYTES, self._bytes_left):
                return False
        self._bytes_left -= size
        return True


def _copy(source: Path, target: Path) -> bool:
    try:
        copy_tree(source, target) if source.is_dir() else copy_file(str(source), str(target))
    except OSError:  # A part of it cannot be read.
        remove(target) if target.is_dir() else target.unlink(missing_ok=True)
        return False
    return True
