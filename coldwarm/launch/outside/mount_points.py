"""Folders that exist only to be mounted on, and that the last start to use them removes."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

MARK = ".coldwarm-mount-point"  # This file holds the number of folders that were made.


@contextlib.contextmanager
def mount_point(folder: str) -> Iterator[None]:
    """Make sure that a folder exists. A shared lock guards it, as removing it undoes all mounts."""
    descriptor = _hold(folder)
    try:
        yield
    finally:
        with contextlib.suppress(OSError, ValueError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with open(f"{folder}/{MARK}") as mark:
                made = int(mark.read())
            os.unlink(mark.name)
            for _ in range(made):
                os.rmdir(folder)
                folder = os.path.dirname(folder)
        os.close(descriptor)


def _hold(folder: str) -> int:
    while True:
        made, parent = 0, folder
        while not os.path.lexists(parent):
            made, parent = made + 1, os.path.dirname(parent)
        if made:
            os.makedirs(folder, exist_ok=True)
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            if os.path.islink(folder):
                raise
            continue
        if not made and not os.path.exists(f"{folder}/{MARK}") and os.listdir(descriptor):
            return descriptor  # The folder is the user's, and other programs may lock it.
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        if os.fstat(descriptor).st_nlink:  # Otherwise another start has removed it meanwhile.
            if made:
                with open(f"{folder}/{MARK}", "a") as mark:
                    mark.write("" if mark.tell() else str(made))
            return descriptor
        os.close(descriptor)
