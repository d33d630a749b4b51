"""Read the runs of a store, or of one file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec import field

from coldwarm.errors import BadInput
from coldwarm.results import files
from coldwarm.results.model import Result, Run, Sample, Shape
from coldwarm.results.steady import Steady

Warn = Callable[[str], None]


# Under names that no file uses, the decoder skips these fields: nine tenths of a file's bytes.
class _SummaryShape(Shape, kw_only=True):
    cold_steady: Steady | None = field(default=None, name="cold_steady, not read")


class _Summary(Result, kw_only=True):
    shapes: list[_SummaryShape] = field(default=[])  # type: ignore[assignment]
    samples: list[Sample] = field(default=[], name="samples, not read")


class _SummaryRun(Run, kw_only=True):
    results: list[_Summary] = field(default=[])  # type: ignore[assignment]


class Stamp(NamedTuple):
    """Sorts runs. `started` has whole seconds, so the file's own time breaks ties."""

    started: datetime
    written_ns: int
    path: Path


def scan(source: Path, warn: Warn) -> Iterator[tuple[Stamp, Run]]:
    """Every readable run, in no order, most without their samples. Only a store skips damage."""
    if not os.path.isdir(source):
        yield _summary(source)
        return
    latest: tuple[Stamp, Run] | None = None
    found = 0
    for path in json_files(source):
        with _skipping_damage(warn):
            if not path.is_file():
                raise files.Unreadable(f"{path} is not a file.")
            earlier = _summary(path)
            if latest is None or latest[0] < earlier[0]:
                latest, earlier = earlier, latest or earlier
            if earlier is not latest:
                found += 1
                yield earlier
    if latest:
        with _skipping_damage(warn):
            # Commands go on to use its samples, so damage there has to be found now.
            yield latest[0], files.read(latest[0].path)
            found += 1
    if not found:
        raise BadInput(f"{source} holds no result. Fill it: coldwarm run SCENARIO --store {source}")


@contextmanager
def _skipping_damage(warn: Warn) -> Iterator[None]:
    try:
        yield
    except files.Unreadable as error:
        warn(f"Skipped: {error}")


def newest(source: Path, warn: Warn) -> Run:
    """The run in a file, or a store's newest, with its samples."""
    if not os.path.isdir(source):
        return files.read(source)
    return files.read(max(stamp for stamp, _ in scan(source, warn)).path)


def json_files(folder: Path) -> list[Path]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise BadInput(f"Cannot read {folder}: {error.strerror}. Check the path.") from None
    return [folder / n for n in names if n.lower().endswith(".json") and not n.startswith(".")]


def parse_time(started: str, where: object) -> datetime:
    try:
        time = datetime.fromisoformat(started)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise files.Unreadable(
            f'{where} has "started": {started[:40]!r}. Write it as in 2026-12-25T02:00:00Z.'
        ) from None


def _summary(path: Path) -> tuple[Stamp, Run]:
    run = files.decode(files.read_bytes(path, skim=True), _SummaryRun, path)
    return Stamp(parse_time(run.started, path), path.stat().st_mtime_ns, path), run
