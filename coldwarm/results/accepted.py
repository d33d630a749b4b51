"""Acceptances: a person's word that what a run showed is the new normal."""

from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from coldwarm.results import files, source, store
from coldwarm.results.model import FORMAT

FOLDER = "accepted"


class AcceptedStep(Struct, kw_only=True):
    id: str
    subject: str
    since_run: str


class Acceptance(Struct, kw_only=True):
    """Covers every change in the matching results up to and including one run."""

    format: int = FORMAT
    run_id: str
    started: str
    ids: list[str]  # Each is a glob.
    note: str = ""
    steps: list[AcceptedStep] = []  # New levels begin here, before statistics could tell.
    only_measured: bool = False  # If so, a figure that the run did not measure is not covered.

    def covers(self, result_id: str) -> bool:
        return any(matches(result_id, glob) for glob in self.ids)


def matches(result_id: str, glob: str) -> bool:
    return result_id == glob or fnmatchcase(result_id, glob)


def add(acceptance: Acceptance, folder: Path) -> Path:
    stem = store.file_stem(acceptance.started, acceptance.run_id)
    return store.add_bytes(files.encode_readable(acceptance, Acceptance), stem, folder / FOLDER)


def read_all(folder: Path, warn: source.Warn) -> list[Acceptance]:
    found = []
    for path in source.json_files(folder / FOLDER) if (folder / FOLDER).is_dir() else []:
        try:
            found.append(files.decode(files.read_bytes(path), Acceptance, path))
        except files.Unreadable as error:
            warn(f"Skipped: {error}")
    return found
