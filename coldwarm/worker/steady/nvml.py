"""Read clocks, throttle reasons and other processes through NVML. Nothing is ever set.

The worker reads them itself, right after each timed stretch, so the parent has nothing to watch.
"""

import ctypes
from ctypes import byref, c_uint, c_ulonglong, c_void_p
from typing import Any

from coldwarm.protocol.answers import GpuAnswer

from .support import Refused

SM_CLOCK, MEMORY_CLOCK = 1, 2
CORE_SENSOR = 0
INSUFFICIENT_SIZE = 7
THROTTLES = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "temperature",
    0x40: "temperature",
    0x80: "power brake",
}


class Nvml:
    def __init__(self, uuid: str) -> None:
        try:
            self._library = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError as error:
            raise Refused(f"NVML did not load: {error}") from None
        self._device = c_void_p()
        status = self._library.nvmlInit_v2() or self._library.nvmlDeviceGetHandleByUUID(
            uuid.encode(), byref(self._device)
        )
        if status:
            raise Refused(f"NVML gave error {status} for {uuid}")
        self._max_sm_mhz = self._number("nvmlDeviceGetMaxClockInfo", SM_CLOCK)

    def read(self) -> GpuAnswer:
        reasons = self._number("nvmlDeviceGetCurrentClocksThrottleReasons", kind=c_ulonglong)
        throttles = {name for bit, name in THROTTLES.items() if bit & (reasons or 0)}
        return {
            "sm_mhz": self._number("nvmlDeviceGetClockInfo", SM_CLOCK),
            "max_sm_mhz": self._max_sm_mhz,
            "memory_mhz": self._number("nvmlDeviceGetClockInfo", MEMORY_CLOCK),
            "temperature_c": self._number("nvmlDeviceGetTemperature", CORE_SENSOR),
            "throttled_by": None if reasons is None else sorted(throttles),
            "other_processes": self._other_processes(),
        }

    def _other_processes(self) -> int | None:
        # Processes are only counted, since in a container NVML gives the host's process ids.
        # A list that lacks even this process proves nothing.
        count = c_uint(0)
        function = getattr(self._library, "nvmlDeviceGetComputeRunningProcesses_v3", None)
        if function and function(self._device, byref(count), None) == INSUFFICIENT_SIZE:
            return max(count.value - 1, 0)
        return None

    def _number(self, name: str, *arguments: int, kind: Any = c_uint) -> int | None:
        value, function = kind(), getattr(self._library, name, None)
        if function and function(self._device, *arguments, byref(value)) == 0:
            return int(value.value)
        return None
