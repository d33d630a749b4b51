"""Move processes off the GPU and back, through the checkpoint calls of NVIDIA's driver."""

import ctypes
from collections.abc import Mapping

from .layout import Refused

LOCK_TIMEOUT_MS = 60_000
TOO_OLD = "this driver has no checkpoint calls, which came with version 570"


class Driver:
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise Refused("the program uses a GPU, and libcuda.so.1 cannot be loaded") from None
        if not hasattr(self._library, "cuCheckpointProcessLock"):
            raise Refused(f"the program uses a GPU, and {TOO_OLD}")
        self._check(self._library.cuInit(0), "start")

    def knows(self, pid: int) -> bool:
        """Return whether the process has begun to use CUDA, which a fork of one has not."""
        thread = ctypes.c_int()
        return not self._library.cuCheckpointProcessGetRestoreThreadId(pid, ctypes.byref(thread))

    def take_off(self, processes: Mapping[int, str]) -> None:
        """All are locked before any is moved, since they may wait for each other's kernels."""
        arguments = (ctypes.c_uint * 16)(LOCK_TIMEOUT_MS)
        for pid, name in processes.items():
            done = self._library.cuCheckpointProcessLock(pid, arguments)
            self._check(done, f"pause the work of {name} on the GPU")
        for pid, name in processes.items():
            done = self._library.cuCheckpointProcessCheckpoint(pid, None)
            self._check(done, f"save the GPU memory of {name}, which must not be managed or shared")

    def put_back(self, processes: Mapping[int, str]) -> None:
        for pid, name in processes.items():
            done = self._library.cuCheckpointProcessRestore(pid, None)
            self._check(done, f"put {name} back on the GPU")
        for pid, name in processes.items():
            self._check(self._library.cuCheckpointProcessUnlock(pid, None), f"resume {name}")

    def _check(self, status: int, what: str) -> None:
        if status:
            text = ctypes.c_char_p()
            self._library.cuGetErrorString(status, ctypes.byref(text))
            said = text.value.decode() if text.value else f"error {status}"
            raise Refused(f"the GPU's driver could not {what} ({said})")
