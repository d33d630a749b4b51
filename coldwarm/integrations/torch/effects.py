"""Tell whether a call of a compiled callable has changed anything, and so must not be repeated."""

import contextlib
import inspect
import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree  # PRIVATE API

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

    def drew_random_numbers(self) -> bool:
        return not all(map(torch.equal, self._generators, _generators()))

    def restore_generators(self) -> None:
        torch.set_rng_state(self._generators[0])
        for state in self._generators[1:]:
            torch.cuda.set_rng_state(state)

    def why_harmful(self) -> str | None:
        breaks = sys.modules["torch._dynamo.utils"].counters["graph_break"]  # PRIVATE API
        objects = [each for each in self._inputs if not isinstance(each, (torch.Tensor, *SCALARS))]
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return "other processes may take part in it"
        if objects:
            return f"it may change the {type(objects[0]).__name__} that it is given"
        if any("print" not in reason.strip().split("Hint:")[0] for reason in breaks):
            return "it runs code outside its graphs, which may have side effects"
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


def _fingerprint(value: Any, depth: int = 1) -> object:
    """Return something that changes when `value` does. Containers are followed one level down."""
    if isinstance(value, torch.Tensor):
        if value.is_inference() and not value.is_meta:  # Such a tensor does not count its changes.
            return id(value), repr(value.detach().double().sum().item())
        return id(value), value._version  # PRIVATE API
    if isinstance(value, SCALARS):
        return repr(value)
    if depth and isinstance(value, list | set | dict):
        items = list(value.values() if isinstance(value, dict) else value)
        return len(items), [_fingerprint(item, 0) for item in items[:1000]]
    if depth and isinstance(getattr(value, "__dict__", None), dict) and not inspect.ismodule(value):
        return id(value) if callable(value) else _fingerprint(vars(value))
    return len(value) if isinstance(value, list | set | dict) else id(value)


def _generators() -> list[Any]:
    on_gpu = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    return [torch.get_rng_state(), *on_gpu]
