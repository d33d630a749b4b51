"""Report an exception as one line that names the user's file."""

from __future__ import annotations

import os
import sys
import traceback
from typing import TYPE_CHECKING

from coldwarm.hook.log import emit, events
from coldwarm.hook.shorten import shorten, without_footer
from coldwarm.scenario import Skip

from .adapter import NoDevice
from .loader import MODULE
from .program import BadScenario

if TYPE_CHECKING:
    from coldwarm.protocol.events import FailureKind

KINDS: dict[type[Exception], FailureKind] = {
    Skip: "skip",
    NoDevice: "no-device",
    BadScenario: "bad-scenario",
}


def report(error: BaseException) -> None:
    traceback.print_exception(error)
    kinds = (kind for known, kind in KINDS.items() if isinstance(error, known))
    kind: FailureKind = next(kinds, "error")
    emit(
        events.Failure(
            kind=kind,
            message=describe(error),
            located=kind == "bad-scenario" or bool(_where(error)),
            module=error.name if isinstance(error, ModuleNotFoundError) else None,
        )
    )


def describe(error: BaseException) -> str:
    if isinstance(error, tuple(KINDS)):
        return str(error)
    text = error.msg if isinstance(error, SyntaxError) and error.filename else str(error)
    lines = [line.strip() for line in without_footer(text).splitlines() if line.strip()]
    said = f"{_where(error)}{type(error).__name__}: {shorten(' '.join(lines[:3]), 500)}"
    frames = traceback.walk_tb(error.__traceback__)
    if isinstance(error, SystemExit) and any(
        frame.f_globals.get("__name__") == "argparse" for frame, _ in frames
    ):
        said += ". A scenario is run with no arguments, so give each of its options a default"
    return said.rstrip(": ")


def _where(error: BaseException) -> str:
    """Return "FILE:LINE: " for the innermost frame in the scenario's folder or package, or ""."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno or 1}: "
    folder = os.path.dirname(getattr(sys.modules.get(MODULE), "__file__", ""))
    frames = traceback.extract_tb(error.__traceback__)
    package = getattr(sys.modules.get(MODULE), "__package__", None) or ""
    top = folder.rsplit(os.sep, package.count("."))[0] + os.sep
    own = [
        frame
        for frame in frames
        if (folder and os.path.dirname(frame.filename) == folder)
        or (package and frame.filename.startswith(top) and "site-packages" not in frame.filename)
    ]
    return f"{own[-1].filename}:{own[-1].lineno}: " if own else ""
