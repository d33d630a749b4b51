"""What stands behind each component of JAX's keys. An earlier rule outranks a later one."""

import re
from pathlib import Path

from coldwarm.plugin import Cause, Entry, KeyRule

PARTITION_POINTER = "JAX_REMOVE_CUSTOM_PARTITIONING_PTR_FROM_CACHE_KEY"
XLA_CACHES = "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES"
SAME_PLACE = "wherever the cache is filled and used"

KEY_RULES = (
    KeyRule(
        Cause(
            "an entry serves only the release of jaxlib that made it",
            f"Install the same jax and jaxlib {SAME_PLACE}, or fill the cache again.",
        ),
        "jax_lib version",
        also="computation|compile_options|accelerator_config|backend version",
        behind=("jax", "jaxlib"),
    ),
    KeyRule(
        Cause(
            "the backend and its version are in the key",
            f"Use the same kind of device, and the same CUDA packages, {SAME_PLACE}.",
        ),
        "backend version",
        also="computation|compile_options|accelerator_config",
        behind=("JAX_PLATFORMS", "jax-cuda*", "gpu", "gpu driver"),
    ),
    KeyRule(
        Cause(
            "JAX puts the path of its cache into the key",
            f"Keep the cache at one path, or set {XLA_CACHES}=none {SAME_PLACE}.",
            env={XLA_CACHES: "none"},
        ),
        "compile_options",
        "_cache_dir = ",
        behind=(XLA_CACHES,),
    ),
    KeyRule(
        Cause(
            "nearly every XLA flag is in the key, even one that this function does not use",
            f"Give XLA the same flags {SAME_PLACE}.",
        ),
        "XLA flags",
        also="compile_options",
        behind=("XLA_FLAGS", "LIBTPU_INIT_ARGS"),
    ),
    KeyRule(
        Cause(
            "the kind and the number of devices are in the key",
            "Fill the cache on the kind of machine that will use it.",
        ),
        "accelerator_config",
        behind=("gpu", "cpu", "CUDA_VISIBLE_DEVICES"),
    ),
    KeyRule(
        Cause(
            "JAX compresses with zstandard if it can import that, and the choice is in the key",
            f"Install the package zstandard, or leave it out, {SAME_PLACE}.",
        ),
        "compression",
    ),
    KeyRule(
        Cause(
            "custom_partitioning puts the address of a Python object into the module",
            f"Set {PARTITION_POINTER}=1. The key then leaves the partitioning functions out, so "
            "empty the cache when you change them.",
            env={PARTITION_POINTER: "1"},
        ),
        "computation",
        "@CustomSPMDPartitioning",
    ),
    KeyRule(
        Cause(
            "its arguments or results have other shapes or types",
            "Fill the cache with the inputs that will be used, or pad them to a few fixed shapes.",
        ),
        "computation",
        r"func\.func public @main",
        behind=("JAX_ENABLE_X64",),
    ),
    KeyRule(
        Cause(
            "a value that the function does not get as an argument is compiled into it",
            "Make that value the same in every process, or pass it as an argument that is not "
            "static.",
        ),
        "computation",
        r"stablehlo\.constant",
        only=r"dense<[^>]*>",
    ),
    KeyRule(
        Cause(
            "the difference is in what is not recorded, most often an array that is compiled in",
            "Pass the arrays that the function uses, such as its weights, as arguments.",
        ),
        "computation",
        "^$",
    ),
    KeyRule(
        Cause(
            "the function has other operations, so the code differs, or a static argument",
            "Make what differs the same, or fill the cache with this version of the program.",
        ),
        "computation",
    ),
)


def read_entry(path: Path) -> Entry:
    """Return the function's name, which is all that an entry tells of its key."""
    named = re.fullmatch(r"(.+)-[0-9a-f]{64}-cache", path.name)
    if not named:
        raise ValueError("it is no entry of JAX's")
    if not path.stat().st_size:
        raise ValueError("it is empty")
    return Entry(name=named[1])
