"""How steady state is measured: the [steady] table of the settings."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Method = Literal["auto", "profiler", "held-events", "events", "loop", "graph", "host"]


class SteadySettings(Struct, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    enabled: bool = True
    method: Method = "auto"
    l2: Literal["flushed", "kept"] = "flushed"
    stream: Literal["default", "own"] = "default"
    sync_each: bool = False
    calls: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    warmup: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None
    max_time: Annotated[float, Meta(gt=0, le=3600)] | None = None  # seconds for each shape
    pool_mb: Annotated[int, Meta(ge=1)] = 2048  # for copies of inputs, and outputs held back
    kernels: bool = False
    top: Annotated[int, Meta(ge=1)] = 14
    trace: str | None = None

    def __post_init__(self) -> None:
        if self.sync_each and self.method == "graph":
            raise ValueError("a graph cannot hold a synchronise. Drop sync-each, or the method")
