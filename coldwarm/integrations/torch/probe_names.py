"""A name for a compiled frame by which its user can find it."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from types import CodeType, FrameType
from typing import Any

LIBRARIES = ("/site-packages/", "/dist-packages/", os.path.dirname(os.__file__) + "/", "<")


def frame_name(code: CodeType, variables: Mapping[str, Any]) -> str:
    """A library's frame is often a bare wrapper, so it goes by its module and the user's call."""
    name, path, line = code.co_name, code.co_filename, code.co_firstlineno
    if not _is_library(path):
        return f"{name} ({os.path.basename(path)}:{line})"
    module = sys.modules["torch"].nn.Module
    for owner in (type(variables.get(each)) for each in ("self", "fn")):
        if issubclass(owner, module):
            name = f"{owner.__name__}.{name}" if "resume_in" in name else owner.__name__
            break
    frame: FrameType | None = sys._getframe()
    while frame and (_is_library(frame.f_code.co_filename) or _is_ours(frame)):
        frame = frame.f_back
    if frame is None:
        return f"{name} ({os.path.basename(path)}:{line})"
    return f"{name} (called at {os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno})"


def _is_library(path: str) -> bool:
    return path != "<string>" and any(mark in path for mark in LIBRARIES)


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("coldwarm.") or (
        frame.f_code.co_filename.endswith("/coldwarm_worker.py")
    )
