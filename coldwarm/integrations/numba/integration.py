"""All that the parent knows of Numba."""

from pathlib import Path

from coldwarm.plugin import Cache, Cause, Integration, Layer, Rule

CAUSES = {
    "uncached": Cause(
        "it is compiled without cache=True",
        "Add cache=True to its Numba decorator.",
    ),
    "uncachable": Cause(
        "Numba cannot cache it, as with a large global array, a ctypes pointer or object mode",
        "Pass such values as arguments; Numba's warning on stderr names the one at fault.",
    ),
}

INTEGRATION = Integration(
    name="numba",
    folder=Path(__file__).parent,
    caches=(
        Cache(
            "numba",
            move={"NUMBA_CACHE_DIR": "{}"},
            rules=(Rule(r"\.nbc$", Layer("numba", "Numba")),),
            switches=("NUMBA_DISABLE_JIT",),
        ),
    ),
    probes={
        "numba.core.dispatcher": "probe.watch_dispatcher",
        "numba.np.ufunc.ufuncbuilder": "probe.watch_ufuncs",
        "numba.core.ccallback": "probe.watch_callbacks",
        "numba.core.caching": "probe.watch_cache",
    },
    compiler_switches={"NUMBA_DISABLE_JIT": ("1",)},
    causes=CAUSES,
)
