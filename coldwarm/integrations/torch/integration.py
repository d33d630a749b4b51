"""All that the parent knows of torch."""

from coldwarm.integrations.torch import caches, findings
from coldwarm.integrations.torch.causes import CAUSES
from coldwarm.integrations.torch.cures import CURES
from coldwarm.integrations.torch.routes import ROUTES, STAND_INS
from coldwarm.integrations.torch.timers import TIMERS
from coldwarm.plugin import Dependency, Framework, Integration

TRIED = ("2.6.", "2.9.", "2.11.", "2.13.", "2.14.", "2.16.")

INTEGRATION = Integration(
    name="torch",
    framework=Framework("torch", "adapter.TorchAdapter", TRIED, routes=ROUTES),
    stand_ins=STAND_INS,
    packages={"torch": "torch", "transformers": "transformers"},
    caches=caches.CACHES,
    temp_rules=caches.TEMP_RULES,
    probes={
        "torch": "probe_runtime.watch",
        "torch._dynamo.utils": "probe.watch_events",
        "torch._dynamo.convert_frame": "probe.watch_frames",
        "torch._dynamo.eval_frame": "probe_runtime.watch_stances",
        "torch._dynamo.exc": "probe.watch_restarts",
        "torch._dynamo.guards": "probe_inputs.watch_guards",
        "torch._dynamo.output_graph": "probe_blocks.watch",
        "torch._dynamo.trace_rules": "probe.hide_probes",
        "torch._functorch._aot_autograd.autograd_cache": "probe.watch_autograd_cache",
        "torch._functorch._aot_autograd.jit_compile_runtime_wrappers": "probe.watch_joint_graphs",
        "torch._functorch._aot_autograd.graph_compile": "probe.watch_refused_saves",
        "torch._functorch._aot_autograd.runtime_wrappers": "probe.watch_saves_after_backward",
        "torch._inductor.async_compile": "pool.watch",
        "torch._inductor.codecache": "probe.watch_code_cache",
        "torch._inductor.cpu_vec_isa": "probe.watch_cpu_probes",
        "torch._inductor.runtime.benchmarking": "probe.watch_benchmarks",
        "torch.utils.cpp_extension": "probe.watch_extensions",
    },
    compiler_modules=("torch._dynamo", "torch._inductor"),
    timers=TIMERS,
    compiler_switches={"TORCHDYNAMO_DISABLE": ("1",), "TORCH_COMPILE_DISABLE": ("1",)},
    pools=("/_inductor/compile_worker/",),
    starters={
        "torch.utils.data.": "A DataLoader starts new workers for each epoch. Make it once, with "
        "persistent_workers=True, and they stay. Each loader still has its own, which import "
        'nothing only under multiprocessing_context="fork".',
    },
    without_pool={"TORCHINDUCTOR_COMPILE_THREADS": "1"},
    generators={"torch": "module.default_generator.get_state().tolist()"},
    error_footer="Set TORCHDYNAMO_VERBOSE=1",
    downloads=("~/.cache/torch/hub", "$XDG_CACHE_HOME/torch/hub", "$TORCH_HOME/hub"),
    causes=CAUSES,
    cures=CURES,
    savings={
        "toolchain": "torch tests its toolchain in every start. Keep its temp folder with the "
        "cache; on a known CPU, TORCHINDUCTOR_VEC_ISA_OK=1 skips most tests.",
    },
    advice={
        "compiled-again": "TORCH_LOGS=recompiles names it.",
        "autotuned-again": "Inductor stores its choices in *.best_config files of its cache. Under "
        "max-autotune it can time some kernels again even so, and no setting is known to stop "
        "that; the default mode tunes less.",
    },
    on_recompile=findings.ON_RECOMPILE,
    findings=(findings.recompile_limit, findings.graph_breaks),
    diagnose=findings.stale_lock,
    depends_on=(
        Dependency("package", "*triton"),
        Dependency("variable", "ATEN_CPU_CAPABILITY"),
        Dependency("variable", "TORCHINDUCTOR_CPP_MARCH"),
        Dependency("variable", "TORCH_CUDA_ARCH_LIST"),
        Dependency("variable", "CXX", in_key=True),
        Dependency("variable", "MKL_NUM_THREADS", in_key=True),
        Dependency("variable", "TORCH_COMPILE_CACHE_KEY_TAG", in_key=True),
        Dependency("threads", in_key=True),
    ),
)
