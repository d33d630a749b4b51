"""Steady-state timing, inside the measured process."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from time import perf_counter
from typing import Any

from coldwarm.worker.program import Program


def measure(
    program: Program,
    options: dict[str, Any],
    *,
    compile_count: Callable[[], int],
    profile_name: str | None,
) -> dict[str, dict[str, Any]]:
    found = {}
    for shape in program.shapes if options.get("enabled", True) else ():
        inputs, times = program.inputs(shape), []
        for _ in range(5):
            began = perf_counter()
            program.adapter.synchronize(program.call(inputs))
            times.append(perf_counter() - began)
        found[shape] = {
            "wall_s": statistics.median(times),
            "method": "host",
            "window_s": sum(times),
        }
    return found
