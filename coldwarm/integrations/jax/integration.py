"""All that the parent knows of JAX."""

from pathlib import Path

from coldwarm.integrations.jax.timers import TIMERS
from coldwarm.plugin import Cache, Cause, Framework, Integration, Layer, Route, Rule

XLA = Layer(
    "xla",
    "XLA",
    switch_on="Unset JAX_ENABLE_COMPILATION_CACHE, and give JAX a folder before its first compile.",
    if_damaged="JAX never replaces an entry that exists, so delete the one its warning names.",
)
CACHE = Cache(
    "jax",
    move={"JAX_COMPILATION_CACHE_DIR": "{}"},
    rules=(
        Rule(r"(?P<key>[^/]+)-cache$", XLA),
        Rule(
            r"^xla_gpu_per_fusion_autotune_cache_dir/.*\.textproto$",
            Layer("xla_autotune", "XLA autotune"),
        ),
    ),
    switches=("JAX_ENABLE_COMPILATION_CACHE", "JAX_DISABLE_JIT"),
    on={
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
    },
    framework="jax",
    off={"JAX_ENABLE_COMPILATION_CACHE": "false"},
    no_default=Cause(
        "JAX has no cache until it is given a folder",
        "Set JAX_COMPILATION_CACHE_DIR, or jax_compilation_cache_dir in the program.",
    ),
    portable={"JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "none"},
)
CAUSES = {
    "threshold": Cause(
        "it compiled too quickly for JAX to keep",
        "Set JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0, or "
        "jax_persistent_cache_min_compile_time_secs in the program.",
    ),
    "size": Cause(
        "JAX did not try to write it: the entry is under its size threshold, cannot be "
        "serialised, or this is not process 0",
        "Set JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES=-1; JAX_EXPLAIN_CACHE_MISSES=1 tells more.",
    ),
    "callback": Cause(
        "it uses a host callback, such as jax.debug.print or pure_callback",
        "Move the callback out of the jitted function, or remove it for deployment.",
    ),
}
AOT = Route("aot", "export", "artifact", builder="artifacts", recipe="recipe_executables")

INTEGRATION = Integration(
    name="jax",
    folder=Path(__file__).parent,
    framework=Framework("jax", "adapter.JaxAdapter", ("0.10.", "0.11."), routes=(AOT,)),
    packages={"jax": "jax"},
    caches=(CACHE,),
    probes={"jax._src.compiler": "probe.watch", "jax._src.xla_bridge": "probe.watch_backends"},
    timers=TIMERS,
    compiler_switches={"JAX_DISABLE_JIT": ("1", "true", "True")},
    sharing={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},  # or each would take most of its memory
    causes=CAUSES,
    advice={"compiled-again": "JAX_EXPLAIN_CACHE_MISSES=1 names it."},
)
