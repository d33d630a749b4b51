"""Make file permissions apply to a start, even as root."""

import ctypes
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

PR_CAPBSET_DROP = 24
CAP_DAC_OVERRIDE = 1
T = TypeVar("T")


def bound_by_permissions(spawn: Callable[[], T]) -> T:
    """Call `spawn` so that the programs it starts lack root's right to ignore permissions.

    Capabilities belong to a thread, so one that ends here loses the right, and coldwarm does not.
    """

    def drop_and_spawn() -> T:
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)
        return spawn()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(drop_and_spawn).result()


def holds(folder: Path) -> bool:
    """Return whether a program that is started that way really fails to write in this folder."""
    probe = folder / "write-probe"
    argv = [sys.executable, "-I", "-S", "-c", "import sys; open(sys.argv[1], 'x')", str(probe)]
    done = bound_by_permissions(lambda: subprocess.run(argv, capture_output=True))
    return b"PermissionError" in done.stderr and not probe.exists()


def is_root() -> bool:
    return os.geteuid() == 0
