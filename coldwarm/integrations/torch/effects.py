"""Tell whether a call of a compiled callable has changed anything, and so must not be repeated."""

import contextlib
import inspect
import itertools
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree  # PRIVATE API

from coldwarm.worker.adapter import Adapter

DEEPEST, MOST_PARTS = 4, 2000  # A variable is followed this far.
SCALARS = (bool, int, float, str, type(None))


def leaves(value: Any) -> list[Any]:
    return list(pytree.tree_leaves(value))


def tensors(value: Any) -> list[Any]:
    return [each for each in leaves(value) if isinstance(each, torch.Tensor)]


class Effects:
    """Create it just before the call, and ask it afterwards."""

    def __init__(self, target: Any, module: Any, inputs: list[Any]) -> None:
        function = inspect.unwrap(target if module is None else module.forward)
        self._inputs, self._cells = inputs, getattr(function, "__closure__", None) or ()
        self._globals = getattr(function, "__globals__", {})
        near = [module] if module is not None else [value for _, value in self._variables()]
        owners = torch.nn.ModuleList(each for each in near if isinstance(each, torch.nn.Module))
        self._modules, self.weights = list(owners.modules()), list(owners.parameters())
        self.weights_before = list(map(_fingerprint, self.weights))
        self._before, self._generators = self._state(), _generators()
        self._other_generators = Adapter().random_state()  # These are Python's and NumPy's.

    def drew_random_numbers(self) -> bool:
        is_same = all(map(torch.equal, self._generators, _generators()))
        return not is_same or self._other_generators != Adapter().random_state()

    def restore_generators(self) -> None:
        torch.set_rng_state(self._generators[0])
        for state in self._generators[1:]:
            torch.cuda.set_rng_state(state)

    def why_harmful(self) -> str | None:
        counters = sys.modules["torch._dynamo.utils"].counters  # PRIVATE API
        objects = [each for each in self._inputs if not isinstance(each, (torch.Tensor, *SCALARS))]
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return "other processes may take part in it"
        if objects:
            return f"it may change the {type(objects[0]).__name__} that it is given"
        if any(each.grad_fn for each in tensors(self._inputs)):
            return "its arguments are part of a larger backward pass"
        if counters["graph_break"] or counters["unimplemented"]:
            return "it runs code outside its graphs, which may have side effects"
        if self._other_generators != Adapter().random_state():
            return "it draws random numbers from Python or NumPy"
        # Dynamo adds globals of its own, so only what was there before is compared.
        now, weights = self._state(), list(map(_fingerprint, self.weights))
        if weights != self.weights_before or any(now.get(k) != v for k, v in self._before.items()):
            return "it changes an argument, a variable or the state of a module"
        return None

    def _variables(self) -> Iterator[tuple[object, Any]]:
        yield from list(self._globals.items())
        for cell in self._cells:
            with contextlib.suppress(ValueError):  # The cell is still empty.
                yield id(cell), cell.cell_contents

    def _state(self) -> dict[object, object]:
        found = [*self._variables(), *((("input", i), v) for i, v in enumerate(self._inputs))]
        for each in self._modules:
            own = {**vars(each), **dict(each.named_buffers(recurse=False))}
            found += [((id(each), name), value) for name, value in own.items()]
        return {name: _fingerprint(value) for name, value in found if name != "__builtins__"}


def _fingerprint(value: Any) -> list[object]:
    """Return something that changes when `value` does, or one of the first things inside it."""
    return list(itertools.islice(_parts(value, DEEPEST), MOST_PARTS))


def _parts(value: Any, depth: int) -> Iterator[object]:
    inner: Any = ()
    if isinstance(value, torch.Tensor):
        if value.is_inference() and not value.is_meta:  # Such a tensor does not count its changes.
            yield id(value), repr(value.detach().double().sum().item())
        else:
            yield id(value), value._version  # PRIVATE API
    elif isinstance(value, SCALARS):
        yield repr(value)
    elif isinstance(value, list | tuple | set | deque | dict):
        yield len(value)
        inner = value.values() if isinstance(value, dict) else value
    else:
        yield id(value)
        if not (callable(value) or inspect.ismodule(value)):
            inner = getattr(value, "__dict__", {}).values()
    for item in list(itertools.islice(inner, MOST_PARTS)) if depth else ():
        yield from _parts(item, depth - 1)


def _generators() -> list[Any]:
    on_gpu = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    return [torch.get_rng_state(), *on_gpu]
