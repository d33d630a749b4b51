"""coldwarm as a library: settings in, a `Run` out. See docs/library.md.

Nothing here prints unless it is asked to, installs a signal handler or changes global state. Bad
input raises `BadInput`; a start that fails is a result.
"""

import importlib
from typing import TYPE_CHECKING, Any

from coldwarm.api.keywords import PathLike
from coldwarm.api.result import GateFailed, Interrupted, Run
from coldwarm.errors import BadInput, ColdwarmError

if TYPE_CHECKING:
    from coldwarm.api.explaining import explain
    from coldwarm.api.measuring import command, rehearse, routes, run
    from coldwarm.api.reading import check, compare
    from coldwarm.api.tuning import pack, tune
    from coldwarm.api.watching import watch

__all__ = [
    "BadInput",
    "ColdwarmError",
    "GateFailed",
    "Interrupted",
    "Run",
    "check",
    "command",
    "compare",
    "explain",
    "load",
    "pack",
    "rehearse",
    "routes",
    "run",
    "tune",
    "watch",
]


def __getattr__(name: str) -> Any:
    """Import each function on first use, so that no command waits for another's modules."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    homes = {"explain": "explaining", "pack": "tuning", "tune": "tuning", "watch": "watching"}
    module = "reading" if name in ("check", "compare") else homes.get(name, "measuring")
    return getattr(importlib.import_module(f"coldwarm.api.{module}"), name)


def __dir__() -> list[str]:
    return __all__


def load(path: PathLike) -> Run:
    """Return the run in a result file, or a store's newest."""
    from coldwarm.api import reading

    return Run.of(reading.load(path))
