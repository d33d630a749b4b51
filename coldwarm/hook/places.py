"""Tell the user's code from libraries, and find the user's line on a stack."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

OURS = os.path.dirname(os.path.dirname(__file__)) + "/"
STANDARD = os.path.dirname(os.__file__) + "/"
# The event file lies beside the caches, which hold generated code.
SANDBOX = os.path.dirname(os.path.dirname(os.environ.get("COLDWARM_EVENTS", ""))) + "/c/"
_NOT_USERS = (
    "<",
    OURS,
    OURS[:-1] + "_worker.py",
    STANDARD,
    SANDBOX,
    # This folder holds the scripts of installed packages.
    os.path.dirname(sys.executable or "<") + "/",
)
_known: dict[str, bool] = {}


def is_users(path: str) -> bool:
    if path not in _known:
        installed = "/site-packages/" in path or "/dist-packages/" in path
        _known[path] = not installed and not path.startswith(_NOT_USERS)
    return _known[path]


def is_users_frame(frame: FrameType) -> bool:
    path = frame.f_code.co_filename
    return is_users(path) or (path == "<string>" and is_dash_c(frame))


def is_dash_c(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "__main__" and sys.argv[:1] == ["-c"]


def function(frame: FrameType) -> str:
    """Return the name of a frame's function, or "" for the top level of a file."""
    code = frame.f_code
    name: str = getattr(code, "co_qualname", code.co_name)  # Python 3.10 has no co_qualname.
    name = name.replace(".<locals>", "")
    while name.endswith(">"):  # A comprehension or a lambda goes by its enclosing function.
        name = name.rpartition(".")[0]
    return name


def line(frame: FrameType) -> str:
    return location(frame.f_code.co_filename, frame.f_lineno)


def location(path: str, number: int) -> str:
    folder, _, name = path.rpartition("/")
    if "-packages/" in path:
        name = path.rpartition("-packages/")[2]
    elif name in ("__init__.py", "__main__.py"):
        name = f"{folder.rpartition('/')[2]}/{name}"
    return f"{name}:{number}"


def users_line() -> tuple[str, str]:
    """Return the user's innermost function on this thread's stack, and its current line."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not is_users_frame(frame):
        frame = frame.f_back
    return (function(frame), line(frame)) if frame else ("", "")


def command(words: list[str]) -> str:
    """Return the name of a command's program, without arguments, which may hold secrets."""
    return os.path.basename(words[0]) if words and "=" not in words[0] else "sh"
