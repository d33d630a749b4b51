"""The untimed first process. It fills the page cache and saves the eager outputs.

It makes the same calls in the same order as a timed start, so that a model that keeps state, or
changes its inputs, is compared with one that has the same past.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from coldwarm.hook.log import emit, events
from coldwarm.scenario import Skip

from .. import bytecode
from ..failure import describe
from ..program import BadScenario
from .start import build, prepare_call

if TYPE_CHECKING:
    from coldwarm.protocol import requests


def main(request: requests.ReferenceRequest) -> None:
    program, _ = build(request["target"])

    from .. import checks  # it needs NumPy, which a mere question does not

    adapter = program.adapter
    outputs, draws = {}, False
    for shape in program.shapes:
        inputs = prepare_call(program, shape)
        state = adapter.random_state()
        try:
            with program.mode():
                outputs[shape] = checks.capture(program, program.finish(program.call(inputs)))
        except Exception as error:
            if isinstance(error, Skip | BadScenario):
                raise
            emit(events.Answers(eager_error=describe(error)))
            break
        draws = draws or adapter.random_state() != state
    else:
        found = checks.run(program, outputs, request["outputs"], draws, confirming=True)
        emit(events.Answers(checks=found))
    if request["prime"]:
        adapter.prime()
    adapter.hurry_exit()
    bytecode.report(request["target"]["bytecode"])
