"""The words that go in front of the supervisor, in the order trial, cover, trace."""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from coldwarm.errors import ColdwarmError
from coldwarm.evidence.accesses import FileTrace, Place
from coldwarm.launch.library import stdlib_program


def _prefix(program: str, **plan: object) -> list[str]:
    return [*stdlib_program(f"coldwarm.launch.outside.{program}"), json.dumps(plan)]


def _real(paths: Iterable[str | Path]) -> list[str]:
    return sorted({os.path.realpath(path) for path in paths})


def traced(output: Path, own: Iterable[str | Path] = ()) -> list[str]:
    """Return a prefix that writes a start's trace to `output`. Files in `own` keep their times."""
    return _prefix("tracer", output=str(output), own=_real(own))


def read_trace(output: Path) -> FileTrace:
    try:
        # msgspec's parser cannot be used, since a file's name need not be valid Unicode.
        return msgspec.convert(json.loads(output.read_bytes()), FileTrace, str_keys=True)
    except (OSError, ValueError) as error:
        raise ColdwarmError(f"The trace of a start is missing or cut short: {error}.") from None


def on_trial(hidden: Iterable[Place], own: Path, writable: Iterable[str] = ()) -> list[str]:
    """Return a prefix for a start that has no network and finds nothing at `hidden`.

    Only what it writes in `own`, the run's folder, is kept. `writable` are folders that the start
    is known to write to.
    """
    places = list(hidden)
    usual = [os.getcwd(), os.path.expanduser("~"), "/tmp", "/var/tmp"]
    return _prefix(
        "trial",
        stage=tempfile.mkdtemp(prefix="trial-", dir=os.path.realpath(own)),
        emptied=[place.path for place in places if place.stays_as_folder],
        removed=[place.path for place in places if not place.stays_as_folder],
        own=_real([own]),
        writable=_real([*usual, *writable, *(os.path.dirname(place.path) for place in places)]),
    )


def covered(private: Mapping[Place, Path], read_only: Sequence[str] = ()) -> list[str]:
    """Return a prefix under which a start finds each private folder at the path of its place."""
    covers = {place.path: os.path.realpath(folder) for place, folder in private.items()}
    return _prefix("cover", covers=covers, read_only=read_only) if covers or read_only else []
