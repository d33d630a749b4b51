"""The table of plain caches. A new one is one row."""

import tempfile

from coldwarm.plugin import Cache, Integration, Layer, Rule


def _entries(layer: str, *patterns: str) -> tuple[Rule, ...]:
    """Return rules for a cache's compiled work. Its other files count for size alone."""
    return tuple(Rule(pattern, Layer(layer)) for pattern in patterns)


CACHES = (
    Cache(
        "cuda",
        move={"CUDA_CACHE_PATH": "{}"},
        default_folder="~/.nv/ComputeCache",
        rules=(Rule(r"/", Layer("cuda_driver", "CUDA driver", "driver")),),
        switches=("CUDA_CACHE_DISABLE", "CUDA_FORCE_PTX_JIT"),
        off={"CUDA_CACHE_DISABLE": "1"},
        documented=False,
        home="~/.nv/ComputeCache (CUDA_CACHE_PATH)",
    ),
    Cache(
        "sglang",
        # SGLANG_DIFFUSION_CACHE_ROOT stays where it is, since it holds models.
        move={
            "SGLANG_CACHE_DIR": "{}",
            "SGLANG_DG_CACHE_DIR": "{}/deep_gemm",
            "SGLANG_JIT_CACHE_DIR": "{}/jit",  # Its default ignores SGLANG_CACHE_DIR.
        },
        move_if_set={"SGLANG_CUTE_AOT_CACHE_DIR": "{}/cute_aot"},
        rules=_entries(
            "sglang",
            r"^(jit|deep_gemm|cute_aot|humming|rust_extensions)/.*\.(so|o|cubin)$",
            r"^flashinfer/autotune/.*\.json$",
        ),
    ),
    Cache(
        "deepgemm",
        move={"DG_JIT_CACHE_DIR": "{}"},
        move_if_set={"DJ_JIT_CACHE_DIR": "{}"},
        rules=_entries("deepgemm", r"\.(cubin|so)$"),
    ),
    Cache(
        "tilelang",
        move={"TILELANG_CACHE_DIR": "{}"},
        move_if_set={"TILELANG_TMP_DIR": "{}/tmp"},
        default_folder="~/.tilelang/cache",
        rules=_entries("tilelang", r"^(?!tmp/).*(\.so|\.cubin|/best_config\.json)$"),
        switches=("TILELANG_DISABLE_CACHE", "TILELANG_AUTO_TUNING_DISABLE_CACHE"),
        off={"TILELANG_DISABLE_CACHE": "1"},
    ),
    Cache(
        "cute_dsl",
        move={"CUTE_DSL_CACHE_DIR": "{}"},
        rules=_entries("cute_dsl", r"\.mlir$"),
        switches=("CUTE_DSL_DISABLE_FILE_CACHING",),
        off={"CUTE_DSL_DISABLE_FILE_CACHING": "1"},
    ),
    Cache(
        "helion",
        move={"HELION_CACHE_DIR": "{}"},
        rules=_entries("helion", r"\.best_config$"),
        detach={"HELION_REMOTE_CACHE_BACKEND": None},
        switches=("HELION_SKIP_CACHE",),
        off={"HELION_SKIP_CACHE": "1"},
    ),
    Cache(
        "humming",
        move={"HUMMING_CACHE_DIR": "{}/cache", "HUMMING_TMP_DIR": "{}/tmp"},
        default_folder="~/.humming",
        rules=(
            Rule(
                r"^cache/(launcher|nvrtc_compile|cubin_patcher|device_info)/.*(\.so|/nvrtc_compile)$",
                Layer("humming_helpers", "Humming helper", "toolchain"),
            ),
            *_entries("humming", r"^cache/[^/]+/kernel\.cubin$"),
        ),
    ),
    Cache(
        "minfer",
        move={
            "MINFER_FMHA_CACHE_DIR": "{}/fmha_sm100",
            "MM_SPARSE_ATTN_AOT_CACHE": "{}/mm_sparse_attn",
        },
        default_folder="~/.cache/minfer",
        rules=_entries("minfer", r"\.so$", r"^mm_sparse_attn/.*\.o$"),
    ),
    Cache(
        "b12x",
        move={"B12X_COMPILE_CACHE_DIR": "{}/compile", "B12X_ROCE_CACHE_DIR": "{}/roce"},
        default_folder="$XDG_CACHE_HOME/b12x",
        rules=_entries("b12x", r"\.(o|so)$", r"^compile/preparation/.*\.json$"),
        switches=("B12X_COMPILE_DISK_CACHE",),
        off={"B12X_COMPILE_DISK_CACHE": "0"},
    ),
    Cache("warp", move={"WARP_CACHE_PATH": "{}"}, rules=_entries("warp", r"\.(o|ptx|cubin|lto)$")),
    Cache(
        "miopen",
        move={"MIOPEN_CUSTOM_CACHE_DIR": "{}", "MIOPEN_USER_DB_PATH": "{}"},
        default_folder="~/.cache/miopen",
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
    pins={"TIKTOKEN_CACHE_DIR": lambda: f"{tempfile.gettempdir()}/data-gym-cache"},
    downloads=("~/.cache/sgl_diffusion", "$SGLANG_DIFFUSION_CACHE_ROOT"),
)
