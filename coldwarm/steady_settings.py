"""How steady state is measured: the [steady] table of the settings."""

from msgspec import Struct


class SteadySettings(Struct, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    enabled: bool = True
