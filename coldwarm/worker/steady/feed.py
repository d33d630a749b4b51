"""Inputs for repeated calls: the same ones each time, unless a call changes them."""

import copy
from collections.abc import Iterator
from typing import Any

from coldwarm.worker.program import Inputs

from .support import Refused, SteadySupport


class InputFeed:
    def __init__(self, inputs: Inputs, support: SteadySupport, cap_bytes: int) -> None:
        self.inputs = inputs
        self.changes: bool | None = None
        self._support = support
        self._cap_bytes = cap_bytes
        self._before: Inputs | None = None
        self.size_bytes = self.size_of(inputs)

    def size_of(self, tree: Any) -> int:
        return sum(map(self._support.size_bytes, filter(self._support.is_tensor, _leaves(tree))))

    def remember(self) -> None:
        """Copy the inputs, to see later whether a call has changed them."""
        if self.size_bytes > self._cap_bytes:
            raise Refused("the inputs are larger than the memory cap (--pool-mb)")
        self._before = self.copy()

    def compare(self) -> None:
        """If the inputs have changed since `remember`, feed copies of the old ones from now on."""
        if self._before is None:
            return
        now, before = list(_leaves(self.inputs)), list(_leaves(self._before))
        self.changes = len(now) != len(before) or any(map(self._differs, now, before))
        if self.changes:
            self.inputs = self._before
        self._before = None

    def limit(self, count: int) -> int:
        """Return how many of `count` calls can get their inputs at once."""
        if not self.changes:
            return count
        return max(1, min(count, 256, self._cap_bytes // max(self.size_bytes, 1)))

    def take(self, count: int) -> list[Inputs]:
        return [self.copy() for _ in range(count)] if self.changes else [self.inputs] * count

    def copy(self) -> Inputs:
        copied: Inputs = self._copy(self.inputs, {}, {})
        return copied

    def restore(self, copied: Inputs) -> None:
        """Undo a call's changes to a copy, in place: a graph holds on to its addresses."""
        for tensor, source in zip(_leaves(copied), _leaves(self.inputs), strict=True):
            if self._support.is_tensor(tensor):
                self._support.overwrite(tensor, source)

    def _differs(self, now: Any, before: Any) -> bool:
        if self._support.is_tensor(now) and self._support.is_tensor(before):
            return self._support.differs(now, before)
        return now is not before

    def _copy(self, value: Any, tensors: dict[int, Any], memo: dict[Any, Any]) -> Any:
        if self._support.is_tensor(value):
            if id(value) not in tensors:
                tensors[id(value)] = self._support.copy(value, memo)
            return tensors[id(value)]
        if isinstance(value, dict):
            copied = copy.copy(value)
            for key, item in value.items():
                copied[key] = self._copy(item, tensors, memo)
            return copied
        if isinstance(value, tuple | list):
            items = [self._copy(item, tensors, memo) for item in value]
            return getattr(value, "_make", type(value))(items)
        return value


def _leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict | tuple | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _leaves(item)
    else:
        yield tree
