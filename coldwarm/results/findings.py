"""Findings: why a result is what it is.

`Code` lists the codes that this version writes. A file may hold others, from a later version.
"""

from typing import TYPE_CHECKING, Literal

from msgspec import Struct

Code = Literal[
    "key-changed",
    "cache-empty",
    "never-stored",
    "bypassed",
    "not-loaded",
    "rebuilt",
    "compiler-off",
    "cache-off",
    "not-cold",
    "not-in-image",
    "wrong-path",
    "unreadable",
    "stale-bytecode",
    "cpu-limit",
    "no-evidence",
    "compiled-in-builder",
    "settles-late",
    "killed",
    "unchecked",
    "wrong-output",
    "recompiled",
    "recompile-limit",
    "graph-breaks",
    "repeated-blocks",
    "no-bytecode",
    "snapshot-repeats",
    "snapshot-holds",
    "launch-bound",
    "not-timed",
    "compiled-again",
    "timers-disagree",
    "gpu-throttled",
    "gpu-shared",
    "unsettled",
    "warm-slower",
    "warm-larger",
    "autotuned-again",
    "unwatched",
    "compiled-after-ready",
    "host-busy",
    "first-run",
    "hook-lost",
    "repeated-work",
    "temp-cache",
    "op-by-op",
]

if TYPE_CHECKING:
    _StoredCode = Code  # The type checker holds writers to the list.
else:
    _StoredCode = str  # The decoder takes any code.


class Finding(Struct, kw_only=True):
    code: _StoredCode
    message: str
    advice: str
    env: dict[str, str | None] = {}  # These variables are the cure. None removes one.
    options: list[str] = []  # These options of coldwarm's are the cure.
    cost_s: float | None = None  # Following the advice can take this much off a warm start.
    lines: list[str] = []  # This evidence, such as a diff, is shown as it is.
