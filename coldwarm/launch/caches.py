"""Every compile cache that coldwarm knows, as one table. A new cache is one row."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from coldwarm.evidence.model import Role

Variables = Mapping[str, str | None]  # None removes a variable


@dataclass(frozen=True)
class Rule:
    """Files of a cache's folder, by a pattern on their path in it. The first match holds."""

    pattern: str
    layer: str
    role: Role = "program"
    counted: bool = False  # a probe counts this layer's lookups


@dataclass(frozen=True)
class Cache:
    name: str  # also its folder in the sandbox
    move: Variables  # "{}" is that folder
    rules: tuple[Rule, ...] = ()  # without any, all its files are one layer under its name
    move_if_set: Variables = field(default_factory=dict)
    detach: Variables = field(default_factory=dict)  # remote layers; names may be globs
    pin: Mapping[str, str] = field(default_factory=dict)  # downloads that the move would hide
    switches: tuple[str, ...] = ()  # inherited ones that `run` drops
    on: Variables = field(default_factory=dict)  # set by `run`, for `framework`
    framework: str | None = None
    off: Variables = field(default_factory=dict)  # set for --baseline
    touched_on_hit: bool = False
    documented: bool = True  # its owner's docs tell users to keep this folder
    portable: Mapping[str, str] = field(default_factory=dict)  # takes its path out of its keys

    def rule_for(self, path: str) -> Rule:
        for rule in self.rules:
            if re.search(rule.pattern, path):
                return rule
        inert = self.rules or re.search(BOOKKEEPING, path)
        return Rule("", self.name, "inert" if inert else "program")


BOOKKEEPING = r"(^|/)(locks?(/|$)|\.?[^/]*\.(lock|lockfile|log|pid|pyc)$)"

INDUCTOR_RULES = (
    Rule(r"^fxgraph/", "fx_graph", counted=True),
    Rule(r"^aotautograd/", "aot_autograd", counted=True),
    Rule(r"^dynamo/(?!code_state)", "dynamo", counted=True),
    Rule(r"^precompiled_headers/.*\.[gp]ch$", "cpp_header", "toolchain"),
    Rule(r"^triton/.*\.so$", "triton_helpers", "toolchain"),
    Rule(r"^triton/.*\.(cubin|hsaco)$", "triton", counted=True),
    Rule(r"\.best_config$", "autotune"),
    Rule(r"\.so$", "cpp_kernel"),  # the CPU probes are told from these by their source
)

CACHES = (
    Cache(
        "inductor",
        move={"TORCHINDUCTOR_CACHE_DIR": "{}"},
        rules=INDUCTOR_RULES,
        detach={
            "TORCHINDUCTOR_*_REMOTE_CACHE": None,
            "TORCHINDUCTOR_REDIS_*": None,
            "TORCH_DYNAMO_AUTOMATIC_DYNAMIC_REMOTE_PGO": None,
        },
        switches=(
            "TORCHDYNAMO_DISABLE",
            "TORCH_COMPILE_DISABLE",
            "TORCHDYNAMO_SUPPRESS_ERRORS",
            "TORCHINDUCTOR_FORCE_DISABLE_CACHES",
            "TORCH_COMPILE_FORCE_DISABLE_CACHES",
            "TORCHINDUCTOR_FX_GRAPH_CACHE",
            "TORCHINDUCTOR_FX_GRAPH_CACHE_DEFAULT",
            "TORCHINDUCTOR_AUTOGRAD_CACHE",
        ),
        off={"TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1"},
    ),
    Cache(
        "tmp",  # torch keeps its precompiled header here, wherever its cache is
        move={"TMPDIR": "{}"},
        documented=False,
        move_if_set={"TEMP": "{}", "TMP": "{}"},
        rules=(
            Rule(
                r"^torchinductor_[^/]*/precompiled_headers/.*\.[gp]ch$", "cpp_header", "toolchain"
            ),
            Rule(r"^torchinductor_|" + BOOKKEEPING, "tmp", "inert"),
            Rule("", "tmp", "scratch"),
        ),
        pin={"TIKTOKEN_CACHE_DIR": "{tmp}/data-gym-cache"},
    ),
    Cache(
        "triton",
        # TRITON_CACHE_DIR is left unset where it was, so that Inductor lays Triton out as usual.
        move={"TRITON_HOME": "{}"},
        move_if_set={"TRITON_CACHE_DIR": "{}/.triton/cache"},
        rules=(
            Rule(r"\.so$", "triton_helpers", "toolchain"),
            Rule(r"\.(cubin|hsaco)$", "triton", counted=True),
            Rule(r"\.autotune\.json$", "autotune"),
        ),
        detach={"TRITON_CACHE_MANAGER": None, "TRITON_REMOTE_*": None, "TRITON_REDIS_*": None},
        pin={"TRITON_OVERRIDE_DIR": "{triton_home}/.triton/override"},
        switches=("TRITON_ALWAYS_COMPILE", "TRITON_INTERPRET"),
        on={"TRITON_CACHE_AUTOTUNING": "1"},
        framework="torch",
        off={"TRITON_ALWAYS_COMPILE": "1"},
    ),
    Cache(
        "cuda",
        move={"CUDA_CACHE_PATH": "{}"},
        documented=False,
        rules=(Rule(r"/", "cuda_driver", "driver"),),
        switches=("CUDA_CACHE_DISABLE", "CUDA_FORCE_PTX_JIT"),
        off={"CUDA_CACHE_DISABLE": "1"},
    ),
    Cache(
        "jax",
        move={"JAX_COMPILATION_CACHE_DIR": "{}"},
        rules=(
            Rule(r"-cache$", "xla", counted=True),
            Rule(r"^xla_gpu_per_fusion_autotune_cache_dir/.*\.textproto$", "xla_autotune"),
        ),
        switches=("JAX_ENABLE_COMPILATION_CACHE", "JAX_DISABLE_JIT"),
        on={
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
        },
        framework="jax",
        portable={"JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "none"},
        off={"JAX_ENABLE_COMPILATION_CACHE": "false"},
    ),
    Cache(
        "cinn",
        move={"FLAGS_cinn_kernel_cache_save_path": "{}"},
        rules=(Rule(r"^[^/]+/[^/]+/cinn_cache\.so$", "cinn"),),
        switches=("ENABLE_CINN_IN_DY2ST", "FLAGS_enable_cinn_compile_cache"),
        on={
            "FLAGS_prim_all": "true",
            "FLAGS_prim_enable_dynamic": "true",
            "FLAGS_use_cinn": "1",
            "FLAGS_enable_cinn_kernel_cache": "true",
        },
        framework="paddle",
        off={"FLAGS_enable_cinn_kernel_cache": "false"},
    ),
    Cache(
        "torch_extensions",
        move={"TORCH_EXTENSIONS_DIR": "{}"},
        rules=(Rule(r"\.so$", "torch_extension"),),
    ),
    Cache(
        "jiterator",
        move={"PYTORCH_KERNEL_CACHE_PATH": "{}"},
        documented=False,
        rules=(Rule("", "jiterator", "driver"),),
        switches=("USE_PYTORCH_KERNEL_CACHE",),
        off={"USE_PYTORCH_KERNEL_CACHE": "0"},
    ),
    Cache("tunableop", move={"PYTORCH_TUNABLEOP_FILENAME": "{}/results%d.csv"}),
    Cache("quack", move={"QUACK_CACHE_DIR": "{}"}, off={"QUACK_CACHE_ENABLED": "0"}),
    Cache(
        "paddle_extensions",
        move={"PADDLE_EXTENSION_DIR": "{}"},
        rules=(Rule(r"\.so$", "paddle_extension"),),
    ),
    Cache(
        "numba",
        move={"NUMBA_CACHE_DIR": "{}"},
        rules=(Rule(r"\.nbc$", "numba", counted=True),),
        switches=("NUMBA_DISABLE_JIT",),
    ),
    Cache(
        "cupy",
        move={"CUPY_CACHE_DIR": "{}"},
        rules=(Rule(r"\.(cubin|hsaco|ltoir)$", "cupy", counted=True),),
        switches=("CUPY_CACHE_IN_MEMORY",),
        off={"CUPY_CACHE_IN_MEMORY": "1"},
    ),
    Cache(
        "ccache",
        move={"CCACHE_DIR": "{}"},
        rules=(Rule(r"^[0-9a-f]/[0-9a-f]/(?!stats)", "ccache", counted=True),),
        detach={"CCACHE_REMOTE_STORAGE": "", "CCACHE_SECONDARY_STORAGE": None},
        pin={"CCACHE_CONFIGPATH": "{ccache_config}"},
        switches=("CCACHE_DISABLE", "CCACHE_RECACHE"),
        off={"CCACHE_DISABLE": "1"},
        touched_on_hit=True,
    ),
    Cache(
        "sccache",
        # A server that is already running would keep its own folder, so start another.
        move={"SCCACHE_DIR": "{}", "SCCACHE_SERVER_UDS": "{}/server.lock"},
        detach=dict.fromkeys(
            f"SCCACHE_{name}*"
            for name in (
                "BUCKET",
                "REDIS",
                "MEMCACHED",
                "GCS",
                "AZURE",
                "GHA",
                "WEBDAV",
                "OSS",
                "COS",
            )
        )
        | {"SCCACHE_CONF": "/dev/null"},
        switches=("SCCACHE_RECACHE",),
        touched_on_hit=True,
    ),
    Cache(
        "vllm",
        move={"VLLM_CACHE_ROOT": "{}"},
        move_if_set={"VLLM_FLASHINFER_AUTOTUNE_CACHE_DIR": "{}/flashinfer_autotune"},
        pin={"VLLM_ASSETS_CACHE": "{xdg}/vllm/assets"},
        switches=("VLLM_DISABLE_COMPILE_CACHE",),
        off={"VLLM_DISABLE_COMPILE_CACHE": "1"},
    ),
    Cache(
        "sglang",
        move={
            "SGLANG_CACHE_DIR": "{}",
            "SGLANG_DIFFUSION_CACHE_ROOT": "{}/diffusion",
            "SGLANG_DG_CACHE_DIR": "{}/deep_gemm",
        },
        move_if_set={"SGLANG_JIT_CACHE_DIR": "{}/jit", "SGLANG_CUTE_AOT_CACHE_DIR": "{}/cute"},
    ),
    Cache(
        "flashinfer",
        move={"FLASHINFER_WORKSPACE_BASE": "{}"},
        rules=(Rule(r"\.so$", "flashinfer"),),
        pin={"FLASHINFER_CUBIN_DIR": "{flashinfer_base}/.cache/flashinfer/cubins"},
    ),
    Cache("deepgemm", move={"DG_JIT_CACHE_DIR": "{}"}, move_if_set={"DJ_JIT_CACHE_DIR": "{}"}),
    Cache(
        "tilelang", move={"TILELANG_CACHE_DIR": "{}"}, move_if_set={"TILELANG_TMP_DIR": "{}/tmp"}
    ),
    Cache(
        "cute_dsl",
        move={"CUTE_DSL_CACHE_DIR": "{}"},
        switches=("CUTE_DSL_DISABLE_FILE_CACHING",),
        off={"CUTE_DSL_DISABLE_FILE_CACHING": "1"},
    ),
    Cache("helion", move={"HELION_CACHE_DIR": "{}"}),
    Cache("warp", move={"WARP_CACHE_PATH": "{}"}),
    Cache("tensorrt", move={}, move_if_set={"ORT_TENSORRT_CACHE_PATH": "{}"}),
    Cache(
        "miopen",
        move={"MIOPEN_CUSTOM_CACHE_DIR": "{}", "MIOPEN_USER_DB_PATH": "{}"},
        rules=(Rule(r"\.u(k|f|p)?db(\.txt)?$", "miopen", "driver"),),
        switches=("MIOPEN_DISABLE_CACHE",),
    ),
    Cache(
        "comgr",
        move={"AMD_COMGR_CACHE_DIR": "{}"},
        documented=False,
        rules=(Rule(r"^llvmcache-", "comgr", "driver"),),
    ),
)

OWN = Cache("own", move={})  # what the {cache} placeholder stands for
BY_NAME = {cache.name: cache for cache in (*CACHES, OWN)}


def with_variables(names: list[str]) -> tuple[Cache, ...]:
    """The table, with a row for each --cache-var that it does not move already."""
    known = {variable for cache in CACHES for variable in cache.move}
    added = [name for name in dict.fromkeys(names) if name not in known]
    rows = [Cache("var_" + re.sub(r"\W", "_", name, flags=re.A), {name: "{}"}) for name in added]
    return (*CACHES, OWN, *rows)
