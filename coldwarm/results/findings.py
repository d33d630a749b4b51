"""Findings: why a result is what it is. The set of codes is closed."""

from typing import Literal

from msgspec import Struct

Code = Literal[
    "key-changed",
    "never-stored",
    "bypassed",
    "not-loaded",
    "rebuilt",
    "compiler-off",
    "cache-off",
    "not-cold",
    "no-evidence",
    "compiled-in-builder",
    "settles-late",
    "killed",
    "unchecked",
    "wrong-output",
    "recompiled",
    "recompile-limit",
    "graph-breaks",
    "no-bytecode",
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
]


class Finding(Struct, kw_only=True):
    code: Code
    message: str
    advice: str
    lines: list[str] = []  # evidence to show as it is, such as a diff
