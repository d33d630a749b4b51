"""Notice one input that is timed under several names."""

from __future__ import annotations

import hashlib
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from .outputs import Opaque, Tensor, freeze, leaves
from .program import Program

MOST_NAMED = 3


def repetition(program: Program, outputs: dict[str, Any]) -> str | None:
    """A line for the result, if shapes with different keywords have the same inputs."""
    if not program.has_input_function:
        groups, why = [list(outputs)], "the inputs are not a function of the shape's keywords"
    else:
        # Only for shapes whose outputs look alike are the inputs made again.
        alike = _groups(program, outputs, lambda shape: _glimpse(outputs[shape]))
        groups = [
            group
            for shapes in alike
            for group in _groups(program, shapes, lambda shape: _digest(program, shape))
        ]
        why = "the input function gives the same values for their keywords"
    if not groups or len(shapes := groups[0]) < 2:
        return None
    more = f" and {len(shapes) - MOST_NAMED} more" if len(shapes) > MOST_NAMED else ""
    return f"The shapes {', '.join(shapes[:MOST_NAMED])}{more} all time one input: {why}."


def _groups(
    program: Program, shapes: Iterable[str], key: Callable[[str], object]
) -> list[list[str]]:
    """Shapes with equal keywords are repeated on purpose, so they alone make no group."""
    groups = defaultdict(list)
    for shape in shapes:
        groups[key(shape)].append(shape)
    return [g for g in groups.values() if len({repr(program.shapes[shape]) for shape in g}) > 1]


def _glimpse(output: Any) -> object:
    found = (leaf for _, leaf in leaves(output))
    return tuple((v.shape, v.data[:256]) if isinstance(v, Tensor) else repr(v) for v in found)


def _digest(program: Program, shape: str) -> object:
    program.adapter.seed(program.seed)
    inputs = program.inputs(shape)
    frozen = freeze(inputs, program.adapter, refuse_lazy=False)
    if any(isinstance(leaf, Opaque) for _, leaf in leaves(frozen)):
        return shape
    return hashlib.sha256(pickle.dumps((frozen, _layouts(inputs)))).digest()


def _layouts(value: Any) -> Any:
    """Equal values in another order in memory, or on another device, are another input."""
    if isinstance(value, dict | tuple | list):
        return [_layouts(item) for item in (value.values() if isinstance(value, dict) else value)]
    facts = [
        getattr(value, name, None) for name in ("strides", "stride", "device", "requires_grad")
    ]
    return repr([fact() if callable(fact) else fact for fact in facts])
