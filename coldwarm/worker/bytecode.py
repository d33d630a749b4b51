"""What missing bytecode would cost this process, had coldwarm not supplied it."""

from __future__ import annotations

import contextlib
import json
import os
import sys

from coldwarm.hook import log


def cost_s(folder: str) -> float:
    """Each module's compile time is measured once, when it is supplied, and kept in a ledger."""
    ledger = os.path.join(folder, f"costs.{sys.implementation.cache_tag}.jsonl")
    sources = {getattr(m, "__dict__", {}).get("__file__") for m in list(sys.modules.values())}
    ours = os.path.dirname(os.path.dirname(__file__))
    new = {
        path: seconds
        for path, seconds in log.compiled_sources.items()
        if not path.startswith(ours) and not _has_installed_bytecode(path)
    }
    costs: dict[str, float] = {}
    with open(ledger, "a+", encoding="utf-8") as file:
        file.seek(0)
        for line in file:
            with contextlib.suppress(ValueError):  # a line that a kill cut short
                costs.update(json.loads(line))
        if new:
            file.write("\n" + json.dumps(new))
    costs.update(new)
    return sum(
        s for path, s in costs.items() if path in sources and not _has_installed_bytecode(path)
    )


def _has_installed_bytecode(source: str) -> bool:
    folder, file = os.path.split(source)
    name = f"{os.path.splitext(file)[0]}.{sys.implementation.cache_tag}.pyc"
    return os.path.exists(os.path.join(folder, "__pycache__", name))
