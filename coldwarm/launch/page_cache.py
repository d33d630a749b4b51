"""Take files out of the page cache, as they are on a node that has not read them yet."""

import contextlib
import os
import resource
import stat
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from coldwarm.launch.outside.contents import open_keeping_atime

TRIED_FILES = 16  # of each file system, since pages that a process has mapped stay in any


class Eviction(NamedTuple):
    """Only the bytes that the next start reads from disk prove how much was evicted."""

    files: int
    bytes: int  # the sizes of those files
    ignored_by: list[str]  # mount points, of which no file had to be read from a disk again
    ignored_bytes: int  # the part of `bytes` that lies there


def evict(paths: Iterable[str | os.PathLike[str]]) -> Eviction:
    """Contents stay as they are. What is gone, empty or no regular file is passed over."""
    by_device: dict[int, dict[str, int]] = defaultdict(dict)
    seen = set()
    for path in (os.fspath(each) for each in paths):
        with contextlib.suppress(OSError):
            file = os.stat(path)
            if stat.S_ISREG(file.st_mode) and file.st_size and file[1:3] not in seen:
                _drop(path)
                seen.add(file[1:3])  # the inode and the device
                by_device[file.st_dev][path] = file.st_size
    ignoring = [sizes for sizes in by_device.values() if not _any_left_the_cache(sizes)]
    return Eviction(
        files=len(seen),
        bytes=sum(sum(sizes.values()) for sizes in by_device.values()),
        ignored_by=sorted({_mount_point(next(iter(sizes))) for sizes in ignoring}),
        ignored_bytes=sum(sum(sizes.values()) for sizes in ignoring),
    )


def _drop(path: str) -> None:
    with open_keeping_atime(path) as file:
        with contextlib.suppress(OSError):  # a read-only file system has nothing to write
            os.fsync(file)  # dirty pages would stay
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _any_left_the_cache(sizes: dict[str, int]) -> bool:
    """The request always succeeds, so read a byte and see whether that took a disk."""
    paths = list(sizes)
    for path in paths[:: -(-len(paths) // TRIED_FILES)]:
        with contextlib.suppress(OSError), open_keeping_atime(path) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)  # no reading ahead
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_inblock
            os.pread(file.fileno(), 1, sizes[path] // 2)
            read = resource.getrusage(resource.RUSAGE_THREAD).ru_inblock > before
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            if read:
                return True
    return False


def _mount_point(path: str) -> str:
    path = os.path.dirname(os.path.realpath(path))
    while not os.path.ismount(path):
        path = os.path.dirname(path)
    return path
