"""The words that go in front of the supervisor. Where several do: trial, cover, trace."""

import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from coldwarm.errors import BadInput, ColdwarmError
from coldwarm.evidence.accesses import Place, Trace, within

PACKAGE_PARENT = str(Path(__file__).parents[3])
LAUNCHER = (
    "import sys; sys.path.append(sys.argv[1]); from coldwarm.launch.outside.{} import main; main()"
)
SYSTEM = (
    "/bin",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/proc",
    "/sbin",
    "/sys",
    "/usr/bin",
    "/usr/lib",
)


def _prefix(program: str, **plan: object) -> list[str]:
    launcher = LAUNCHER.format(program)
    return [sys.executable, "-I", "-S", "-B", "-c", launcher, PACKAGE_PARENT, json.dumps(plan)]


def _real(paths: Iterable[str | Path]) -> list[str]:
    return sorted({os.path.realpath(path) for path in paths})


def traced(output: Path, own: Iterable[str | Path] = ()) -> list[str]:
    """The trace is in `output` once the start has reported. Files in `own` keep their times."""
    return _prefix("tracer", output=str(output), own=_real(own))


def read_trace(output: Path) -> Trace:
    try:
        # Not msgspec's parser: a file's name need not be valid Unicode.
        return msgspec.convert(json.loads(output.read_bytes()), Trace, str_keys=True)
    except (OSError, ValueError) as error:
        raise ColdwarmError(f"The trace of a start is missing or cut short: {error}.") from None


def on_trial(
    hidden: Iterable[Place], own: Sequence[str | Path], writable: Iterable[str] = ()
) -> list[str]:
    """No network, `hidden` is gone, and only writes in the folders `own` last.

    The first of `own` is the run's folder. `writable` are folders that the start is known to write.
    """
    places = list(hidden)
    usual = [os.getcwd(), os.path.expanduser("~"), "/tmp", "/var/tmp"]
    return _prefix(
        "trial",
        stage=tempfile.mkdtemp(prefix="trial-", dir=os.path.realpath(own[0])),
        hidden=[(place.folder, place.entries) for place in places],
        own=_real(own),
        writable=_real([*usual, *writable, *(place.folder for place in places)]),
    )


def covered(
    stores: Mapping[Place, Path], own: Sequence[str | Path], *, bound_by_permissions: bool = False
) -> list[str]:
    """The start finds at each place the files of its store, which is a folder of the sandbox.

    The first of `own` is the run's folder, on the stores' file system. With `bound_by_permissions`
    root loses its right to ignore permissions after the mounts, which need it.
    """
    if not stores:
        return []
    covers = [
        (place.folder, place.entries, os.path.realpath(store))
        for place, store in sorted(stores.items())
    ]
    key = hashlib.sha256(json.dumps(covers).encode()).hexdigest()[:16]
    home = os.path.expanduser("~")
    return _prefix(
        "cover",
        covers=covers,
        session=f"{os.path.realpath(own[0])}/cover-{key}",
        own=_real(own),
        homes=_real([home, os.environ.get("XDG_CACHE_HOME") or f"{home}/.cache"]),
        bound=bound_by_permissions,
    )


def named_place(path: str, needed: Iterable[str | Path]) -> Place:
    """What `--cache-dir PATH` covers. `needed` are the program, its inputs and the run's folder."""
    if not path:
        raise BadInput("--cache-dir needs a path.")
    real = os.path.realpath(os.path.expanduser(path))
    holds = {
        "the working folder": [os.getcwd()],
        "your home folder": [os.path.expanduser("~")],
        "coldwarm itself": [PACKAGE_PARENT, sys.executable, sys.prefix, sys.base_prefix],
        "system files": list(SYSTEM),
        **{str(file): [str(file)] for file in needed},
    }
    for what, paths in holds.items():
        if any(within(inner, real) for inner in _real(paths)):
            raise BadInput(
                f"--cache-dir {path} would hide {what} from the start. "
                "Name the cache's own folder, or its file."
            )
    if os.path.isfile(real):
        return Place(os.path.dirname(real), (os.path.basename(real),))
    nearest = next(str(p) for p in (Path(real), *Path(real).parents) if os.path.exists(p))
    if not os.path.isdir(nearest):
        raise BadInput(f"--cache-dir {path}: {nearest} is not a folder.")
    if nearest != real and not os.access(nearest, os.W_OK):
        raise BadInput(f"--cache-dir {path} does not exist, and {nearest} cannot be written.")
    return Place(real)
