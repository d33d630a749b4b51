"""Copies in TensorFlow, which keeps its streams to itself and writes no Chrome trace."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from coldwarm.worker.steady.support import Refused, SteadySupport


class TensorFlowSupport(SteadySupport):
    def is_tensor(self, value: Any) -> bool:
        # A variable is the model's state, and a copy of it would be traced again.
        return super().is_tensor(value) and not isinstance(value, tf.Variable)

    def size_bytes(self, tensor: Any) -> int:
        if not tf.is_tensor(tensor):
            return super().size_bytes(tensor)
        return int(tensor.shape.num_elements() * tensor.dtype.size)

    def copy(self, tensor: Any, memo: dict[Any, Any]) -> Any:
        return tf.raw_ops.DeepCopy(x=tensor) if tf.is_tensor(tensor) else super().copy(tensor, memo)

    def differs(self, tensor: Any, earlier_copy: Any) -> bool:
        return not tf.is_tensor(tensor) and super().differs(tensor, earlier_copy)

    def write_trace(self, path: str, run: Callable[[], None], *, detailed: bool) -> None:
        raise Refused("TensorFlow's profiler writes no Chrome trace")
