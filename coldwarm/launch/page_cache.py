"""Take files out of the page cache, as they are on a node that has not read them yet."""

import contextlib
import os
import resource
import stat
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from coldwarm.launch.outside.contents import open_keeping_atime

TRIED_FILES = 16  # This many are tried on each file system, since mapped pages stay in memory.


class Eviction(NamedTuple):
    """What was evicted. Only the bytes that the next start reads from disk can prove it."""

    files: int
    bytes: int  # This is the total size of those files.
    ignored_by: list[str]  # On these mount points, no file had to be read from disk again.
    ignored_bytes: int  # This part of `bytes` lies on those mount points.


def evict(paths: Iterable[str | os.PathLike[str]]) -> Eviction:
    """Evict these files. Any that is gone, unreadable, empty or not regular is passed over."""
    by_device: dict[int, dict[str, int]] = defaultdict(dict)
    seen = set()
    for path in (os.fspath(each) for each in paths):
        with contextlib.suppress(OSError):
            file = os.stat(path)
            if stat.S_ISREG(file.st_mode) and file.st_size and file[1:3] not in seen:
                _drop(path)
                seen.add(file[1:3])  # These are the inode and the device.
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
        with contextlib.suppress(OSError):  # A read-only file system has nothing to write.
            os.fsync(file)  # Dirty pages would stay in the cache.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _any_left_the_cache(sizes: dict[str, int]) -> bool:
    """Return whether reading a byte now needs the disk. The request to evict always succeeds."""
    paths = list(sizes)
    for path in paths[:: -(-len(paths) // TRIED_FILES)]:
        with contextlib.suppress(OSError), open_keeping_atime(path) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)  # Do not read ahead.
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
