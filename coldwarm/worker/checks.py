"""Save this process's outputs, and compare them with those that others saved."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from coldwarm.hook.shorten import shorten

from .compare import difference
from .outputs import freeze, leaves, thaw
from .program import Program
from .structure import Comparison

if TYPE_CHECKING:
    from coldwarm.protocol import requests
    from coldwarm.protocol.answers import CheckAnswer

ByShape = dict[str, Any]


def capture(program: Program, output: Any) -> Any:
    return freeze(output, program.adapter)


def run(
    program: Program,
    outputs: ByShape,
    request: requests.Outputs,
    draws: bool = False,
    *,
    confirming: bool = False,
) -> list[CheckAnswer]:
    """Save the outputs if the request says so, and return a check against each of its files.

    `draws` says that the eager calls drew random numbers, and is saved with their outputs. With
    `confirming`, parts that cannot be compared are passed over.
    """
    if request["save"]:
        with open(request["save"], "wb") as file:
            pickle.dump((outputs, draws), file, protocol=5)
    checks: list[CheckAnswer] = []
    for against, path in request["compare"].items():
        with open(path, "rb") as file:
            expected, expected_draws = pickle.load(file)
        outcome, detail = _check(program, outputs, expected, against, expected_draws, confirming)
        checks.append({"against": against, "outcome": outcome, "detail": detail})
    return checks


def _check(
    program: Program,
    outputs: ByShape,
    expected: ByShape,
    against: str,
    draws: bool,
    confirming: bool,
) -> tuple[Literal["same", "different", "unchecked"], str]:
    workload = program.workload
    how = "close" if against == "cold" else workload.compare
    if not callable(how) and not any(leaves(outputs)) and not any(leaves(expected)):
        return "unchecked", "the call returns no tensor, number or text"
    comparison = Comparison(
        functools.partial(
            difference, dropout=how == "dropout", rtol=workload.rtol, atol=workload.atol
        )
    )
    compare: Callable[[Any, Any], str | None]
    compare = comparison.exactly if against in ("cold", "eager") else comparison.in_order
    if callable(how):
        compare = functools.partial(_own_comparison, program, how)
    for shape, output in outputs.items():
        if problem := compare(output, expected[shape]):
            if draws and how == "close":
                return "unchecked", "the workload draws random numbers"
            return "different", f"at shape {shape}, {problem}"
    doubts = list(dict.fromkeys(comparison.doubts))
    if doubts and not confirming:
        more = f" (and {len(doubts) - 1} more like it)" if doubts[1:] else ""
        return "unchecked", f"{doubts[0]}{more}; no difference was found elsewhere"
    return "same", ""


def _own_comparison(program: Program, how: Any, actual: Any, expected: Any) -> str | None:
    """Return the difference that the scenario's own compare function finds, or None."""
    to_tensor = program.adapter.from_numpy
    try:
        answer = how(thaw(actual, to_tensor), thaw(expected, to_tensor))
    except AssertionError as error:
        said = shorten(" ".join(str(error).split()), 200)
        return f"the compare function says: {said or 'not equal'}"
    return None if answer is None or bool(answer) else "the compare function returned False"
