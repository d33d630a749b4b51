"""Sample the stacks of this process's threads. Only an untimed start asks for it."""

from __future__ import annotations

import _thread
import atexit
import gc
import os
import sys
import time

from . import log, places
from .log import events, now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

PAUSE_S = 0.004
OVERDUE_S = 0.05
WRITE_EVERY_S = 0.1

_sleep = time.sleep  # This is the function before the hook wraps it.
_open: dict[int, list[Any]] = {}  # This holds each thread's latest `StackSample`, as a list.
_closed: list[list[Any]] = []
_lock = _thread.allocate_lock()


def start() -> None:
    _begin()
    os.register_at_fork(after_in_child=_begin)
    atexit.register(write)


def _begin() -> None:
    global _lock
    _lock = _thread.allocate_lock()
    _open.clear()
    _closed.clear()
    # The program would see a `threading.Thread`, and might join it.
    _thread.start_new_thread(_sample, ({_thread.get_ident(): _thread.get_native_id()},))


def _sample(tids: dict[int, int]) -> None:
    """Take samples for ever. Each stands for all the time since the one before.

    While native code holds the GIL no sample can be taken, but the next comes as soon as that code
    returns, and so finds the line that called it. On a busy machine it can come a line late.
    """
    last = written = now()
    while True:
        # An overdue sample is taken at once, before the program leaves the slow line.
        if now() - last < OVERDUE_S:
            _sleep(PAUSE_S)
        moment = now()
        found = _places()
        threads = getattr(sys.modules.get("threading"), "_active", {})
        with _lock:
            for ident, place in found.items():
                if tid := tids.get(ident) or getattr(threads.get(ident), "_native_id", None):
                    _extend(tid, last, moment, place)
        last = moment
        if moment - written >= WRITE_EVERY_S:
            written = moment
            write()


def _places() -> dict[int, list[str]]:
    """Return the place of each thread.

    Before Python 3.12, making a frame's object can set off a collection. That lets the frame's
    thread run on and free the frame, which crashes the interpreter, so the collector is paused.
    """
    if pauses := sys.version_info < (3, 12) and gc.isenabled():
        gc.disable()
    try:
        return {ident: _place(frame) for ident, frame in sys._current_frames().items()}
    finally:
        if pauses:
            gc.enable()


def _extend(tid: int, began: float, ended: float, place: list[str]) -> None:
    latest = _open.get(tid)
    if latest and latest[3:] == place:
        latest[2] = ended
        return
    if latest:
        _closed.append(latest)
    _open[tid] = [tid, began, ended, *place]


def write() -> None:
    with _lock:
        samples: Any = [*_closed, *_open.values()]
        _closed.clear()
        _open.clear()
    log.emit(events.Stacks(samples=samples))


def _place(leaf: FrameType) -> list[str]:
    """Return the user's innermost function, its line, and the library function that it called."""
    frame: FrameType | None = leaf
    if _only_entered(leaf):  # The time was spent in the caller, before this call.
        frame = leaf.f_back
    libraries = []
    while frame and not places.is_users_frame(frame):
        path = frame.f_code.co_filename
        if not path.startswith(("<", places.OURS[:-1])):
            libraries.append(frame)
        frame = frame.f_back
    if frame:
        return [places.function(frame), places.line(frame), _callee(libraries[::-1])]
    # With none of the user's code, the innermost function of the program's own package tells most.
    installed = [each for each in libraries if "-packages/" in each.f_code.co_filename]
    own = [each for each in installed if _package(each) == _package(installed[-1])]
    return ["", "", _callee(own or libraries)]


def _only_entered(frame: FrameType) -> bool:
    return frame.f_lasti <= 2 and frame.f_lineno == frame.f_code.co_firstlineno


def _package(frame: FrameType) -> str:
    names = frame.f_globals
    return str(names.get("__package__") or names.get("__name__")).partition(".")[0]


def _callee(frames: list[FrameType]) -> str:
    """Return the first function with a public name, since decorators and dispatchers say little."""
    names = [(each, places.function(each)) for each in frames]
    for frame, name in names:
        local = "<locals>" in getattr(frame.f_code, "co_qualname", "")
        short = name.rpartition(".")[2]
        if name and not local and (short == "__init__" or not short.startswith("_")):
            return f"{_package(frame)}.{name.removesuffix('.__init__')}"
    return next((f"{_package(frame)}.{name}" for frame, name in names if name), "")
