"""The [steady] settings as the worker gets them, and the way to say no to one."""

from __future__ import annotations

from dataclasses import dataclass

from coldwarm.worker.shorten import shorten


class Refused(Exception):
    """This cannot be measured here. The message says why."""


@dataclass(frozen=True)
class Options:
    method: str
    l2: str
    stream: str
    sync_each: bool
    calls: int | None
    warmup: int | None
    max_time: float | None
    pool_mb: int
    kernels: bool
    top: int
    trace: str | None
    profile_name: str | None

    @property
    def pool_bytes(self) -> int:
        return self.pool_mb * 2**20


def describe(error: BaseException) -> str:
    """An exception in one line."""
    first_line = shorten(str(error).strip().partition("\n")[0], 300)
    return first_line if isinstance(error, Refused) else f"{type(error).__name__}: {first_line}"
