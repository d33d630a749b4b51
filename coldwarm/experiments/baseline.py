"""Whether a start with the disk caches off can be had."""

from collections.abc import Mapping

from coldwarm.evidence.model import Evidence
from coldwarm.plugin import Cache
from coldwarm.registry import caches_named


def why_none(start: Evidence, caches: Mapping[str, Cache], switched_off: bool) -> str | None:
    """From a cold start, or from one for which every known switch was set to off."""
    entries = [file for file in start.covered_writes() if file.role == "program"]
    kept = [file.layer for file in entries if not caches[file.cache].off and file.cache != "tmp"]
    if kept:
        return f"nothing switches {caches_named(kept)} off"
    stored = [e.layer for e in start.covered_lookups() if e.outcome == "miss" and start.stored(e)]
    return f"{caches_named(stored)} stayed on" if stored and switched_off else None
