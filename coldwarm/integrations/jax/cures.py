"""Settings that may shorten JAX's start. Its folder comes with the cache itself."""

from coldwarm.plugin import Cure

CURES = (
    Cure(
        "store-everything",
        "store JAX's quick and small compiles too",
        {
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
        },
        parts=("compile",),
        share=0.9,
        layers=("xla",),
        fill="again",
    ),
    Cure(
        "partition-pointer",
        "leave the functions of custom_partitioning out of JAX's keys",
        {"JAX_REMOVE_CUSTOM_PARTITIONING_PTR_FROM_CACHE_KEY": "1"},
        fill="anew",
        risk="stale code can hit after those functions are changed",
    ),
)
