"""Notice when several shapes of a scenario time the same input."""

import hashlib
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from coldwarm.hook.log import emit, events

from .outputs import Opaque, Tensor, freeze, leaves
from .program import Program

MOST_NAMED = 3


def note_repetition(program: Program, outputs: dict[str, Any]) -> None:
    """Add a line to the result if shapes with different keywords have the same inputs."""
    if not program.has_input_function:
        groups, why = [list(outputs)], "the inputs are not a function of the shape's keywords"
    else:
        # Only for shapes whose outputs look alike are the inputs made again.
        alike = _groups(program, outputs, lambda shape: _fingerprint(outputs[shape]))
        groups = [
            group
            for shapes in alike
            for group in _groups(program, shapes, lambda shape: _digest(program, shape))
        ]
        why = "the input function gives the same values for their keywords"
    if not groups or len(shapes := groups[0]) < 2:
        return
    more = f" and {len(shapes) - MOST_NAMED} more" if len(shapes) > MOST_NAMED else ""
    line = f"The shapes {', '.join(shapes[:MOST_NAMED])}{more} all time one input: {why}."
    emit(events.Answers(note=" ".join(filter(None, [program.workload.note, line]))))


def _groups(
    program: Program, shapes: Iterable[str], key: Callable[[str], object]
) -> list[list[str]]:
    """Group shapes by `key`. Shapes with equal keywords repeat on purpose, and make no group."""
    groups = defaultdict(list)
    for shape in shapes:
        groups[key(shape)].append(shape)
    return [g for g in groups.values() if len({repr(program.shapes[shape]) for shape in g}) > 1]


def _fingerprint(output: Any) -> object:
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
    """Describe strides and devices, since equal values in another layout are another input."""
    if isinstance(value, dict | tuple | list):
        return [_layouts(item) for item in (value.values() if isinstance(value, dict) else value)]
    facts = [
        getattr(value, name, None) for name in ("strides", "stride", "device", "requires_grad")
    ]
    return repr([fact() if callable(fact) else fact for fact in facts])
