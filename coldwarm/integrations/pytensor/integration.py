"""All that the parent knows of PyTensor. Its Numba linker is counted as Numba."""

from coldwarm.integrations.numba.integration import ENTRY
from coldwarm.plugin import BuildRule, Cache, Flag, Integration, Layer, Rule

MODULES = Layer(
    "pytensor",
    "PyTensor",
    if_rebuilt="PyTensor keeps a module only if each of its Ops has a c_code_cache_version, and "
    "if its source and flags are the same in every start.",
)
HELPERS = Layer("pytensor_helpers", "PyTensor helper", "toolchain")
# It tries flags on a tiny program in every start, and has no cache for the answers.
TRIALS = Layer("pytensor_trials", "PyTensor flag trial", "inert")

INTEGRATION = Integration(
    name="pytensor",
    caches=(
        Cache(
            "pytensor",
            move={Flag("PYTENSOR_FLAGS", "base_compiledir", ","): "{}"},
            move_if_set={Flag("PYTENSOR_FLAGS", "compiledir", ","): "{}/compiledir"},
            default_folder="~/.pytensor",
            rules=(Rule(r"(^|/)\w+_ext/\w+\.so$", HELPERS), Rule(r"\.so$", MODULES), ENTRY),
            home="~/.pytensor (base_compiledir in PYTENSOR_FLAGS)",
        ),
    ),
    layers=(TRIALS,),
    builds=(BuildRule(TRIALS, source=r"/(try_(march|blas|flags)|test_omp)_\w+\.c$"),),
    probes={"pytensor.link.c.cmodule": "probe.watch"},
)
