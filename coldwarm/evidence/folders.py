"""Which of a sandbox's folders a cold start filled."""

from collections.abc import Mapping

from coldwarm.evidence.model import Evidence
from coldwarm.plugin import Cache


def documented(cold: Evidence, caches: Mapping[str, Cache]) -> list[str]:
    """Return the folders that hold the program's entries, and that a framework's docs name."""
    homes = {file.folder for file in cold.written if file.role == "program"}
    return sorted(name for name in homes if caches[name].documented)
