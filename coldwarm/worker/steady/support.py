"""What steady state needs from a framework: copies, streams, graphs and its profiler.

The defaults serve NumPy code, and refuse all that needs a device or a profiler.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy

from .options import Refused


class SteadySupport:
    """Its tensor methods take NumPy arrays too, which every framework accepts as inputs."""

    def __init__(self, adapter: Any) -> None:
        self.adapter = adapter  # This `Adapter` made the object, and its module imports this one.

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, numpy.ndarray) or self.adapter.is_tensor(value)

    def size_bytes(self, tensor: Any) -> int:
        return int(tensor.nbytes)

    def copy(self, tensor: Any, memo: dict[Any, Any]) -> Any:
        """An equal tensor in other memory, for which the compiler will not compile again."""
        copied = tensor.copy(order="K")
        copied.flags.writeable = tensor.flags.writeable
        return copied

    def differs(self, tensor: Any, earlier_copy: Any) -> bool:
        return bool(tensor.tobytes() != earlier_copy.tobytes())

    def overwrite(self, tensor: Any, source: Any) -> None:
        tensor[...] = source

    def stream(self) -> int | None:
        """The driver's handle of the current stream, where the framework gives it out."""
        return None

    def own_stream(self) -> contextlib.AbstractContextManager[Any]:
        raise Refused(f"{self.adapter.name} chooses its streams itself")

    def graph_maker(self) -> Callable[[Callable[[], object]], Callable[[], object]]:
        """A function that captures a call's launches in a CUDA graph, and gives a replay."""
        raise Refused(f"{self.adapter.name} has no way to capture a call in a CUDA graph")

    def write_trace(self, path: str, run: Callable[[], None], *, detailed: bool) -> None:
        """Profile `run` into a Chrome trace; `detailed` adds shapes, memory and Python stacks."""
        raise Refused("plain Python has no profiler that sees into compiled code")

    def is_operator(self, event: dict[str, Any]) -> bool:
        """Whether an event of that trace is an operator that ran on the CPU."""
        return False
