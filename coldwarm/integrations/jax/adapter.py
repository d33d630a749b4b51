"""JAX and jax.jit."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jaxlib
import numpy

from coldwarm.scenario import Workload
from coldwarm.worker.adapter import Adapter


class JaxAdapter(Adapter):
    name = "jax"
    steady = "steady.JaxSupport"

    def gpu_count(self) -> int:
        try:
            return len(jax.devices("gpu"))
        except RuntimeError:
            return 0

    def open_device(self, gpu_index: int | None) -> None:
        self.device = jax.devices("cpu")[0] if gpu_index is None else jax.devices("gpu")[gpu_index]
        if self.device != jax.devices()[0]:
            jax.config.update("jax_default_device", self.device)

    def versions(self) -> dict[str, str]:
        return {"jax": jax.__version__, "jaxlib": jaxlib.__version__}

    def to_tensor(self, array: Any, dtype: Any) -> Any:
        dtype = jax.numpy.dtype(dtype)
        narrow = jax.dtypes.canonicalize_dtype(dtype)
        if narrow != dtype and (dtype.kind in "fc" or (array.astype(narrow) != array).any()):
            raise ValueError(f'JAX would narrow {dtype}; add env={{"JAX_ENABLE_X64": "1"}}')
        # The array is converted on the host, so that making an input compiles nothing.
        return jax.device_put(array.astype(dtype), self.device)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def to_numpy(self, tensor: Any) -> tuple[Any, str]:
        if jax.dtypes.issubdtype(tensor.dtype, jax.dtypes.prng_key):
            tensor = jax.random.key_data(tensor)
        array, dtype = numpy.asarray(tensor), str(tensor.dtype)
        return array.astype("float32") if dtype.startswith(("bfloat", "float8")) else array, dtype

    def compile(self, workload: Workload, keywords: Mapping[str, Any]) -> Any:
        return jax.jit(workload.fn, **keywords)

    def is_compiled(self, fn: Any) -> bool:
        # A jitted function has compiled nothing until it is called, so none escapes the clock.
        return isinstance(fn, jax.stages.Compiled)

    def why_not_compiled(self, compiled: Any) -> str | None:
        return "jax_disable_jit is set" if jax.config.jax_disable_jit else None

    def forward_backward(
        self, forward: Callable[..., Any], workload: Workload, args: Any, kwargs: Any
    ) -> Any:
        def of_first(first: Any) -> Any:
            if args:
                return forward(first, *args[1:], **kwargs)
            return forward(**{**kwargs, next(iter(kwargs)): first})

        output, pull_back = jax.vjp(of_first, [*args, *kwargs.values()][0])
        (gradients,) = pull_back(jax.tree.map(lambda y: numpy.ones(y.shape, y.dtype), output))
        return {"output": output, "gradients": gradients}

    def synchronize(self, output: Any = None) -> None:
        jax.block_until_ready(output)

    def peak_device_bytes(self) -> Any:
        return (self.device.memory_stats() or {}).get("peak_bytes_in_use")

    def prime(self) -> None:
        jax.jit(jax.numpy.sin)(numpy.ones(2, "float32")).block_until_ready()
