"""Paddle and paddle.jit.to_static, which compiles with CINN where the build has it."""

from collections.abc import Callable, Mapping
from typing import Any

import paddle

from coldwarm.scenario import Workload
from coldwarm.worker.adapter import Adapter


class PaddleAdapter(Adapter):
    name = "paddle"
    steady = "steady.PaddleSupport"

    def gpu_count(self) -> int:
        return int(paddle.device.cuda.device_count()) if paddle.is_compiled_with_cuda() else 0

    def open_device(self, gpu_index: int | None) -> None:
        # to_static chooses its backend from the current place, so this must come first.
        self.device = "cpu" if gpu_index is None else f"gpu:{gpu_index}"
        paddle.set_device(self.device)
        self.synchronize()

    def versions(self) -> dict[str, str]:
        found = {
            "paddle": paddle.__version__,
            "cuda": str(paddle.version.cuda()),
            "cinn": str(paddle.version.cinn()),
        }
        return {name: version for name, version in found.items() if version != "False"}

    def seed(self, seed: int) -> None:
        super().seed(seed)
        paddle.seed(seed)

    def random_state(self) -> list[object]:
        # Generator states cannot be compared, so draw from one and put it back.
        state = paddle.get_rng_state()
        draw = paddle.rand([4]).tolist()
        paddle.set_rng_state(state)
        return [*super().random_state(), draw]

    def to_tensor(self, array: Any, dtype: Any) -> Any:
        return paddle.to_tensor(array).astype(dtype)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, paddle.Tensor)

    def to_numpy(self, tensor: Any) -> tuple[Any, str]:
        dtype = str(tensor.dtype).removeprefix("paddle.")
        narrow = dtype.startswith(("bfloat", "float8"))
        return (tensor.astype("float32") if narrow else tensor).numpy(), dtype

    def from_numpy(self, array: Any) -> Any:
        return paddle.to_tensor(array, place=paddle.CPUPlace())

    def compile(self, workload: Workload, keywords: Mapping[str, Any]) -> Any:
        settings = {"input_spec": workload.input_spec, "full_graph": True, **keywords}
        return paddle.jit.to_static(workload.fn, **settings)

    def is_compiled(self, fn: Any) -> bool:
        return "StaticFunction" in type(getattr(fn, "forward", fn)).__name__

    def why_not_compiled(self, compiled: Any) -> str | None:
        if not paddle.is_compiled_with_cinn():
            return f"this build of Paddle {paddle.__version__} has no CINN"
        if not self.on_gpu:
            return "CINN compiles for CUDA devices only"
        settings = getattr(getattr(compiled, "forward", compiled), "_kwargs", {})
        backend = getattr(settings.get("backend"), "name", "CINN")
        return None if backend == "CINN" else f"to_static chose the {backend} executor, not CINN"

    def gradient_mode(self, backward: bool) -> Any:
        return paddle.set_grad_enabled(backward)

    def forward_backward(
        self, forward: Callable[..., Any], workload: Workload, args: Any, kwargs: Any
    ) -> Any:
        leaves = {f"input {key}": v for key, v in (*enumerate(args), *kwargs.items())}
        if isinstance(workload.fn, paddle.nn.Layer):
            leaves.update(workload.fn.named_parameters())
        leaves = {k: v for k, v in leaves.items() if not getattr(v, "stop_gradient", True)}
        for leaf in leaves.values():
            leaf.clear_gradient(False)
        output = forward(*args, **kwargs)
        output.sum().backward()
        return {"output": output.detach(), "gradients": {k: v.grad for k, v in leaves.items()}}

    def synchronize(self, output: Any = None) -> None:
        if self.on_gpu:  # Paddle raises if it is asked to synchronise a CPU.
            paddle.device.synchronize()

    def peak_device_bytes(self) -> int | None:
        return int(paddle.device.max_memory_allocated()) if self.on_gpu else None
