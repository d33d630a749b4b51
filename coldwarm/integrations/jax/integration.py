"""All that the parent knows of JAX."""

from dataclasses import replace

from coldwarm.integrations.jax.findings import op_by_op
from coldwarm.integrations.jax.keys import KEY_RULES, PARTITION_POINTER, read_entry
from coldwarm.plugin import (
    Cache,
    Cause,
    Cure,
    Dependency,
    Framework,
    Integration,
    Layer,
    Route,
    Rule,
    StandIns,
    Timer,
    Values,
)

NEWER_JAX = "JAX 0.11 and later store functions with callbacks."
STORE_EVERYTHING: Values = {
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
}
XLA = Layer(
    "xla",
    "XLA",
    key_rules=KEY_RULES,
    read_entry=read_entry,
    switched_on_by={"JAX_ENABLE_COMPILATION_CACHE": None},
    switch_on="Leave jax_enable_compilation_cache on in the program, and do not take "
    "jax_compilation_cache_dir away.",
    if_damaged="JAX never replaces an entry that exists, so delete the one its warning names.",
)
NO_FOLDER = Cause(
    "JAX has no cache until it is given a folder",
    "Set JAX_COMPILATION_CACHE_DIR before jax is imported, or call "
    'jax.config.update("jax_compilation_cache_dir", DIR) before the first compile.',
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
    on=STORE_EVERYTHING,
    framework="jax",
    off={"JAX_ENABLE_COMPILATION_CACHE": "false"},
    no_default=replace(NO_FOLDER, env={"JAX_COMPILATION_CACHE_DIR": "{cache}"}),
    portable={"JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "none"},
    portable_since=(0, 11),
)


def _setting(key: str, why: str, name: str, value: str, evicts: bool = False) -> dict[str, Cause]:
    """Return a setting's two causes, since a variable is no cure if the program overrides it."""
    return {
        key: Cause(why, f"Set {name.upper()}={value}.", {name.upper(): value}, evicts=evicts),
        f"{key}-in-program": Cause(
            why, f"The program sets {name}: make that {value}.", evicts=evicts
        ),
    }


CAUSES = {
    **_setting(
        "threshold",
        "it compiled too quickly for JAX to keep",
        "jax_persistent_cache_min_compile_time_secs",
        "0",
    ),
    **_setting(
        "size",
        "the entry is under JAX's size threshold",
        "jax_persistent_cache_min_entry_size_bytes",
        "-1",
    ),
    **_setting(
        "cap",
        "jax_compilation_cache_max_size is too small for the program, so JAX evicts each entry "
        "before its next use",
        "jax_compilation_cache_max_size",
        "-1",
        evicts=True,
    ),
    "no-folder": NO_FOLDER,
    "not-written": Cause(
        "JAX did not try to write it: it cannot be serialised, or this is not process 0",
        "JAX_EXPLAIN_CACHE_MISSES=1 tells which.",
    ),
    "callback": Cause(
        "it uses a host callback, such as jax.debug.print or pure_callback",
        "Move the callback out of the jitted function, or remove it for deployment.",
    ),
    "library-callback": Cause(
        "a library puts a host callback into it",
        f"Switch off that library's checks, logging or progress bar, if it can. {NEWER_JAX}",
    ),
    "equinox-callback": Cause(
        "Equinox puts a host callback into it, to raise errors at run time",
        f"Set EQX_ON_ERROR=nan. A failed check then gives NaN, and raises no error. {NEWER_JAX}",
        env={"EQX_ON_ERROR": "nan"},
    ),
    "unknown-callback": Cause("it uses a host callback", NEWER_JAX),
}
CURES = (
    Cure(
        "store-everything",
        "store JAX's quick and small compiles too",
        STORE_EVERYTHING,
        parts=("compile",),
        share=0.9,
        layers=("xla",),
        fill="again",
        harmless=True,
    ),
    Cure(
        "partition-pointer",
        "leave the functions of custom_partitioning out of JAX's keys",
        {PARTITION_POINTER: "1"},
        fill="anew",
        risk="stale code can hit after those functions are changed",
    ),
)
TIMERS = (
    Timer("flax.serialization", "from_bytes", "weights", "flax.serialization.from_bytes"),
    Timer("orbax.checkpoint", "Checkpointer.restore", "weights", "Checkpointer.restore"),
    Timer("jax._src.distributed", "State.initialize", "waiting", "jax.distributed.initialize"),
)
ON_RECOMPILE = {
    "size": "JAX compiles for each size, so pad {subject} to {buckets}, and mask the padding.",
    "weak type": "A Python number is weakly typed, and an array is not. Give {subject} a dtype in "
    "every call, as with jnp.asarray({argument}, dtype).",
    "number": "Unless {subject} sets a shape or a branch, take it out of static_argnums or "
    "static_argnames, and pass it as an array.",
    "object": "JAX compares the static {subject} by identity. Pass the same object, or make its "
    "class a frozen dataclass.",
    "function": "Hoist {function} ({where}) out of the function or loop that makes it anew, with "
    "its jax.jit, and pass what it closes over as arguments.",
    "sharding": "Place {subject} with jax.device_put before the first call, as for later ones.",
    "form": "Pass {subject} by position in every call, or by keyword in every call.",
    "nothing": "JAX_EXPLAIN_CACHE_MISSES=1 says why {function} was traced again.",
}
AOT = Route("aot", "export", "artifact", builder="artifacts", recipe="recipe_executables")

INTEGRATION = Integration(
    name="jax",
    framework=Framework(
        "jax",
        "adapter.JaxAdapter",
        ("0.10.", "0.11.", "0.12."),
        gpu_build="'jax[cuda12]'",
        routes=(AOT,),
    ),
    stand_ins=StandIns(
        "jax",
        "eager.install",
        "capture.install",
        {"aot": "packages.install"},
        shipped=("eager", "fit", "packages"),
        eager_compiles=True,
    ),
    packages={"jax": "jax"},
    caches=(CACHE,),
    probes={
        "jax._src.compiler": "probe.watch",
        "jax._src.interpreters.mlir": "probe_callbacks.watch",
        "jax._src.xla_bridge": "probe.watch_backends",
        "jax.experimental.serialize_executable": "probe.watch_executables",
    },
    timers=TIMERS,
    compiler_switches={"JAX_DISABLE_JIT": ("1", "true", "True")},
    sharing={"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},  # Otherwise each takes most of the GPU.
    causes=CAUSES,
    cures=CURES,
    findings=(op_by_op,),
    on_recompile=ON_RECOMPILE,
    savings={
        "tracing": "JAX traces in every start, and goes through each step of a Python loop, "
        "whereas jax.lax.scan traces one. A package needs no tracing: see `coldwarm routes`.",
    },
    advice={"compiled-again": "JAX_EXPLAIN_CACHE_MISSES=1 names it."},
    depends_on=(
        Dependency("package", "jaxlib"),
        Dependency("package", "jax-cuda*"),
        Dependency("variable", "XLA_FLAGS", in_key=True),
        Dependency("variable", "JAX_ENABLE_X64", in_key=True),
        Dependency("variable", "JAX_PLATFORMS", in_key=True),
    ),
)
