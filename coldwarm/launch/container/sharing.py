"""Share the run's folders with containers, whose user may not be coldwarm's.

The folders belong to that user while a container runs, and to coldwarm again afterwards. No file's
mode or time changes, so a start meets its caches as it would have left them.
"""

import contextlib
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from coldwarm.errors import CommandFailed
from coldwarm.launch.container import inside
from coldwarm.launch.container.image import AS_ROOT, LocalImage, mount


def folders_of(root: Path, without: Path | None = None) -> list[Path]:
    """Return the folders of a run. Its own is private, so each of them is mounted by itself."""
    return sorted(path for path in root.iterdir() if path.is_dir() and path != without)


class Sharing:
    def __init__(self, image: LocalImage) -> None:
        self._image = image
        self._users = 0  # Several starts may run at once.

    @contextlib.contextmanager
    def lent(self, folders: Sequence[Path]) -> Iterator[None]:
        """Give the folders to the container's user for the length of the block."""
        self._users += 1
        try:
            if self._users == 1:
                self._give(folders)
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._take_back(folders)

    def _give(self, folders: Sequence[Path]) -> None:
        image = self._image
        for folder in folders:
            for path in (folder, folder / "logs") if _is_sandbox(folder) else ():
                path.chmod(0o755)
        if image.host_ids is None:
            _open_to_all(_contents(folders))
        elif self._needs_helper():
            words = [*AS_ROOT, *map(mount, folders)]
            image.ask("chown", words, folders=_contents(folders), ids=image.probed["ids"])
        elif image.host_ids[0] != os.geteuid():
            inside.chown(_contents(folders), list(image.host_ids))

    def _take_back(self, folders: Sequence[Path]) -> None:
        ids = self._image.host_ids
        if words := self.return_command(folders):
            # An image without Python may lack chmod too.
            with contextlib.suppress(*[CommandFailed] * (ids is None)):
                self._image.engine.call(*words)
        elif ids is None or ids[0] != os.geteuid():
            inside.chown(_contents(folders), [os.geteuid(), os.getegid()])

    def _needs_helper(self) -> bool:
        ids = self._image.host_ids
        return os.geteuid() != 0 and not (ids and ids[0] == os.geteuid())

    def return_command(self, folders: Sequence[Path]) -> list[str]:
        """Return the engine's command that gives the folders back, if coldwarm cannot take them."""
        image, paths = self._image, _contents(folders)
        if not self._needs_helper():
            return []
        argv = ["chmod", "-R", "a+rwX", *paths]
        if image.python:
            argv = image.question("chown", folders=paths, ids=image.probed["owner"])
        return image.helper(argv, [*AS_ROOT, *map(mount, folders)])


def _is_sandbox(folder: Path) -> bool:
    return (folder / "logs").is_dir()


def _contents(folders: Sequence[Path]) -> list[str]:
    """Return what a start may write in. The logs stay coldwarm's, since the supervisor writes."""
    return [str(folder / "c" if _is_sandbox(folder) else folder) for folder in folders]


def _open_to_all(folders: Sequence[str]) -> None:
    """Without a Python in the image, nothing tells who its user is."""
    for path in (path for folder in map(Path, folders) for path in (folder, *folder.rglob("*"))):
        with contextlib.suppress(OSError):
            if not stat.S_ISLNK(mode := path.lstat().st_mode):
                path.chmod(mode | (0o777 if mode & stat.S_IXUSR else 0o666))
