"""Keep the worker's own frames from changing what a timed call costs.

CPython 3.11 and 3.12 hold frames in chunks of 16 KiB, and map and unmap a chunk for every call that
crosses into a new one (gh-142183). A few more frames move that boundary into other loops, which can
change a warm start by several percent.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

CHUNK_SLOTS = 2048
FRAME_HEADER_SLOTS = 9
# `first_call` and `Program.call` take this much more than a plain script's one frame.
CALLERS_SLOTS = 24


def as_deep_as_a_script(function: Function) -> Function:
    """Enlarge a function's frame, so that its callees have as much room as a script's would.

    A frame of a chunk's size gets a chunk twice as large, which leaves one chunk free.
    """
    code = function.__code__
    own = FRAME_HEADER_SLOTS + code.co_nlocals + len(code.co_cellvars)
    function.__code__ = code.replace(co_stacksize=CHUNK_SLOTS - CALLERS_SLOTS - own)
    return function
