"""The table of plain caches. A new one is one row."""

import os
import tempfile

from coldwarm.plugin import Cache, Integration, Layer, Rule


def _place(variable: str, default: str) -> str:
    return os.environ.get(variable) or os.path.expanduser(default)


def _flashinfer_cubins() -> str:
    return f"{_place('FLASHINFER_WORKSPACE_BASE', '~')}/.cache/flashinfer/cubins"


CACHES = (
    Cache(
        "cuda",
        move={"CUDA_CACHE_PATH": "{}"},
        rules=(Rule(r"/", Layer("cuda_driver", "CUDA driver", "driver")),),
        switches=("CUDA_CACHE_DISABLE", "CUDA_FORCE_PTX_JIT"),
        off={"CUDA_CACHE_DISABLE": "1"},
        documented=False,
        home="~/.nv/ComputeCache (CUDA_CACHE_PATH)",
    ),
    Cache(
        "vllm",
        move={"VLLM_CACHE_ROOT": "{}"},
        move_if_set={"VLLM_FLASHINFER_AUTOTUNE_CACHE_DIR": "{}/flashinfer_autotune"},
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
        rules=(Rule(r"\.so$", Layer("flashinfer")),),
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
        rules=(Rule(r"\.u(k|f|p)?db(\.txt)?$", Layer("miopen", role="driver")),),
        switches=("MIOPEN_DISABLE_CACHE",),
    ),
    Cache(
        "comgr",
        move={"AMD_COMGR_CACHE_DIR": "{}"},
        documented=False,
        rules=(Rule(r"^llvmcache-", Layer("comgr", role="driver")),),
    ),
)

INTEGRATION = Integration(
    name="plain",
    caches=CACHES,
    pins={
        "TIKTOKEN_CACHE_DIR": lambda: f"{tempfile.gettempdir()}/data-gym-cache",
        "VLLM_ASSETS_CACHE": lambda: f"{_place('XDG_CACHE_HOME', '~/.cache')}/vllm/assets",
        "FLASHINFER_CUBIN_DIR": _flashinfer_cubins,
    },
)
