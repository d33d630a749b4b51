"""What to do about a drill's outcome."""

from collections.abc import Sequence

from coldwarm import registry
from coldwarm.evidence.model import Evidence, File
from coldwarm.judge.judged_start import FAILURES
from coldwarm.registry import layers_named
from coldwarm.results.deployment import Drill
from coldwarm.value_text import listed

PUBLISH_WHOLE = (
    "Fill the cache in a private folder, and rename or copy it into place only after the start "
    "has succeeded. After a kill, delete the cache folder and the temp folder."
)


def advice(drill: Drill, cold: Evidence, lost: Sequence[File]) -> str:
    if drill.outcome in ("hit", "ran"):
        return ""
    lasting = drill.outcome in FAILURES or drill.heals is False
    by_drill = {
        "moved": _moved(drill),
        "new-container": _new_container(lost, cold),
        "read-only": "Copy the cache to a writable folder before each start, or mount an overlay.",
        "stampede": "Fill the cache with one process first, or give each process its own folder.",
        "killed": PUBLISH_WHOLE if lasting else "",
        "truncated": _truncated(cold) if lasting else "",
        "new-node": "",
        "changed": _changed(drill),
    }
    return by_drill[drill.name]


def _moved(drill: Drill) -> str:
    same_path = "Restore the cache at the path where it was filled."
    if drill.cure is None:
        return same_path
    setting = " ".join(f"{name}={value}" for name, value in drill.cure.env.items())
    if not drill.cure.works:
        return f"{same_path} {setting} was tried, and does not cure it."
    return (
        f"Set {setting} where the cache is filled and where it is used. That was tried, and hits."
    )


def _new_container(lost: Sequence[File], cold: Evidence) -> str:
    if not lost:
        return "Keep the temp folder too, since it is all that this drill took away."
    homes = {cache.name: cache.home for cache in registry.caches()}
    places = [
        registry.layer(file.layer).home or homes.get(file.cache) or f"the {file.cache} cache"
        for file in lost
    ]
    return (
        f"Keep {listed(places, 5)} too, for the {layers_named(file.layer for file in lost)} files, "
        f"or ship a package: see `coldwarm routes{' -- COMMAND' if cold.is_command else ''}`."
    )


def _truncated(cold: Evidence) -> str:
    text = "Verify a checksum after each copy of the cache, and delete the cache if it fails."
    more = {registry.layer(file.layer).if_damaged for file in cold.written}
    return " ".join([text, *sorted(filter(None, more))])


def _changed(drill: Drill) -> str:
    if drill.outcome in FAILURES:
        return (
            "The cache's key leaves this change out. Never share a cache across it: name the "
            "cache's folder after all that it depends on, such as the commit and the CPU type."
        )
    return "The old cache does not cover this change. Fill it again before you deploy."
