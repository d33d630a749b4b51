"""Help for the code of `StandIns.capture`, which builds packages while a command runs."""

from __future__ import annotations

import contextlib
import fcntl
import os
import sys
import traceback
from collections.abc import Callable, Iterator

from coldwarm.hook.shorten import first_line
from coldwarm.protocol.artifacts import EXAMPLES
from coldwarm.scenario import Skip

from . import log, note, places

MOST_PACKAGES = 8  # This is the limit for one callable.
MOST_IN_ALL = 64

_refused = False
_sites: list[Site] = []


def refused() -> bool:
    """Return whether some callable can have no package. After that, no more are built."""
    return _refused


def examples(inside: str) -> str:
    """Return the folder for example inputs. `inside` is a file beside the stand-in's module."""
    artifact = os.path.dirname(os.path.dirname(inside))
    return os.path.join(os.path.dirname(artifact), EXAMPLES)


class Site:
    """One compile call of the program. Create it during that call, to record the user's line."""

    def __init__(self, name: str) -> None:
        self.name, self.where = name, _users_line()
        self._built = 0
        _sites.append(self)

    def build(self, stem: str, build: Callable[[], object]) -> None:
        """Call `build` to write files whose paths begin with `stem`. If it raises, refuse."""
        self._built += 1
        if self._built > MOST_PACKAGES:
            self.refuse(f"it is called with more than {MOST_PACKAGES} kinds of arguments")
        if sum(site._built for site in _sites) > MOST_IN_ALL:
            self.refuse(f"the program would need more than {MOST_IN_ALL} packages")
        with _claim(stem) as is_first:
            if _refused or not is_first:
                return
            try:
                build()
            except Exception as error:
                traceback.print_exception(error)
                self.refuse(first_line(error, plain=Skip))
            else:
                note("packaged", self.name, self.where)
                log.emit(log.events.Answers(interpreter=sys.executable))

    def refuse(self, why: str) -> None:
        """Report why this callable can have no package, which skips the route."""
        global _refused
        if not _refused:
            _refused = True
            note("not-packaged", f"{self.name} ({self.where})" if self.where else self.name, why)


@contextlib.contextmanager
def _claim(stem: str) -> Iterator[bool]:
    """Give whether this process is the first to ask for this package, and so builds it.

    The others wait for it. If another worker answered meanwhile, the server would be stopped.
    """
    path = os.path.join(os.path.dirname(examples(stem)), f"claim-{os.path.basename(stem)}")
    with open(path, "ab", buffering=0) as claim:
        fcntl.lockf(claim, fcntl.LOCK_EX)
        is_first = os.fstat(claim.fileno()).st_size == 0
        claim.write(b".")
        yield is_first


def _users_line() -> str:
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        ours = frame.f_globals.get("__name__", "").startswith("aot_")
        if places.is_users_frame(frame) and not ours:
            return places.line(frame)
    return ""
