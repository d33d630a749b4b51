"""Caches in front of a C or C++ compiler. They are not Python programs, so they have no probe."""

import os
from collections.abc import Iterator

from coldwarm.plugin import Cache, Integration, Layer, Log, Rule
from coldwarm.protocol.events import Lookup, Outcome

OBJECTS = Layer(
    "ccache",
    switched_on_by={"CCACHE_DISABLE": None, "CCACHE_RECACHE": None},
)
OUTCOMES: dict[str, Outcome] = {
    "direct_cache_hit": "hit",
    "preprocessed_cache_hit": "hit",
    "cache_miss": "miss",
    "recache": "off",
    "disabled": "off",
}
REMOTES = ("BUCKET", "REDIS", "MEMCACHED", "GCS", "AZURE", "GHA", "WEBDAV", "OSS", "COS")


def _lookups(log: str) -> Iterator[Lookup]:
    """Parse the statistics log, in which each "# source" line precedes that call's counters."""
    name = None
    for line in log.splitlines():
        if line.startswith("#"):
            name = os.path.basename(line[1:].strip())
        elif line in OUTCOMES:
            yield Lookup(layer=OBJECTS.name, outcome=OUTCOMES[line], name=name)


def _settings_file() -> str:
    home = os.path.expanduser("~")
    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    folders = filter(None, [os.environ.get("CCACHE_DIR"), f"{home}/.ccache", f"{config}/ccache"])
    return next(filter(os.path.isfile, (f"{folder}/ccache.conf" for folder in folders)), "")


INTEGRATION = Integration(
    name="ccache",
    caches=(
        Cache(
            "ccache",
            move={"CCACHE_DIR": "{}"},
            default_folder="$XDG_CACHE_HOME/ccache",
            # Manifests, whose names end in M, are left out, since a hit may add to one.
            rules=(Rule(r"^[0-9a-f]/[0-9a-f]/(?!stats|.*M$)", OBJECTS),),
            detach={"CCACHE_REMOTE_STORAGE": "", "CCACHE_SECONDARY_STORAGE": None},
            switches=("CCACHE_DISABLE", "CCACHE_RECACHE"),
            off={"CCACHE_DISABLE": "1"},
            log=Log("CCACHE_STATSLOG", _lookups),
            touched_on_hit=True,
        ),
        Cache(
            "sccache",
            # A server that is already running would keep its own folder, so start another.
            move={"SCCACHE_DIR": "{}", "SCCACHE_SERVER_UDS": "{}/server.lock"},
            default_folder="$XDG_CACHE_HOME/sccache",
            rules=(Rule(r"^[0-9a-f]/[0-9a-f]/[0-9a-f]+$", Layer("sccache")),),
            detach={**{f"SCCACHE_{name}*": None for name in REMOTES}, "SCCACHE_CONF": "/dev/null"},
            switches=("SCCACHE_RECACHE",),
            touched_on_hit=True,
        ),
    ),
    pins={"CCACHE_CONFIGPATH": _settings_file},
    wrappers=("ccache", "sccache"),
)
