"""What steady state needs from a framework: copies, streams, graphs and its profiler.

The defaults serve NumPy code, and refuse all that needs a device or a profiler.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy


class Refused(Exception):
    """Something cannot be measured here. The message says why."""


class SteadySupport:
    """A framework's helper. Its methods also take NumPy arrays, which any framework accepts."""

    def __init__(self, adapter: Any) -> None:
        self.adapter = adapter  # This `Adapter` made the object, and its module imports this one.

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, numpy.ndarray) or self.adapter.is_tensor(value)

    def size_bytes(self, tensor: Any) -> int:
        return int(tensor.nbytes)

    def copy(self, tensor: Any, memo: dict[Any, Any]) -> Any:
        """Return an equal tensor in other memory, for which nothing will be compiled again."""
        copied = tensor.copy(order="K")
        copied.flags.writeable = tensor.flags.writeable
        return copied

    def differs(self, tensor: Any, earlier_copy: Any) -> bool:
        return bool(tensor.tobytes() != earlier_copy.tobytes())

    def overwrite(self, tensor: Any, source: Any) -> None:
        tensor[...] = source

    def stream(self) -> int | None:
        """Return the driver's handle of the current stream, if the framework exposes it."""
        return None

    def own_stream(self) -> AbstractContextManager[Any]:
        """Return a context manager in which calls run on a new stream."""
        raise Refused(f"{self.adapter.name} chooses its streams itself")

    def graph_maker(self) -> Callable[[Callable[[], object]], Callable[[], object]]:
        """Return a function that captures a call in a CUDA graph, and returns its replay."""
        raise Refused(f"{self.adapter.name} has no way to capture a call in a CUDA graph")

    def write_trace(self, path: str, run: Callable[[], None], *, detailed: bool) -> None:
        """Profile `run` into a Chrome trace; `detailed` adds shapes, memory and Python stacks."""
        raise Refused("plain Python has no profiler that sees into compiled code")

    def is_operator(self, event: dict[str, Any]) -> bool:
        """Return whether an event of that trace is an operator that ran on the CPU."""
        return False
