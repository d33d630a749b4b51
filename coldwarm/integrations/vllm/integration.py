"""All that the parent knows of vLLM. What Inductor and Triton keep in its folder is theirs."""

import os

from coldwarm.plugin import Cache, Cause, Integration, Layer, Rule

ARTIFACTS = Layer(
    "vllm",
    "vLLM",
    switched_on_by={"VLLM_DISABLE_COMPILE_CACHE": None},
)
REJECTED = Cause(
    "vLLM rejected its artifact, and compiled again",
    "Set VLLM_USE_AOT_COMPILE=0. vLLM then traces the model in every start, but loads its "
    "compiled graphs.",
    env={"VLLM_USE_AOT_COMPILE": "0"},
    changes_keys=True,  # torch puts a UUID into the keys of what it compiles ahead of time.
    rejects=True,
)


def _assets() -> str:
    return f"{os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache')}/vllm/assets"


INTEGRATION = Integration(
    name="vllm",
    caches=(
        Cache(
            "vllm",
            move={"VLLM_CACHE_ROOT": "{}"},
            move_if_set={"VLLM_FLASHINFER_AUTOTUNE_CACHE_DIR": "{}/flashinfer_autotune_cache"},
            default_folder="$XDG_CACHE_HOME/vllm",
            rules=(
                Rule(r"/torch_aot_compile/(?P<key>[^/]+/rank_[^/]+)/model$", ARTIFACTS),
                Rule(r"/rank_[^/]+/(.*/)?(artifact_[^/]+|vllm_compile_cache\.py)$", ARTIFACTS),
                Rule(
                    r"^flashinfer_autotune_cache/.*\.json$", Layer("vllm_autotune", "vLLM tuning")
                ),
            ),
            switches=("VLLM_DISABLE_COMPILE_CACHE",),
            off={"VLLM_DISABLE_COMPILE_CACHE": "1"},
        ),
    ),
    pins={"VLLM_ASSETS_CACHE": _assets},
    probes={
        "vllm.compilation.decorators": "probe.watch_artifacts",
        "vllm.compilation.backends": "probe.watch_graphs",
    },
    downloads=("~/.cache/vllm/assets", "$VLLM_ASSETS_CACHE"),
    causes={"rejected": REJECTED},
)
