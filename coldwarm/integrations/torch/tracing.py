"""Record the operations of one uncompiled call, from which a package is built and found.

Whatever the Python code reads or decides shows in these operations, and the tensors that it finds,
such as weights, become inputs. This file needs nothing of coldwarm's, and imports no compiler.
"""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode  # PRIVATE API
from torch.utils._pytree import tree_leaves, tree_map_only  # PRIVATE API
from torch.utils.weak import WeakIdKeyDictionary

from .fit import storage
from .guards import Guard


@dataclass
class Slot:
    """The place of a tensor: a result counts from 0 upwards, and an input from -1 downwards."""

    number: int


class OpTrace(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True  # They are run, and then refused.

    def __init__(self, arguments: list[Any], guard: Guard) -> None:
        super().__init__()
        self.guard = guard
        self.inputs: list[Any] = []  # The arguments come first, and then the tensors that it found.
        self.steps: list[tuple[Any, Any, Any]] = []
        self.returned: list[Slot] = []
        self._slots, self._results = WeakIdKeyDictionary(), 0
        self._random: dict[Any, Any] = {}
        for tensor in arguments:
            self._add_input(tensor)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Record a block. Its code takes the path for a compiler, and autocast reuses no cast."""
        compiling, cache = torch.compiler.is_compiling(), torch.is_autocast_cache_enabled()
        torch.compiler._is_compiling_flag = True  # PRIVATE API
        torch.set_autocast_cache_enabled(False)
        try:
            with self:
                yield
        finally:
            torch.compiler._is_compiling_flag = compiling
            torch.set_autocast_cache_enabled(cache)

    def dispatch(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        profile, kwargs = sys.getprofile(), kwargs or {}
        sys.setprofile(None)  # The guard follows the program's code, and not this.
        try:
            if op.namespace == "aten":
                return self._record(op, args, kwargs)
            if op.namespace != "profiler":
                self.guard.refuse(f"it calls the operator {op}, whose code cannot be checked")
            return op(*args, **kwargs)
        finally:
            sys.setprofile(profile)

    def _record(self, op: Any, args: Any, kwargs: Any) -> Any:
        if op is torch.ops.aten.lift_fresh.default:  # torch.tensor(...) has made a constant.
            self._add_input(args[0].clone())
            self.steps.append((torch.ops.aten.clone.default, (Slot(-len(self.inputs)),), {}))
        else:
            self.steps.append((op, *tree_map_only(torch.Tensor, self.slot, (args, kwargs))))
        if any(map(self._is_input, _written(op, args, kwargs))):
            self.guard.refuse("it changes a weight, a buffer or an argument", changed=True)
        if torch.Tag.nondeterministic_seeded in op.tags and not self._random:
            cuda = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
            self._random = {each: each.get_state() for each in (torch.default_generator, *cuda)}
        result = op(*args, **kwargs)
        for leaf in tree_leaves(result):
            if isinstance(leaf, torch.Tensor):
                self._slots[leaf] = Slot(self._results)
            elif leaf is not None:
                self.guard.refuse(f"it reads a tensor's values in Python, through {op}")
            self._results += 1
        return result

    def slot(self, tensor: Any) -> Any:
        if tensor not in self._slots:
            if self.guard.is_pure and id(tensor) not in self.guard.seen:
                self.guard.refuse("it uses a tensor from a place that cannot be watched")
            self._add_input(tensor)
        return self._slots[tensor]

    def _add_input(self, tensor: Any) -> None:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or not storage(tensor):
            self.guard.refuse("it uses a sparse or nested tensor, or one of another class")
        self.inputs.append(tensor)
        self._slots[tensor] = Slot(-len(self.inputs))

    def _is_input(self, tensor: Any) -> bool:
        return tensor is not None and storage(tensor) in map(storage, self.inputs)

    def rewind(self) -> None:
        """Put back the random numbers that the call drew, since it is about to be made again."""
        for generator, state in self._random.items():
            generator.set_state(state)

    def replay(self, inputs: Sequence[Any]) -> list[Any]:
        results: list[Any] = []

        def find(slot: Slot) -> Any:
            return results[slot.number] if slot.number >= 0 else inputs[-slot.number - 1]

        for op, *given in self.steps:
            args, kwargs = tree_map_only(Slot, find, given)
            results += tree_leaves(op(*args, **kwargs))
        return list(map(find, self.returned))


# A method of this name in the class's body would make torch import Dynamo.
OpTrace.__torch_dispatch__ = OpTrace.dispatch


def check_private_api() -> None:
    """Raise unless the private APIs that packages rely on work, by tracing one tiny operation."""
    tensor, guard = torch.empty(0, device="cpu"), Guard()
    torch._C._len_torch_function_stack()
    with torch._C._DisableAutocast(), OpTrace([tensor], guard).recording():
        tensor.add_(1)
    if guard.is_pure or not guard.holds():
        raise RuntimeError("its dispatcher does not report a write to a tensor")


def _written(op: Any, args: Any, kwargs: Any) -> Any:
    """Return the tensors that an operation writes, with a normalization's running statistics."""
    schema = op._schema.arguments  # PRIVATE API
    given = dict(zip((each.name for each in schema), args, strict=False)) | kwargs
    names = [each.name for each in schema if each.alias_info and each.alias_info.is_write]
    if given.get("training") or given.get("use_input_stats"):
        names.append("running_mean")
    return [leaf for name in names for leaf in tree_leaves(given.get(name))]
