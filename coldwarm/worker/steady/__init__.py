"""Steady-state timing, inside the measured process.

The GPU's state is read here too, through NVML, so the parent has nothing to watch.
"""

from __future__ import annotations

from collections.abc import Callable

from coldwarm.protocol.answers import SteadyAnswer
from coldwarm.protocol.requests import SteadyOptions
from coldwarm.worker.program import Program

from .options import Options
from .passes import Passes


def measure(
    program: Program, options: SteadyOptions, compile_count: Callable[[], int]
) -> dict[str, SteadyAnswer]:
    """Each shape's figures.

    Call it inside `program.mode()`, after each shape's first call, and as the last use of the
    device: a failed capture or a profiler can leave the framework unfit for more timing.
    """
    return Passes(program, Options(**options), compile_count).run()
