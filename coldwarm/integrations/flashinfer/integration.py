"""All that the parent knows of FlashInfer."""

import os

from coldwarm.plugin import Cache, Dependency, Integration, Layer, Rule

KERNELS = Layer("flashinfer")


def _cubins() -> str:
    base = os.environ.get("FLASHINFER_WORKSPACE_BASE") or os.path.expanduser("~")
    return f"{base}/.cache/flashinfer/cubins"


INTEGRATION = Integration(
    name="flashinfer",
    caches=(
        Cache(
            "flashinfer",
            move={"FLASHINFER_WORKSPACE_BASE": "{}"},
            move_if_set={"FLASHINFER_AUTOTUNE_CACHE_DIR": "{}/autotune"},
            default_folder="~",
            rules=(
                Rule(r"(^|/)cubins/", None),
                Rule(r"\.(so|o)$", KERNELS),  # CuTe kernels are object files.
                Rule(r"(^|/)autotune/.*\.json$", KERNELS),
            ),
        ),
    ),
    # Pinning FLASHINFER_CUBIN_DIR itself would outrank an installed flashinfer-cubin package.
    pins={"COLDWARM_FLASHINFER_CUBINS": _cubins},
    probes={"flashinfer.jit.env": "probe.keep_downloads"},
    downloads=("~/.cache/flashinfer/cubins", "$FLASHINFER_CUBIN_DIR"),
    depends_on=(Dependency("package", "flashinfer-*"),),
)
