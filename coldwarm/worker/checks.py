"""Save this process's outputs, and compare them with those that others saved."""

from __future__ import annotations

import pickle
from typing import TYPE_CHECKING, Any, Literal

from .compare import difference
from .outputs import freeze, leaves, thaw
from .program import Program

if TYPE_CHECKING:
    from coldwarm.protocol import requests
    from coldwarm.protocol.answers import CheckAnswer

Outputs = dict[str, Any]  # by shape


def capture(program: Program, output: Any) -> Any:
    return freeze(output, program.adapter)


def run(
    program: Program, outputs: Outputs, request: requests.Outputs, draws: bool = False
) -> list[CheckAnswer]:
    """`draws` says that the eager calls drew random numbers; it is saved with their outputs."""
    if request["save"]:
        with open(request["save"], "wb") as file:
            pickle.dump((outputs, draws), file, protocol=5)
    checks: list[CheckAnswer] = []
    for against, path in request["compare"].items():
        with open(path, "rb") as file:
            expected, expected_draws = pickle.load(file)
        outcome, detail = _check(program, outputs, expected, against == "cold", expected_draws)
        checks.append({"against": against, "outcome": outcome, "detail": detail})
    return checks


def _check(
    program: Program, outputs: Outputs, expected: Outputs, same_draws: bool, draws: bool
) -> tuple[Literal["same", "different", "unchecked"], str]:
    how = "close" if same_draws else program.workload.compare
    if not callable(how) and not any(leaves(outputs)) and not any(leaves(expected)):
        return "unchecked", "the call returns no tensor, number or text"
    for shape, output in outputs.items():
        if problem := _difference(program, how, output, expected[shape]):
            if draws and how == "close":
                return "unchecked", "the workload draws random numbers"
            return "different", f"at shape {shape}, {problem}"
    return "same", ""


def _difference(program: Program, how: Any, actual: Any, expected: Any) -> str | None:
    workload = program.workload
    if not callable(how):
        dropout = how == "dropout"
        return difference(actual, expected, dropout=dropout, rtol=workload.rtol, atol=workload.atol)
    to_tensor = program.adapter.from_numpy
    try:
        answer = how(thaw(actual, to_tensor), thaw(expected, to_tensor))
    except AssertionError as error:
        return f"the compare function says: {' '.join(str(error).split())[:200] or 'not equal'}"
    return None if answer is None or bool(answer) else "the compare function returned False"
