"""Read the runs of a store."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from msgspec import DecodeError, field, json

from coldwarm.errors import BadInput
from coldwarm.results import files
from coldwarm.results.model import Result, Run, Sample, Shape, Times
from coldwarm.results.steady import Steady
from coldwarm.results.timeline import Timeline, Top

Warn = Callable[[str], None]

CLOCK_SLACK = timedelta(minutes=10)  # The clocks of two machines may differ by this much.
_LAST_SECOND = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


# Under names that no file uses, the decoder skips these fields: nine tenths of a file's bytes.
class _SummaryShape(Shape, kw_only=True):
    cold_steady: Steady | None = field(default=None, name="cold_steady, not read")


class _SummaryTimes(Times, kw_only=True):
    top: list[Top] = field(default=[], name="top, not read")


class _Summary(Result, kw_only=True):
    cold: _SummaryTimes | None = None
    warm: _SummaryTimes | None = None
    timeline: Timeline | None = field(default=None, name="timeline, not read")
    shapes: list[_SummaryShape] = field(default=[])  # type: ignore[assignment]
    samples: list[Sample] = field(default=[], name="samples, not read")


class _SummaryRun(Run, kw_only=True):
    results: list[_Summary] = field(default=[])  # type: ignore[assignment]


class Stamp(NamedTuple):
    """Sorts runs. `started` has whole seconds, so the file's own time breaks ties."""

    started: datetime
    written_ns: int
    path: Path


class DamagedFile(NamedTuple):
    """A file in a store that may have been a run."""

    problem: str
    started: datetime | None  # The file's name or first bytes may still tell this.
    written_ns: int


def scan(
    store: Path, warn: Warn, damaged: list[DamagedFile] | None = None
) -> Iterator[tuple[Stamp, Run]]:
    """Yield every readable run, and list the rest in `damaged`. Only the newest has its samples."""
    damaged = [] if damaged is None else damaged
    latest: tuple[Stamp, Run] | None = None
    found = 0
    for path in json_files(store):
        with _skipping_damage(path, warn, damaged):
            if not path.is_file():
                raise files.Unreadable(f"{path} is not a file.")
            earlier = _summary(path)
            if latest is None or latest[0] < earlier[0]:
                latest, earlier = earlier, latest or earlier
            if earlier is not latest:
                found += 1
                yield earlier
    if latest:
        with _skipping_damage(latest[0].path, warn, damaged):
            # Commands go on to use the newest run's samples, so damage there must be found now.
            yield latest[0], files.read(latest[0].path)
            found += 1
    if not found:
        raise BadInput(f"{store} holds no result. Fill it: coldwarm run SCENARIO --store {store}")


@contextmanager
def _skipping_damage(path: Path, warn: Warn, damaged: list[DamagedFile]) -> Iterator[None]:
    try:
        yield
    except files.Unreadable as error:
        warn(f"Skipped: {error}")
        started = _date_of_damaged(path)
        if os.path.lexists(path) and (started or (path.is_file() and not _is_foreign(path))):
            damaged.append(DamagedFile(str(error), started, _written_ns(path.lstat())))


def _date_of_damaged(path: Path) -> datetime | None:
    with suppress(files.Unreadable):
        if named := re.match(r"[0-9]{8}T[0-9]{6}Z", path.name):
            return parse_time(named[0], path)
        head = files.read_head(path).decode(errors="replace") if path.is_file() else ""
        if said := re.search(r'"started"\s*:\s*"([^"]*)"', head):
            return parse_time(said[1], path)
    return None


def _is_foreign(path: Path) -> bool:
    """Return whether a file is valid JSON that does not claim to be a run, such as an export."""
    try:
        document = json.decode(files.read_bytes(path))
    except (files.Unreadable, DecodeError, UnicodeDecodeError):
        return False
    return not (isinstance(document, dict) and document.keys() & {"run_id", "results"})


def _written_ns(status: os.stat_result) -> int:
    # A copy may keep the time of a clock that is ahead, but the time of its arrival is ours.
    return min(status.st_mtime_ns, status.st_ctime_ns)


def ended(run: Run, started: datetime) -> datetime:
    """Return when a run, or the last of its shards, was done, as far as the file says."""
    ends = [started.timestamp() + (run.wall_s or 0)]
    for part in run.merged_from:
        with suppress(files.Unreadable, TypeError):
            begun = parse_time(str(part.get("started")), run.run_id)
            ends.append(begun.timestamp() + (part.get("wall_s") or 0))
    return datetime.fromtimestamp(min(max(ends), _LAST_SECOND), UTC)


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
    return Stamp(parse_time(run.started, path), _written_ns(path.stat()), path), run
