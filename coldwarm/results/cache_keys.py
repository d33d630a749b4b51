"""Cache keys with their components, as a result of `watch` and a saved folder hold them."""

from typing import Literal

from msgspec import Struct

from coldwarm.results.findings import Finding

CUT = "\n... (the rest is not stored)"  # This ends a value that was too long.
Component = tuple[str, str]  # It has a short hash, which is what is compared, and a readable value.


class Key(Struct, kw_only=True, omit_defaults=True):
    """A key that a start looked up, or that a folder holds."""

    key: str | None = None  # A lookup that bypassed its cache may have none.
    name: str | None = None  # This names the function.
    outcome: Literal["hit", "miss", "bypass", "off"] | None = None  # A folder's entry has none.
    stored: bool | None = None  # This says whether a miss left an entry.
    cause: str | None = None
    reason: str | None = None
    components: dict[str, Component] | None = None  # These add to its group's `shared`.


class KeyGroup(Struct, kw_only=True):
    """The keys of one layer that were made under the same versions, hardware and variables."""

    layer: str
    folder: str | None = None  # The start kept this cache here.
    versions: dict[str, str] = {}
    hardware: dict[str, str] = {}
    env: dict[str, str | None] = {}  # These variables can change a key. None means unset.
    shared: dict[str, Component] = {}  # Each key that has components has these too.
    keys: list[Key] = []


class CacheKeys(Struct, kw_only=True):
    groups: list[KeyGroup] = []
    unread: list[str] = []  # Each names an entry that could not be read, and says why.

    @property
    def is_of_start(self) -> bool:
        return any(key.outcome for group in self.groups for key in group.keys)

    @property
    def has_components(self) -> bool:
        return any(key.components is not None for group in self.groups for key in group.keys)


class KeyComparison(Struct, kw_only=True):
    """What `explain A B` found."""

    a: str
    b: str
    b_is_start: bool  # B is a result of `watch`, and not a folder.
    keys_in_b: int
    held_by_a: int  # A holds this many of those keys.
    findings: list[Finding] = []  # There is one for each cause.
    notes: list[str] = []
