"""Task: say which frameworks an interpreter has, without importing one."""

from __future__ import annotations

import compileall
import importlib.util
import os
import sys
from typing import Any

from .probes import log


def main(request: dict[str, Any]) -> None:
    compileall.compile_dir(os.path.dirname(__file__), quiet=2)  # this copy is the run's own
    specs = {name: importlib.util.find_spec(name) for name in request["packages"]}
    found = {name: spec for name, spec in specs.items() if spec and spec.origin}
    log.emit(
        "answer",
        values={
            "version": sys.version.split()[0],
            "has_bytecode": {k: os.path.exists(spec.cached or "") for k, spec in found.items()},
        },
    )
