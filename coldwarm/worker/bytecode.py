"""Report what missing bytecode cost this process, or would have cost without coldwarm's."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import sys
from typing import TYPE_CHECKING

from coldwarm.hook import log
from coldwarm.hook.bytecode import why_uncompiled
from coldwarm.hook.log import emit, events

if TYPE_CHECKING:
    from coldwarm.protocol import requests
    from coldwarm.protocol.events import Uncompiled


def report(supplied: requests.SuppliedBytecode | None) -> None:
    if supplied:
        emit(events.Answers(bytecode_costs=_costs(supplied)))
    elif not sys.dont_write_bytecode:
        kept = (s for path, s in list(log.compiled_sources.items()) if _was_written(path))
        emit(events.Answers(bytecode_kept_s=sum(kept)))


def _was_written(source: str) -> bool:
    cached = importlib.util.cache_from_source(source)
    return os.path.exists(cached) and os.access(os.path.dirname(cached), os.W_OK)


def _costs(supplied: requests.SuppliedBytecode) -> list[tuple[Uncompiled, float]]:
    """Sum the compile times of the loaded modules. Each is measured once, and kept in a file."""
    path_of_costs = os.path.join(supplied["folder"], f"costs.{sys.implementation.cache_tag}.jsonl")
    sources = {getattr(m, "__dict__", {}).get("__file__") for m in list(sys.modules.values())}
    ours = os.path.dirname(os.path.dirname(__file__))
    new = {path: s for path, s in log.compiled_sources.items() if not path.startswith(ours)}
    costs: dict[str, float] = {}
    with open(path_of_costs, "a+", encoding="utf-8") as file:
        file.seek(0)
        for line in file:
            with contextlib.suppress(ValueError):  # A kill may have cut a line short.
                costs.update(json.loads(line))
        if new:
            file.write("\n" + json.dumps(new))
    costs.update(new)
    faults: dict[Uncompiled, float] = {}
    for path in filter(sources.__contains__, costs):
        if (why := why_uncompiled(path, supplied["users_prefix"])) and why[0] != "present":
            faults[why] = faults.get(why, 0.0) + costs[path]
    return list(faults.items())
