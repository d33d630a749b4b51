"""Where torch keeps compiled work."""

from pathlib import Path

from coldwarm.integrations.torch import entries
from coldwarm.integrations.torch.key_rules import KEY_RULES, is_backward
from coldwarm.integrations.triton import integration as triton
from coldwarm.plugin import Cache, Layer, Rule

CPU_PROBE_MARK = b"_chk_kernel"  # It occurs in __avx_chk_kernel and __amx_chk_kernel.
CACHE_SWITCHES = (
    "TORCHINDUCTOR_FORCE_DISABLE_CACHES",
    "TORCH_COMPILE_FORCE_DISABLE_CACHES",
    "TORCHINDUCTOR_FX_GRAPH_CACHE",
    "TORCHINDUCTOR_FX_GRAPH_CACHE_DEFAULT",
    "TORCHINDUCTOR_AUTOGRAD_CACHE",
)

DYNAMO = Layer("dynamo", "Dynamo")
AOT_AUTOGRAD = Layer("aot_autograd", "AOTAutograd", key_rules=KEY_RULES, code="gm")
FX_GRAPH = Layer(
    "fx_graph",
    "FX graph",
    clearest_keys=True,
    key_rules=KEY_RULES,
    code="gm",
    is_derived=is_backward,
    read_entry=entries.read,
    switched_on_by=dict.fromkeys(CACHE_SWITCHES),
    switch_on="Take out where the program sets force_disable_caches or fx_graph_cache in torch's "
    "config, or their TORCHINDUCTOR_ variables.",
)
CPP_KERNEL = Layer("cpp_kernel", "C++ kernel")
CPU_PROBES = Layer("cpu_probes", "CPU test", "toolchain")
CPP_HEADER = Layer(
    "cpp_header",
    "precompiled header",
    "toolchain",
    home="$TMPDIR/torchinductor_$USER",
    if_rebuilt="torch keeps this header in the temp folder, not in its cache folder: "
    "keep $TMPDIR/torchinductor_$USER too.",
)


def _is_cpu_probe(library: Path) -> bool:
    try:
        with library.with_suffix(".cpp").open("rb") as source:
            return CPU_PROBE_MARK in source.read(8192)
    except OSError:
        return False


def _built_rules(folder: str) -> tuple[Rule, ...]:
    return (
        Rule(folder + r"precompiled_headers/.*\.[gp]ch$", CPP_HEADER),
        Rule(folder + r".*\.best_config$", triton.AUTOTUNE),
        Rule(folder + r".*\.so$", CPU_PROBES, only_if=_is_cpu_probe),
        Rule(folder + r".*\.so$", CPP_KERNEL),
    )


# The header lies here wherever the cache is. With its caches off, Inductor builds here too.
TEMP_RULES = (*_built_rules(r"^torchinductor_[^/]*/"), Rule(r"^torchinductor_", None))

CACHES = (
    Cache(
        "inductor",
        move={"TORCHINDUCTOR_CACHE_DIR": "{}"},
        default_folder="$TMPDIR/torchinductor_$USER",
        rules=(
            Rule(r"^fxgraph/[^/]+/(?P<key>[^/]+)/", FX_GRAPH),
            Rule(r"^aotautograd/(?P<key>[^/]+)/", AOT_AUTOGRAD),
            Rule(r"^dynamo/(?!code_state)", DYNAMO),
            Rule(r"^triton/.*\.so$", triton.HELPERS),
            Rule(r"^triton/(.*/)?" + triton.KERNEL_FILE, triton.KERNELS),
            *_built_rules("^"),
        ),
        detach={
            "TORCHINDUCTOR_*_REMOTE_CACHE": None,
            "TORCHINDUCTOR_REDIS_*": None,
            "TORCH_DYNAMO_AUTOMATIC_DYNAMIC_REMOTE_PGO": None,
        },
        switches=(
            "TORCHDYNAMO_DISABLE",
            "TORCH_COMPILE_DISABLE",
            "TORCHDYNAMO_SUPPRESS_ERRORS",
            *CACHE_SWITCHES,
        ),
        off={"TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1"},
    ),
    Cache(
        "torch_extensions",
        move={"TORCH_EXTENSIONS_DIR": "{}"},
        default_folder="$XDG_CACHE_HOME/torch_extensions",
        rules=(Rule(r"\.so$", Layer("torch_extension", "C++ extension")),),
    ),
    Cache(
        "jiterator",
        move={"PYTORCH_KERNEL_CACHE_PATH": "{}"},
        default_folder="$XDG_CACHE_HOME/torch/kernels",
        rules=(Rule("", Layer("jiterator", role="driver")),),
        switches=("USE_PYTORCH_KERNEL_CACHE",),
        off={"USE_PYTORCH_KERNEL_CACHE": "0"},
        documented=False,
        home="~/.cache/torch/kernels (PYTORCH_KERNEL_CACHE_PATH)",
    ),
    Cache(
        "tunableop",
        move={"PYTORCH_TUNABLEOP_FILENAME": "{}/results%d.csv"},
        rules=(Rule(r"\.csv$", Layer("tunableop")),),
    ),
    Cache(
        "quack",
        move={"QUACK_CACHE_DIR": "{}"},
        rules=(Rule(r"\.(o|autotune\.json)$", Layer("quack")),),
        off={"QUACK_CACHE_ENABLED": "0"},
    ),
)
