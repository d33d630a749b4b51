"""What a measured process must know of the integrations.

A run writes all values into its own copy of this file. Those that `watch` needs are stored here for
the built-in integrations, so that a watched program does not wait for these to be imported.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from coldwarm.protocol.parts import Part

PROBES: dict[str, list[tuple[str, str]]]  # A module maps to its probes' modules and functions.
TIMERS: dict[str, list[tuple[str, Part, str]]]  # A module maps to functions, parts and names.
COMPILER_MODULES: tuple[str, ...]  # Eager code does not have the cost of importing these.
CACHE_VARIABLES: dict[str, str] = {}  # A variable maps to the cache that it moves.
PACKAGES: tuple[str, ...] = ()
ERROR_FOOTERS: tuple[str, ...] = ()

# scripts/write_hook_table.py writes the rest.
PROBES = {
    "cupy.cuda.compiler": [("coldwarm.integrations.cupy.probe", "watch")],
    "flashinfer.jit.env": [("coldwarm.integrations.flashinfer.probe", "keep_downloads")],
    "gunicorn.arbiter": [("coldwarm.integrations.gunicorn.probe", "watch_master")],
    "gunicorn.workers.base": [("coldwarm.integrations.gunicorn.probe", "watch_workers")],
    "gunicorn.workers.base_async": [
        ("coldwarm.integrations.gunicorn.probe", "watch_async_workers")
    ],
    "jax._src.compiler": [("coldwarm.integrations.jax.probe", "watch")],
    "jax._src.interpreters.mlir": [("coldwarm.integrations.jax.probe_callbacks", "watch")],
    "jax._src.xla_bridge": [("coldwarm.integrations.jax.probe", "watch_backends")],
    "jax.experimental.serialize_executable": [
        ("coldwarm.integrations.jax.probe", "watch_executables")
    ],
    "numba.core.dispatcher": [("coldwarm.integrations.numba.probe", "watch_dispatcher")],
    "numba.np.ufunc.ufuncbuilder": [("coldwarm.integrations.numba.probe", "watch_ufuncs")],
    "numba.core.ccallback": [("coldwarm.integrations.numba.probe", "watch_callbacks")],
    "numba.core.caching": [("coldwarm.integrations.numba.probe", "watch_cache")],
    "onnxruntime.capi.onnxruntime_inference_collection": [
        ("coldwarm.integrations.onnxruntime.probe", "watch")
    ],
    "openvino": [("coldwarm.integrations.openvino.probe", "watch")],
    "paddle": [("coldwarm.integrations.paddle.probe", "watch")],
    "paddle.jit.dy2static.program_translator": [
        ("coldwarm.integrations.paddle.probe_inputs", "watch_programs")
    ],
    "paddle.jit.sot.opcode_translator.executor.executor_cache": [
        ("coldwarm.integrations.paddle.probe_inputs", "watch_frames")
    ],
    "paddle.jit.dy2static.pir_partial_program": [
        ("coldwarm.integrations.paddle.probe", "watch_passes")
    ],
    "pytensor.link.c.cmodule": [("coldwarm.integrations.pytensor.probe", "watch")],
    "taichi": [("coldwarm.integrations.taichi.probe", "watch")],
    "tensorflow.python.eager.polymorphic_function.tracing_compilation": [
        ("coldwarm.integrations.tensorflow.probe", "watch")
    ],
    "tinygrad.device": [("coldwarm.integrations.tinygrad.probe", "watch")],
    "torch": [("coldwarm.integrations.torch.probe_runtime", "watch")],
    "torch._dynamo.utils": [("coldwarm.integrations.torch.probe", "watch_events")],
    "torch._dynamo.convert_frame": [("coldwarm.integrations.torch.probe", "watch_frames")],
    "torch._dynamo.eval_frame": [("coldwarm.integrations.torch.probe_runtime", "watch_stances")],
    "torch._dynamo.exc": [("coldwarm.integrations.torch.probe", "watch_restarts")],
    "torch._dynamo.guards": [("coldwarm.integrations.torch.probe_inputs", "watch_guards")],
    "torch._dynamo.output_graph": [("coldwarm.integrations.torch.probe_blocks", "watch")],
    "torch._dynamo.trace_rules": [("coldwarm.integrations.torch.probe", "hide_probes")],
    "torch._functorch._aot_autograd.autograd_cache": [
        ("coldwarm.integrations.torch.probe", "watch_autograd_cache")
    ],
    "torch._functorch._aot_autograd.jit_compile_runtime_wrappers": [
        ("coldwarm.integrations.torch.probe", "watch_joint_graphs")
    ],
    "torch._functorch._aot_autograd.graph_compile": [
        ("coldwarm.integrations.torch.probe", "watch_refused_saves")
    ],
    "torch._functorch._aot_autograd.runtime_wrappers": [
        ("coldwarm.integrations.torch.probe", "watch_saves_after_backward")
    ],
    "torch._inductor.async_compile": [("coldwarm.integrations.torch.pool", "watch")],
    "torch._inductor.codecache": [("coldwarm.integrations.torch.probe", "watch_code_cache")],
    "torch._inductor.cpu_vec_isa": [("coldwarm.integrations.torch.probe", "watch_cpu_probes")],
    "torch._inductor.runtime.benchmarking": [
        ("coldwarm.integrations.torch.probe", "watch_benchmarks")
    ],
    "torch.utils.cpp_extension": [("coldwarm.integrations.torch.probe", "watch_extensions")],
    "triton.compiler.compiler": [("coldwarm.integrations.triton.probe", "watch_compiler")],
    "triton.runtime.autotuner": [("coldwarm.integrations.triton.probe", "watch_autotuner")],
    "triton.runtime.build": [("coldwarm.integrations.triton.probe", "watch_helpers")],
    "uvicorn.server": [("coldwarm.integrations.uvicorn.probe", "watch_server")],
    "uvicorn.protocols.utils": [("coldwarm.integrations.uvicorn.probe", "watch_connections")],
    "vllm.compilation.decorators": [("coldwarm.integrations.vllm.probe", "watch_artifacts")],
    "vllm.compilation.backends": [("coldwarm.integrations.vllm.probe", "watch_graphs")],
}
TIMERS = {
    "transformers.modeling_utils": [
        ("PreTrainedModel.from_pretrained", "weights", "PreTrainedModel.from_pretrained")
    ],
    "transformers.tokenization_utils_base": [
        (
            "PreTrainedTokenizerBase.from_pretrained",
            "weights",
            "PreTrainedTokenizerBase.from_pretrained",
        )
    ],
    "diffusers.models.modeling_utils": [
        ("ModelMixin.from_pretrained", "weights", "ModelMixin.from_pretrained")
    ],
    "safetensors.torch": [("load_file", "weights", "safetensors.torch.load_file")],
    "safetensors.numpy": [("load_file", "weights", "safetensors.numpy.load_file")],
    "safetensors.flax": [("load_file", "weights", "safetensors.flax.load_file")],
    "flax.serialization": [("from_bytes", "weights", "flax.serialization.from_bytes")],
    "orbax.checkpoint": [("Checkpointer.restore", "weights", "Checkpointer.restore")],
    "jax._src.distributed": [("State.initialize", "waiting", "jax.distributed.initialize")],
    "torch.serialization": [("load", "weights", "torch.load")],
    "torch.nn.modules.module": [("Module.load_state_dict", "weights", "load_state_dict")],
    "torch": [
        ("_C._cuda_getDeviceCount", "device", "CUDA driver"),
        ("_C._cuda_init", "device", "CUDA"),
    ],
    "torch.cuda.graphs": [
        ("CUDAGraph.capture_begin", "graph_capture", "CUDA graphs"),
        ("CUDAGraph.capture_end", "graph_capture", "CUDA graphs"),
    ],
    "torch._inductor.cudagraph_trees": [
        ("CUDAGraphTreeManager.record_function", "graph_capture", "CUDA graphs"),
        ("CUDAGraphTreeManager.run_eager", "graph_capture", "CUDA graphs (warm-up)"),
    ],
    "torch.distributed.distributed_c10d": [
        ("init_process_group", "waiting", "init_process_group"),
        ("new_group", "waiting", "new_group"),
        ("Work.wait", "waiting", "a collective"),
    ],
    "torch.distributed.utils": [
        ("_verify_param_shape_across_processes", "waiting", "DDP"),
        ("_sync_module_states", "waiting", "DDP"),
    ],
}
COMPILER_MODULES = ("torch._dynamo", "torch._inductor")
