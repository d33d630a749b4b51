"""torch's own ways to ship compiled work."""

import re

from coldwarm.evidence.model import Evidence
from coldwarm.integrations.torch import redis_server
from coldwarm.integrations.torch.caches import DYNAMO
from coldwarm.integrations.torch.code_changes import CHANGES
from coldwarm.plugin import Route, StandIns


def _precompile_saved_nothing(build: Evidence) -> str | None:
    if build.failure:  # Some versions raise if they cannot save a model. Others only log it.
        return f"It cannot be built: {(build.error or '').rstrip('.')}."
    if build.error or any(file.layer == DYNAMO.name for file in build.written):
        return None
    return (
        "Dynamo saved no entry for this model. One known cause is a class that is defined inside "
        "a function. Add --keep DIR to see torch's log."
    )


def _module_was_local(start: Evidence) -> str | None:
    """Explain why an entry does not load if Dynamo named a local module in it by address."""
    lost = re.search(r"NameError: name '___module_(\w+)_\d+_c\d+'", start.error or "")
    if not lost:
        return None
    return (
        f"Dynamo cannot load its entry, since `{lost[1]}` is not global in the model's file. "
        f"Import it at the top, or add `global {lost[1]}` before the import."
    )


ROUTES = (
    Route(
        "bundle",
        "fill",
        "artifact",
        builder="artifacts",
        recipe="recipe_bundle",
        if_rebuilt="A bundle holds cache entries, but not what torch builds around them: C++ "
        "kernels, headers, CPU tests and Triton's helpers. The route `everything` does.",
    ),
    Route(
        "precompile",
        "fill",
        "all",
        env={"TORCH_CACHING_PRECOMPILE": "1"},
        builder="artifacts",
        why_not_built=_precompile_saved_nothing,
        why_not_loaded=_module_was_local,
    ),
    Route(
        "redis",
        "fill",
        "nothing",
        env={
            f"TORCHINDUCTOR_{layer}_REMOTE_CACHE": "1"
            for layer in ("FX_GRAPH", "AUTOGRAD", "AUTOTUNE")
        },
        service=redis_server.service,
        if_rebuilt="The server holds graphs, but not what torch builds around them: C++ kernels, "
        "headers, CPU tests and Triton's helpers. The route `everything` does.",
    ),
    Route(
        "aot-direct",
        "export",
        "artifact",
        builder="artifacts",
        recipe="recipe_direct",
        private_api=("torch._C._aoti.AOTIModelPackageLoader", "torch.utils._pytree"),
    ),
    Route(
        "aot",
        "export",
        "artifact",
        builder="artifacts",
        recipe="recipe_package",
        if_rebuilt="The public loader compares the package with this CPU, and builds test "
        "programs to do so. The route `aot-direct` reads the CPU's flags instead.",
    ),
)
STAND_INS = StandIns(
    "torch",
    eager="eager.install",
    capture="capture.install",
    loaders={"aot-direct": "packages.install_direct", "aot": "packages.install"},
    shipped=("eager", "fit", "guards", "packages", "tracing"),
    changes=CHANGES,
    change="changing.install",
    changing=("changing", "eager", "sites"),
)
