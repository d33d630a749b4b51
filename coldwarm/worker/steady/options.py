"""The [steady] settings as the worker gets them, and the way to say no to one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


class Refused(Exception):
    """This cannot be measured here. The message says why."""


@dataclass(frozen=True)
class Options:
    enabled: bool = True
    method: str = "auto"
    l2: str = "flushed"
    stream: str = "default"
    sync_each: bool = False
    calls: int | None = None
    warmup: int | None = None
    max_time: float | None = None
    pool_mb: int = 2048
    kernels: bool = False
    top: int = 14
    trace: str | None = None

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Options:
        return cls(**{key.replace("-", "_"): value for key, value in table.items()})

    @property
    def pool_bytes(self) -> int:
        return self.pool_mb * 2**20


def describe(error: BaseException) -> str:
    """An exception in one line."""
    first_line = str(error).strip().partition("\n")[0][:300]
    return first_line if isinstance(error, Refused) else f"{type(error).__name__}: {first_line}"
