"""Task: the untimed first process. It fills the page cache and saves the eager outputs.

It makes the same calls in the same order as a timed start, so that a model that keeps state, or
changes its inputs, is compared with one that has the same past.
"""

from __future__ import annotations

from typing import Any

from coldwarm.scenario import Skip

from . import checks
from .bytecode import cost_s
from .failure import describe
from .probes import log
from .start import build, prepare_call


def main(request: dict[str, Any]) -> None:
    program, _ = build(request)
    log.emit("mark", name="build")
    adapter = program.adapter
    outputs, draws = {}, False
    for shape in program.shapes:
        inputs = prepare_call(program, shape)
        state = adapter.random_state()
        try:
            with program.mode():
                outputs[shape] = checks.capture(program, program.call(inputs))
        except Exception as error:
            if isinstance(error, Skip):
                raise
            log.emit("answer", values={"eager_error": describe(error, request["path"])})
            break
        draws = draws or adapter.random_state() != state
    else:
        log.emit("answer", values={"checks": checks.run(program, outputs, request, draws)})
    if request.get("prime"):
        adapter.prime()
    adapter.hurry_exit()
    if request.get("bytecode"):
        cost_s(request["bytecode"])
