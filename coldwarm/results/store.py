"""A store: a folder with one file per run, which is never changed once it is there."""

import itertools
import os
import re
from pathlib import Path

from coldwarm.errors import BadInput, ColdwarmError
from coldwarm.results import files
from coldwarm.results.model import Run


def add(run: Run, folder: Path) -> Path:
    return add_bytes(files.encode_readable(run), file_stem(run.started, run.run_id), folder)


def file_stem(started: str, run_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"{re.sub('[-:]', '', started)}-{run_id}")[:120]


def add_bytes(data: bytes, stem: str, folder: Path) -> Path:
    """Publish a whole file under a name that nobody else holds."""
    try:
        with files.staged(data, folder) as draft:
            names = (f"{stem}-{n}.json" if n else f"{stem}.json" for n in itertools.count())
            return next(folder / name for name in names if _claim(draft, folder / name, data))
    except OSError as error:
        raise ColdwarmError(files.cannot_write(folder, error)) from None


def check_writable(folder: Path) -> None:
    """Make the store if it is missing, and prove that it takes a file."""
    try:
        if folder.exists() and not folder.is_dir():
            raise BadInput(f"{folder} is a file, and a store is a folder. Choose another path.")
        with files.staged(b"\n", folder):
            pass
    except OSError as error:
        raise BadInput(files.cannot_write(folder, error)) from None


def _claim(draft: Path, path: Path, data: bytes) -> bool:
    try:
        os.link(draft, path)  # Unlike a rename, this never replaces a file.
    except FileExistsError:
        return path.is_file() and path.read_bytes() == data
    except OSError:  # The file system has no hard links, as with a mounted bucket.
        if path.exists():
            return path.read_bytes() == data
        draft.rename(path)
    return True
