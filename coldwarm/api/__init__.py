"""coldwarm as a library: settings in, a `Run` out. See docs/library.md.

Nothing here prints unless it is asked to, installs a signal handler or changes global state. Bad
input raises `BadInput`; a start that fails is a result.
"""

from coldwarm.api import reading
from coldwarm.api.keywords import PathLike
from coldwarm.api.measuring import command, rehearse, routes, run
from coldwarm.api.reading import check, compare
from coldwarm.api.recording import Interrupted
from coldwarm.api.result import Run
from coldwarm.errors import BadInput, ColdwarmError

__all__ = [
    "BadInput",
    "ColdwarmError",
    "Interrupted",
    "Run",
    "check",
    "command",
    "compare",
    "load",
    "rehearse",
    "routes",
    "run",
]


def load(path: PathLike) -> Run:
    """The run in a result file, or a store's newest."""
    return Run.of(reading.load(path))
