"""The GPU memory that a start's processes hold, as NVML shows it to the parent."""

import contextlib
import threading

import psutil

from coldwarm.launch.machine import nvidia

PAUSE_S = 0.25


class GpuMemory:
    """Finds `peak_bytes` over all GPUs, with each process's context and its allocator's reserve.

    It stays None where no process was seen on a GPU, as in a container whose NVML gives the host's
    process ids.
    """

    def __init__(self) -> None:
        self.peak_bytes: int | None = None
        self._uuids = [gpu.uuid for gpu in nvidia()[0]]

    def watch(self, root: int, loaded: threading.Event, over: threading.Event) -> None:
        """Sample the descendants of `root` until `over`. Loading NVML is kept off the clock."""
        import pynvml

        with contextlib.suppress(pynvml.NVMLError), contextlib.ExitStack() as stack:
            stack.callback(loaded.set)
            if not self._uuids:
                return
            pynvml.nvmlInit()
            stack.callback(pynvml.nvmlShutdown)
            handles = [pynvml.nvmlDeviceGetHandleByUUID(uuid) for uuid in self._uuids]
            loaded.set()
            while not over.wait(PAUSE_S):
                held = sum(
                    process.usedGpuMemory or 0
                    for handle in handles
                    for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle)
                    if _descends_from(process.pid, root)
                )
                self.peak_bytes = max(self.peak_bytes or 0, held) or None


def _descends_from(pid: int, root: int) -> bool:
    try:
        return pid > 0 and any(parent.pid == root for parent in psutil.Process(pid).parents())
    except psutil.Error:
        return False
