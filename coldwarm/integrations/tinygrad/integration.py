"""All that the parent knows of tinygrad, which keeps its kernels in one SQLite file."""

from pathlib import Path

from coldwarm.plugin import Cache, Integration, Layer, Rule

KERNELS = Layer(
    "tinygrad",
    switched_on_by={"CACHELEVEL": None, "CCACHE": None},
)


def _is_database(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(6) == b"SQLite"
    except OSError:
        return False


INTEGRATION = Integration(
    name="tinygrad",
    caches=(
        Cache(
            "tinygrad",
            move={"CACHEDB": "{}/cache.db"},
            default_folder="$XDG_CACHE_HOME/tinygrad",
            rules=(Rule(r"-wal$", KERNELS), Rule(r"^[^/]+$", KERNELS, only_if=_is_database)),
            switches=("CACHELEVEL", "CCACHE"),
            off={"CACHELEVEL": "0"},
            home="~/.cache/tinygrad/cache.db (CACHEDB)",
        ),
    ),
    probes={"tinygrad.device": "probe.watch"},
    downloads=("~/.cache/tinygrad/downloads", "$XDG_CACHE_HOME/tinygrad/downloads"),
)
