"""TensorFlow and tf.function. Only its CPU paths have been run."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy
import tensorflow as tf

from coldwarm.scenario import Workload
from coldwarm.worker.adapter import Adapter


class TensorFlowAdapter(Adapter):
    name = "tensorflow"
    steady = "steady.TensorFlowSupport"

    def gpu_count(self) -> int:
        return len(tf.config.list_physical_devices("GPU"))

    def open_device(self, gpu_index: int | None) -> None:
        # TensorFlow places work on the first GPU that it sees, so it sees only this one.
        gpus = [] if gpu_index is None else [tf.config.list_physical_devices("GPU")[gpu_index]]
        if self.gpu_count():
            tf.config.set_visible_devices(gpus, "GPU")
        self.device = "/GPU:0" if gpus else "/CPU:0"
        tf.constant(0.0)  # This starts the runtime.

    def versions(self) -> dict[str, str]:
        return {"tensorflow": tf.__version__}

    def seed(self, seed: int) -> None:
        super().seed(seed)
        tf.random.set_seed(seed)

    def to_tensor(self, array: Any, dtype: Any) -> Any:
        return tf.identity(array.astype(tf.as_dtype(dtype).as_numpy_dtype))

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, tf.Tensor | tf.Variable)

    def to_numpy(self, tensor: Any) -> tuple[Any, str]:
        array, dtype = numpy.asarray(tensor), tensor.dtype.name
        return array.astype("float32") if dtype.startswith(("bfloat", "float8")) else array, dtype

    def from_numpy(self, array: Any) -> Any:
        return tf.constant(array)

    def compile(self, workload: Workload, keywords: Mapping[str, Any]) -> Any:
        settings = {"jit_compile": True, "input_signature": workload.input_spec, **keywords}
        self._jit_compile = settings["jit_compile"]
        return tf.function(workload.fn, **settings)

    def is_compiled(self, fn: Any) -> bool:
        # A tf.function has compiled nothing until it is called.
        return bool(getattr(fn, "experimental_get_tracing_count", int)())

    def why_not_compiled(self, compiled: Any) -> str | None:
        if tf.config.functions_run_eagerly():
            return "tf.config.run_functions_eagerly is on"
        return None if getattr(self, "_jit_compile", True) else "jit_compile is off"

    def forward_backward(
        self, forward: Callable[..., Any], workload: Workload, args: Any, kwargs: Any
    ) -> Any:
        inputs = {f"input {key}": value for key, value in (*enumerate(args), *kwargs.items())}
        leaves = {k: v for k, v in inputs.items() if self.is_tensor(v) and v.dtype.is_floating}
        weights = getattr(workload.fn, "trainable_variables", ())
        leaves |= {f"weight {number}": weight for number, weight in enumerate(weights)}
        with tf.GradientTape() as tape:
            tape.watch([leaf for leaf in leaves.values() if isinstance(leaf, tf.Tensor)])
            output = forward(*args, **kwargs)
        return {"output": output, "gradients": tape.gradient(output, leaves)}

    def synchronize(self, output: Any = None) -> None:
        if self.on_gpu:
            tf.test.experimental.sync_devices()

    def peak_device_bytes(self) -> int | None:
        return int(tf.config.experimental.get_memory_info("GPU:0")["peak"]) if self.on_gpu else None

    def prime(self) -> None:
        tf.function(tf.sin, jit_compile=True)(tf.ones(2))
