"""PyTorch and torch.compile."""

import contextlib
import importlib
import os
from collections.abc import Callable, Mapping
from typing import Any

import torch

from coldwarm.scenario import Workload
from coldwarm.worker.adapter import Adapter

from . import pool

# Inductor imports these only while it compiles. Each release lacks some of them.
INDUCTOR_MODULES = {
    "": "compile_fx scheduler choices runtime.caching",
    "codegen.": "cpp triton cpp_wrapper_gpu cpp_wrapper_cpu_array_ref halide memory_planning mps "
    "pallas wrapper_fxir",
    "fx_passes.": "joint_graph fuse_attention mkldnn_fusion pad_mm quantization",
    "fx_passes.serialized_patterns._sfdp_pattern_": " ".join(map(str, range(1, 31))),
}
COMPILER_MODULES = (
    *(f"torch._inductor.{at}{n}" for at, names in INDUCTOR_MODULES.items() for n in names.split()),
    "torch.utils.cpp_extension",
    "sympy.tensor.tensor",
    "triton",
)


class TorchAdapter(Adapter):
    name = "torch"
    steady = "steady.TorchSupport"

    def gpu_count(self) -> int:
        return int(torch.cuda.device_count()) if torch.cuda.is_available() else 0

    def open_device(self, gpu_index: int | None) -> None:
        self.device = torch.device(self.device_name)
        if gpu_index is not None:
            torch.cuda.set_device(gpu_index)
            torch.cuda.synchronize()  # This creates the CUDA context.

    def versions(self) -> dict[str, str]:
        found = {"torch": str(torch.__version__)}
        if self.on_gpu:
            found["cuda"] = str(torch.version.cuda or torch.version.hip)
        else:
            found["cpu_capability"] = torch.backends.cpu.get_cpu_capability()
        return found

    def seed(self, seed: int) -> None:
        super().seed(seed)
        torch.manual_seed(seed)

    def random_state(self) -> list[object]:
        states = [torch.get_rng_state()] + ([torch.cuda.get_rng_state()] if self.on_gpu else [])
        return super().random_state() + [state.tolist() for state in states]

    def to_tensor(self, array: Any, dtype: Any) -> Any:
        if not isinstance(dtype, torch.dtype):
            dtype = getattr(torch, getattr(dtype, "__name__", str(dtype)))
        return torch.from_numpy(array).to(self.device, dtype, copy=True)

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def to_numpy(self, tensor: Any) -> tuple[Any, str]:
        dtype = str(tensor.dtype).removeprefix("torch.")
        host = tensor.detach().cpu().to_dense()
        if dtype.startswith(("bfloat", "float8")):
            host = host.float()
        return host.numpy(force=True), dtype

    def from_numpy(self, array: Any) -> Any:
        return torch.tensor(array)

    def compile(self, workload: Workload, keywords: Mapping[str, Any]) -> Any:
        return torch.compile(workload.fn, **keywords)

    def is_compiled(self, fn: Any) -> bool:
        parts = fn.modules() if isinstance(fn, torch.nn.Module) else [fn]
        return any(
            type(part).__name__ == "OptimizedModule"
            or getattr(part, "_compiled_call_impl", None) is not None
            for part in parts
        ) or (
            hasattr(fn, "_torchdynamo_orig_callable")
            and not getattr(fn, "_torchdynamo_disable", False)
        )

    def why_not_compiled(self, compiled: Any) -> str | None:
        switches = ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE")
        return next((f"{name}=1 is set" for name in switches if os.environ.get(name) == "1"), None)

    def gradient_mode(self, backward: bool) -> Any:
        return torch.set_grad_enabled(backward)

    def forward_backward(
        self, forward: Callable[..., Any], workload: Workload, args: Any, kwargs: Any
    ) -> Any:
        leaves = {f"input {key}": v for key, v in (*enumerate(args), *kwargs.items())}
        if isinstance(workload.fn, torch.nn.Module):
            leaves.update(workload.fn.named_parameters())
        leaves = {k: v for k, v in leaves.items() if getattr(v, "requires_grad", False)}
        for leaf in leaves.values():
            leaf.grad = None
        output = forward(*args, **kwargs)
        loss = output if self.is_tensor(output) else getattr(output, "loss", None)
        if loss is None:
            raise TypeError("with backward=True the callable must return a tensor, the loss")
        loss.sum().backward()
        return {"output": loss.detach(), "gradients": {k: v.grad for k, v in leaves.items()}}

    def synchronize(self, output: Any = None) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def peak_device_bytes(self) -> int | None:
        return int(torch.cuda.max_memory_allocated()) if self.on_gpu else None

    def hurry_exit(self) -> None:
        pool.stop_waiting()

    def prime(self) -> None:
        # Errors do no harm, since a timed start that had to read from disk is repeated.
        with contextlib.suppress(Exception):
            torch.compile(torch.sin, backend="aot_eager")(torch.ones(2))
        for module in COMPILER_MODULES:
            with contextlib.suppress(Exception):
                importlib.import_module(module)
