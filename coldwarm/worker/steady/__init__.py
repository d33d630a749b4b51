"""Steady-state timing, inside the measured process.

The GPU's state is read here too, through NVML, so the parent has nothing to watch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from coldwarm.worker.program import Program

from .options import Options
from .passes import Passes


def measure(
    program: Program,
    options: dict[str, Any],
    *,
    compile_count: Callable[[], int],
    profile_name: str | None,
) -> dict[str, dict[str, Any]]:
    """Each shape's figures, as `results.steady.Steady` reads them.

    Call it inside `program.mode()`, after each shape's first call, and as the last use of the
    device: a failed capture or a profiler can leave the framework unfit for more timing.
    """
    settings = Options.from_table(options)
    if not settings.enabled:
        return {}
    return Passes(program, settings, compile_count).run(profile_name)
