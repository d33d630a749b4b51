"""Copies, streams, graphs and traces in PyTorch."""

import contextlib
import copy
import warnings
from collections.abc import Callable
from typing import Any

import torch

from coldwarm.worker.steady.support import SteadySupport

SMALL_BYTES = 16 * 2**20  # Smaller tensors are compared on the host, which is quicker.


class TorchSupport(SteadySupport):
    _capture_stream: Any = None

    def size_bytes(self, tensor: Any) -> int:
        return int(tensor.numel() * tensor.itemsize if torch.is_tensor(tensor) else tensor.nbytes)

    def copy(self, tensor: Any, memo: dict[Any, Any]) -> Any:
        if not torch.is_tensor(tensor):
            return super().copy(tensor, memo)
        if not tensor.is_leaf:
            tensor = tensor.detach().requires_grad_()
        # Unlike clone, it keeps all that Dynamo guards on: strides, class, marks and aliasing.
        return copy.deepcopy(tensor, memo)

    def differs(self, tensor: Any, earlier_copy: Any) -> bool:
        if not torch.is_tensor(tensor):
            return super().differs(tensor, earlier_copy)
        if tensor.shape != earlier_copy.shape:
            return True
        # Values are compared, since a hand-written kernel leaves the version counter alone.
        now, before = (one.detach().to_dense() for one in (tensor, earlier_copy))
        if self.size_bytes(now) <= SMALL_BYTES:
            now, before = now.cpu(), before.cpu()
        as_bytes = (one.contiguous().view(-1).view(torch.uint8) for one in (now, before))
        return not torch.equal(*as_bytes)

    def overwrite(self, tensor: Any, source: Any) -> None:
        with torch.no_grad():
            super().overwrite(tensor, source)

    def stream(self) -> int:
        return int(torch.cuda.current_stream().cuda_stream)

    def own_stream(self) -> Any:
        torch.cuda.synchronize()
        return torch.cuda.stream(torch.cuda.Stream())

    def graph_maker(self) -> Any:
        return self._capture

    def _capture(self, run: Callable[[], object]) -> Any:
        self._capture_stream = self._capture_stream or torch.cuda.Stream()
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._capture_stream), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Autograd warns of the change of stream.
            run()  # Libraries set up a new stream's workspace, which cannot be captured.
            torch.cuda.synchronize()
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                run()
            except Exception:
                with contextlib.suppress(Exception):  # The first error names the cause.
                    graph.capture_end()
                raise
            graph.capture_end()
        return graph.replay

    def write_trace(self, path: str, run: Callable[[], None], *, detailed: bool) -> None:
        kinds = torch.profiler.ProfilerActivity
        with torch.profiler.profile(
            activities=[kinds.CPU, kinds.CUDA] if self.adapter.on_gpu else [kinds.CPU],
            record_shapes=detailed,
            profile_memory=detailed,
            with_stack=detailed,
        ) as profile:
            run()
        profile.export_chrome_trace(path)

    def is_operator(self, event: dict[str, Any]) -> bool:
        return event.get("cat") in ("cpu_op", "user_annotation")
