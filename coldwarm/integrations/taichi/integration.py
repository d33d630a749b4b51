"""All that the parent knows of Taichi.

It has no counters, so files are the proof: it reads an entry only to load it, and stores each
kernel that it compiled when the program ends.
"""

from coldwarm.plugin import Cache, Cause, Integration, Layer, Rule

CAUSES = {
    "off-by-variable": Cause(
        "TI_OFFLINE_CACHE switches Taichi's cache off",
        "Unset TI_OFFLINE_CACHE.",
        env={"TI_OFFLINE_CACHE": None},
    ),
    "off-in-program": Cause(
        "the program switches Taichi's cache off",
        "Call ti.init with offline_cache=True. That argument outranks TI_OFFLINE_CACHE.",
    ),
}

INTEGRATION = Integration(
    name="taichi",
    caches=(
        Cache(
            "taichi",
            move={"TI_OFFLINE_CACHE_FILE_PATH": "{}"},
            default_folder="$XDG_CACHE_HOME/taichi/ticache",
            rules=(Rule(r"\.tic$", Layer("taichi", "Taichi")),),
            switches=("TI_OFFLINE_CACHE",),
            off={"TI_OFFLINE_CACHE": "0"},
            home="~/.cache/taichi/ticache (TI_OFFLINE_CACHE_FILE_PATH)",
        ),
    ),
    probes={"taichi": "probe.watch"},
    causes=CAUSES,
)
