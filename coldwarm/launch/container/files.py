"""The files of a container that has stopped."""

import contextlib
import hashlib
import os
import posixpath
import shutil
import tarfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from coldwarm.evidence.accesses import within
from coldwarm.launch.container.engine import Container

MOST_COPIES = 8  # Each costs a call of the engine.
# The engine makes these for every container.
ENGINES_OWN = ("/dev", "/proc", "/sys", "/run", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf")
ENGINES_OWN_FILES = ("/etc/passwd", "/etc/group", "/etc/mtab", "/etc/ld.so.cache", "/etc")


class NewFile(NamedTuple):
    path: str
    size: int
    modified: float  # This is on the wall clock, and may be cut to whole seconds.


def written(container: Container, mounts: Collection[str]) -> list[NewFile]:
    """Return the files that differ from the image's. Those on a mount are not among them."""
    lines = container.engine.call("diff", container.name).splitlines()
    paths = {line[2:] for line in lines if line[:2] in ("A ", "C ")}
    wanted = {
        path
        for path in paths - {posixpath.dirname(line[2:]) for line in lines}
        if path not in ENGINES_OWN_FILES and not path.startswith(f"/.{container.name}")
        if not any(within(path, other) for other in (*ENGINES_OWN, *mounts))
    }
    found = []
    for top in covering(wanted, MOST_COPIES):
        left = {path for path in wanted if within(path, top)}
        for path, member, _ in _members(container, top):
            if path in left and member.isfile() and member.size:
                found.append(NewFile(path, member.size, member.mtime))
            left.discard(path)
            if not left:
                break
    return found


def covering(paths: Collection[str], most: int) -> list[str]:
    """Return at most this many files and folders that hold the paths, and little else."""
    tops = set(paths)
    while len(tops) > most:
        depth = max(top.count("/") for top in tops)
        tops = {posixpath.dirname(top) if top.count("/") == depth else top for top in tops}
    return sorted(top for top in tops if not any(o != top and within(top, o) for o in tops))


def _members(container: Container, top: str) -> Iterator[tuple[str, tarfile.TarInfo, IO[bytes]]]:
    """Yield all that lies at `top`, each with its whole path and its content."""
    with (
        container.archive(top) as stream,
        contextlib.suppress(tarfile.ReadError),
        tarfile.open(fileobj=stream, mode="r|") as archive,
    ):
        for member in archive:
            path = posixpath.normpath(
                posixpath.join(posixpath.dirname(top), member.name.strip("/"))
            )
            yield path, member, (archive.extractfile(member) if member.isfile() else None) or stream


def digest(container: Container, path: str, since: float) -> str | None:
    """Return the hash of a file, if it was written after this time on the wall clock."""
    for _, member, content in _members(container, path):
        if not member.isfile() or member.mtime < int(since):
            break
        found = hashlib.sha256()
        while block := content.read(1 << 20):
            found.update(block)
        return found.hexdigest()
    return None


def copy_out(container: Container, folder: str, target: Path) -> None:
    """Copy a folder's plain files. No link is made, so nothing can land outside `target`."""
    for path, member, content in _members(container, folder):
        if member.isfile() and within(path, folder):
            copy = target / os.path.relpath(path, folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            with copy.open("wb") as file:
                shutil.copyfileobj(content, file)
