"""Carry what a start wrote beside a cache's entries from an overlay's upper layer to its place."""

import contextlib
import errno
import filecmp
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable

Stamps = dict[str, list[int]]  # by path: size, and time of the last write
MOST_STAMPS = 2000
OVERLAY_MARKS = ("trusted.overlay.", "user.overlay.")


def stamps(folder: str, direct: list[str]) -> Stamps:
    """The files nearest the top of `folder`, to tell later who has changed them.

    A folder has a stamp once all its files have.
    """
    found: Stamps = {}
    folders = [folder]
    for parent in folders:
        with contextlib.suppress(OSError), os.scandir(parent) as entries:
            for entry in entries:
                if len(found) + len(folders) > MOST_STAMPS:
                    return found
                if entry.is_file(follow_symlinks=False):
                    found[entry.path] = _stamp(entry.stat())
                elif entry.is_dir(follow_symlinks=False) and entry.path not in direct:
                    folders.append(entry.path)
            found[parent] = []
    return found


def _stamp(info: os.stat_result) -> list[int]:
    return [info.st_size, info.st_mtime_ns]


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _mark(path: str, name: str) -> str | None:
    for prefix in OVERLAY_MARKS:
        with contextlib.suppress(OSError):
            return os.fsdecode(os.getxattr(path, prefix + name))
    return None


def remove(path: str) -> None:
    if _is_folder(path):
        for parent, _, _ in os.walk(path):
            os.chmod(parent, stat.S_IRWXU)
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


class WriteBack:
    def __init__(self, upper: str, folder: str, before: Stamps) -> None:
        self.upper, self.folder, self.before = upper, folder, before
        self.renamed: dict[str, str] = {}  # a folder of the upper layer: where its files wait

    def run(self, is_entry: Callable[[str], bool]) -> None:
        names = [name for name in os.listdir(self.upper) if not is_entry(name)]
        for name in names:
            with contextlib.suppress(OSError):
                self._lift_renamed(f"{self.upper}/{name}", self.folder)
        for name in names:
            source, target = f"{self.upper}/{name}", os.path.join(self.folder, name)
            try:
                self._carry(source, target)
            except OSError as error:
                refuge = shutil.move(source, tempfile.mkdtemp(prefix="coldwarm-unsaved-"))
                print(f"Cannot write {target}: {error.strerror}. See {refuge}.", file=sys.stderr)
            remove(source)

    def _lift_renamed(self, source: str, parent: str) -> None:
        """Take renamed folders aside, the inner ones first, before their old names are removed."""
        if not _is_folder(source):
            return
        old = _mark(source, "redirect")
        origin = os.path.join(parent, old or os.path.basename(source))
        if old and old.startswith("/"):
            origin = self.folder + old
        for name in os.listdir(source):
            self._lift_renamed(f"{source}/{name}", origin)
        if old:
            aside = tempfile.mkdtemp(prefix=".coldwarm-", dir=self.folder)
            try:
                os.rename(origin, aside)
                self.renamed[source] = aside
            except OSError:
                os.rmdir(aside)

    def _carry(self, source: str, target: str) -> None:
        info = os.lstat(source)
        if stat.S_ISCHR(info.st_mode) and info.st_rdev == 0:  # the program removed it
            remove(target)
        elif stat.S_ISDIR(info.st_mode):
            self._carry_folder(source, target, stat.S_IMODE(info.st_mode))
        elif stat.S_ISLNK(info.st_mode):
            remove(target)
            os.symlink(os.readlink(source), target)
        elif stat.S_ISREG(info.st_mode) and not self._carried_in_place(source, target, info):
            if _is_folder(target):
                remove(target)
            _replace(source, target, info)

    def _carry_folder(self, source: str, target: str, mode: int) -> None:
        if source in self.renamed or _mark(source, "opaque") == "y" or not _is_folder(target):
            remove(target)
        if source in self.renamed:
            os.rename(self.renamed[source], target)
        os.makedirs(target, exist_ok=True)
        os.chmod(source, mode | stat.S_IRWXU)
        for name in os.listdir(source):
            self._carry(f"{source}/{name}", f"{target}/{name}")
        if stat.S_IMODE(os.stat(target).st_mode) != mode:
            os.chmod(target, mode)

    def _carried_in_place(self, source: str, target: str, info: os.stat_result) -> bool:
        """For a file that was only opened or appended to, keep what others wrote meanwhile."""
        if os.path.islink(target) or not os.path.isfile(target):
            return False
        now = os.stat(target)
        was = self.before.get(target)
        # Two writes can fall in one tick of the clock, so a like stamp on both is not enough.
        if _stamp(info) != was and not (
            _stamp(info) == _stamp(now) and filecmp.cmp(source, target, shallow=False)
        ):
            length = was[0] if was else 0
            grew = length < info.st_size and length <= now.st_size
            new_log = target.endswith(".log") and os.path.dirname(target) in self.before
            if not (grew and (length or new_log) and _append(source, target, length)):
                return False
        if info.st_mode != now.st_mode:
            os.chmod(target, stat.S_IMODE(info.st_mode))
        return True


def _append(source: str, target: str, length: int) -> bool:
    """Add what follows the first `length` bytes, if the two files agree on those."""
    with open(source, "rb") as new, open(target, "rb") as old:
        while size := min(length - new.tell(), 1 << 20):
            if new.read(size) != old.read(size):
                return False
        with open(target, "ab") as end:
            shutil.copyfileobj(new, end)
    return True


def _replace(source: str, target: str, info: os.stat_result) -> None:
    with contextlib.suppress(OSError):
        for name in os.listxattr(source):
            if name.startswith(OVERLAY_MARKS):
                os.removexattr(source, name)
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        descriptor, copy = tempfile.mkstemp(prefix=".coldwarm-", dir=os.path.dirname(target))
        os.close(descriptor)
        try:
            with contextlib.suppress(PermissionError):
                os.chown(copy, info.st_uid, info.st_gid)
            os.replace(shutil.copy2(source, copy), target)
        finally:
            remove(copy)
