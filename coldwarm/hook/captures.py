"""What a stand-in for a compile call reports, while it builds a program's packages."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable

from coldwarm.protocol.artifacts import EXAMPLES
from coldwarm.scenario import Skip

from . import log, note, places
from .table import ERROR_FOOTERS

MOST_PACKAGES = 8  # of one callable
MOST_IN_ALL = 64

_refused = False
_sites: list[Site] = []


def refused() -> bool:
    """Whether some callable can have no package, after which no more are built."""
    return _refused


def examples(inside: str) -> str:
    """The folder for a package's inputs. `inside` is a path in the artifact's own package."""
    artifact = os.path.dirname(os.path.dirname(inside))
    return os.path.join(os.path.dirname(artifact), EXAMPLES)


class Site:
    """One compile call. Make it within that call, so that the user's line is on the stack."""

    def __init__(self, name: str) -> None:
        self.name, self.where = name, _users_line()
        self._built = 0
        _sites.append(self)

    def build(self, stem: str, build: Callable[[], object]) -> None:
        """`build` writes files that begin with `stem`. If it fails, the program goes on."""
        self._built += 1
        if self._built > MOST_PACKAGES:
            self.refuse(f"it is called with more than {MOST_PACKAGES} kinds of arguments")
        if sum(site._built for site in _sites) > MOST_IN_ALL:
            self.refuse(f"the program would need more than {MOST_IN_ALL} packages")
        if _refused or not _claim(stem):
            return
        try:
            build()
        except Exception as error:
            traceback.print_exception(error)
            self.refuse(_describe(error))
        else:
            note("packaged", self.name, self.where)
            log.emit(log.events.Answers(interpreter=sys.executable))

    def refuse(self, why: str) -> None:
        global _refused
        if not _refused:
            _refused = True
            note("not-packaged", f"{self.name} ({self.where})" if self.where else self.name, why)


def _claim(stem: str) -> bool:
    """Of several processes that make the same call, the first builds its package."""
    try:
        os.mkdir(os.path.join(os.path.dirname(examples(stem)), f"claim-{os.path.basename(stem)}"))
    except FileExistsError:
        return False
    return True


def _users_line() -> str:
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        ours = frame.f_globals.get("__name__", "").startswith("aot_")
        if places.is_users_frame(frame) and not ours:
            return places.line(frame)
    return ""


def _describe(error: Exception) -> str:
    text = str(error)
    for footer in ERROR_FOOTERS:
        text = text.partition(footer)[0]
    first = text.strip().partition("\n")[0][:300]
    return first if isinstance(error, Skip) else f"{type(error).__name__}: {first}"
