"""Steady-state figures of one shape."""

from msgspec import Struct


class Steady(Struct, kw_only=True):
    wall_s: float | None = None
    device_s: float | None = None
    method: str | None = None
    l2: str | None = None
    window_s: float | None = None
