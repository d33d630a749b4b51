"""What `--against` adds to the result of the other revision."""

from msgspec import Struct

BASE = "base"  # That result's id ends in this variant.


class Revision(Struct, kw_only=True):
    name: str  # This is how the user named it.
    commit: str
    threshold: float  # A start counts as slower above this many percent.
    notes: list[str] = []
