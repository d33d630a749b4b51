"""What deployment may do to a cache's files."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

PAGE_BYTES = 4096
WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def cut_short(files: Iterable[Path]) -> None:
    """Truncate each file to half, and to one page at most, as a full disk or a broken copy does."""
    for path in files:
        info = path.stat()
        path.chmod(info.st_mode | stat.S_IWUSR)
        os.truncate(path, min(info.st_size // 2, PAGE_BYTES))
        path.chmod(info.st_mode)


def freeze(folders: Iterable[Path]) -> None:
    for folder in folders:
        for path in (folder, *folder.rglob("*")):
            if not path.is_symlink():
                path.chmod(path.stat().st_mode & ~WRITE_BITS)
