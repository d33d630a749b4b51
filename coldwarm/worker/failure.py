"""An exception as one line that names the user's file."""

from __future__ import annotations

import os
import traceback

from coldwarm.scenario import Skip

from .adapters.base import NoDevice
from .probes import log
from .program import BadScenario

DYNAMO_FOOTER = "Set TORCHDYNAMO_VERBOSE=1"  # ends most of its errors, and says nothing of them


def report(error: BaseException, scenario: str | None) -> None:
    traceback.print_exception(error)
    for kind, name in ((Skip, "skip"), (NoDevice, "no-device"), (BadScenario, "bad-scenario")):
        if isinstance(error, kind):
            log.emit("failure", kind=name, message=str(error))
            return
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    log.emit("failure", kind="error", message=describe(error, scenario), module=missing)


def describe(error: BaseException, scenario: str | None) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno or 1}: {type(error).__name__}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    folder = os.path.dirname(scenario or "")
    own = [f for f in frames if os.path.dirname(f.filename) == folder and folder]
    where = f"{own[-1].filename}:{own[-1].lineno}: " if own else ""
    text = str(error).partition(DYNAMO_FOOTER)[0]
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return f"{where}{type(error).__name__}: {' '.join(lines[:3])[:500]}".rstrip(": ")
