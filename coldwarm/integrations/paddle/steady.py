"""Copies, streams, graphs and traces in Paddle. Only its CPU paths have been run."""

from collections.abc import Callable
from typing import Any

import paddle

from coldwarm.worker.steady.support import Refused, SteadySupport

EXECUTOR_CAPTURES = "FLAGS_new_executor_use_cuda_graph"  # Without it, a capture is refused.


class PaddleSupport(SteadySupport):
    def size_bytes(self, tensor: Any) -> int:
        return int(tensor.size) * int(tensor.itemsize)

    def copy(self, tensor: Any, memo: dict[Any, Any]) -> Any:
        if not paddle.is_tensor(tensor):
            return super().copy(tensor, memo)
        copied = tensor.detach().clone()
        copied.stop_gradient = tensor.stop_gradient
        return copied

    def differs(self, tensor: Any, earlier_copy: Any) -> bool:
        if paddle.is_tensor(tensor):
            tensor, earlier_copy = tensor.numpy(), earlier_copy.numpy()
        return super().differs(tensor, earlier_copy)

    def overwrite(self, tensor: Any, source: Any) -> None:
        with paddle.no_grad():
            super().overwrite(tensor, source)

    def stream(self) -> Any:
        base = getattr(paddle.device.current_stream(), "stream_base", None)
        return getattr(base, "cuda_stream", None)

    def own_stream(self) -> Any:
        paddle.device.synchronize()
        return paddle.device.stream_guard(paddle.device.Stream())

    def graph_maker(self) -> Any:
        from paddle.device.cuda import graphs

        if not graphs.is_cuda_graph_supported():
            raise Refused("this build of Paddle has no CUDA graphs")

        def capture(run: Callable[[], object]) -> Any:
            before = paddle.get_flags([EXECUTOR_CAPTURES])
            paddle.set_flags({EXECUTOR_CAPTURES: True})
            try:
                # Without a place it takes GPU 0, whichever device is current.
                graph = graphs.CUDAGraph(paddle.framework._current_expected_place())
                graph.capture_begin()
                try:
                    run()
                finally:
                    graph.capture_end()
            finally:
                paddle.set_flags(before)
            return graph.replay

        return capture

    def write_trace(self, path: str, run: Callable[[], None], *, detailed: bool) -> None:
        kinds = paddle.profiler.ProfilerTarget
        with paddle.profiler.Profiler(
            targets=[kinds.CPU, kinds.GPU] if self.adapter.on_gpu else [kinds.CPU],
            on_trace_ready=lambda profiler: profiler.export(path, "json"),
            record_shapes=detailed,
            profile_memory=False,  # Its memory recorder races with the executor, and can crash.
        ):
            run()

    def is_operator(self, event: dict[str, Any]) -> bool:
        return event.get("cat") == "Operator"
