"""What a start waited for."""

from msgspec import Struct


class Top(Struct, kw_only=True):
    name: str  # a module, function, graph or child command
    part: str
    spent_s: float
    where: str = ""  # the user's line, or the chain of importers


class Timeline(Struct, kw_only=True):
    """One cold and one warm start, as the page draws them."""
