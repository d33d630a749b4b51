"""Which names in a shared folder are entries of one cache."""

import re

# A hash, a UUID, or the random part of a temporary name.
GENERATED = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?<![0-9a-f])(?=[a-f]*[0-9])[0-9a-f]{8,}|^tmp[a-z0-9_]{8}(?![a-z0-9_])"
)
COMPANION = re.compile(r"(?<=.)(-wal|-shm|-journal|\.lock|\.(tmp|temp|part|partial)([-._0-9].*)?)$")


def family(name: str) -> str:
    """Equal for an entry, its journal, its half-written form, and its like under another hash."""
    return GENERATED.sub("*", COMPANION.sub("", name))
