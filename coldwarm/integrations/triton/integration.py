"""Triton's kernels, the helper libraries that launch them, and its autotuner's choices."""

import os

from coldwarm.plugin import BuildRule, Cache, Cause, Cure, Integration, KeyRule, Layer, Rule

KERNELS = Layer(
    "triton",
    "Triton",
    unpacked_by=("fx_graph", "aot_autograd", "dynamo"),
    key_rules=(
        KeyRule(
            Cause(
                "each value of a tl.constexpr gets a kernel of its own",
                "Make that value the same in every process, or pass it as a plain argument.",
            ),
            "^(constants|global values)$",
        ),
    ),
    switched_on_by={"TRITON_ALWAYS_COMPILE": None},
)
HELPERS = Layer(
    "triton_helpers",
    "Triton helper",
    "toolchain",
    if_rebuilt="Triton builds a launcher when a kernel first needs one, which for a kernel of a "
    "cached graph can be in the first warm start. It keeps what it built, so start the program "
    "twice when you fill the cache; --warm-runs 2 shows whether the next start hits.",
)
HELPER_NAME = "(cuda_utils|hip_utils|__triton_launcher)"
AUTOTUNE = Layer("autotune")
KERNEL_FILE = r"(?P<key>[^/]+)/[^/]+\.(cubin|hsaco)$"


def _overrides() -> str:
    return f"{os.environ.get('TRITON_HOME') or os.path.expanduser('~')}/.triton/override"


INTEGRATION = Integration(
    name="triton",
    packages={"triton": "triton"},
    caches=(
        Cache(
            "triton",
            # TRITON_CACHE_DIR stays unset where it was, so that Inductor lays Triton out as usual.
            move={"TRITON_HOME": "{}"},
            move_if_set={"TRITON_CACHE_DIR": "{}/.triton/cache"},
            default_folder="~",
            rules=(
                Rule(r"\.so$", HELPERS),
                Rule(KERNEL_FILE, KERNELS),
                Rule(r"\.autotune\.json$", AUTOTUNE),
            ),
            detach={"TRITON_CACHE_MANAGER": None, "TRITON_REMOTE_*": None, "TRITON_REDIS_*": None},
            switches=("TRITON_ALWAYS_COMPILE", "TRITON_INTERPRET"),
            on={"TRITON_CACHE_AUTOTUNING": "1"},
            framework="torch",
            off={"TRITON_ALWAYS_COMPILE": "1"},
            home="~/.triton (TRITON_HOME)",
        ),
    ),
    pins={"TRITON_OVERRIDE_DIR": _overrides},
    layers=(KERNELS, HELPERS, AUTOTUNE),
    builds=(
        BuildRule(HELPERS, source=rf"/{HELPER_NAME}\.c$"),
        BuildRule(HELPERS, source=r"/triton/backends/\w+/driver\.c$"),  # Triton 3.8 builds this.
        # Triton builds this up to 3.3.
        BuildRule(HELPERS, source=r"/tmp\w{8}/main\.c$", output=rf"/{HELPER_NAME}\."),
        BuildRule(KERNELS, program=r"/triton/backends/|/torch/bin/ptxas"),
    ),
    probes={
        "triton.compiler.compiler": "probe.watch_compiler",
        "triton.runtime.autotuner": "probe.watch_autotuner",
        "triton.runtime.build": "probe.watch_helpers",
    },
    compiler_switches={"TRITON_INTERPRET": ("1",)},
    cures=(
        Cure(
            "stored-autotuning",
            "store the choices of Triton's autotuner",
            {"TRITON_CACHE_AUTOTUNING": "1"},
            parts=("autotune",),
            layers=(KERNELS.name,),
            since={"triton": (3, 4)},
            fill="again",
            harmless=True,
        ),
    ),
    hold_paths=("__grp__*.json",),  # Each lists the files of one kernel.
    on_recompile={
        "number": "Each value of {subject} gets a kernel. Drop its tl.constexpr, or if it sets a "
        "block's size, round it up to a few values.",
        "specialisation": "Triton specialises on 1 and on multiples of 16. Name {subject} in "
        "triton.jit(do_not_specialize=[...]).",
        "function": "Hoist {function} ({where}) out of the function or loop that makes it anew.",
    },
    savings={"autotune": "Store the autotuner's choices, as with TRITON_CACHE_AUTOTUNING=1."},
    advice={
        "autotuned-again": "A kernel under triton.autotune keeps its choice only with "
        "cache_results=True, or with TRITON_CACHE_AUTOTUNING=1."
    },
)
