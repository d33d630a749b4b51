"""The few calls of the CUDA driver that the timers need.

Every framework runs in the device's primary context, so one set of events, flushes and holds
serves them all. Nothing here compiles, and its memory is not the framework's allocator's.
"""

import ctypes
import statistics
import uuid
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_void_p
from typing import Any

from .support import Refused

L2_SIZE_ATTRIBUTE = 38
NOT_READY = 600
NON_BLOCKING = 1
MARK = 0x5EED_C01D  # Our own fills write this value, by which the profiler recognises them.
COPY_BYTES = 512 * 2**20

Handle = c_void_p  # It stands for a stream, an event or device memory.


class Cuda:
    def __init__(self, index: int) -> None:
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise Refused(f"the device timers need NVIDIA's driver: {error}") from None
        self._usleep = ctypes.cast(ctypes.CDLL(None).usleep, c_void_p)
        self._device, self._context, l2_bytes = c_int(), Handle(), c_int()
        self._call("cuDeviceGet", byref(self._device), index)
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), self._device)
        self._call("cuCtxSetCurrent", self._context)
        self._call("cuDeviceGetAttribute", byref(l2_bytes), L2_SIZE_ATTRIBUTE, self._device)
        # A flush writes twice the size, since L2 does not always evict its oldest line.
        self.flush_bytes = 2 * l2_bytes.value
        self._scratch = self._create("cuMemAlloc_v2", c_size_t(self.flush_bytes))
        self.side_stream = self._create("cuStreamCreate", NON_BLOCKING)

    def close(self) -> None:
        # Errors are ignored, since nothing can be freed in a context that a workload broke.
        self._driver.cuMemFree_v2(self._scratch)
        self._driver.cuStreamDestroy_v2(self.side_stream)

    def uuid(self) -> str:
        raw = ctypes.create_string_buffer(16)
        self._call("cuDeviceGetUuid", raw, self._device)
        return f"GPU-{uuid.UUID(bytes=raw.raw)}"

    def synchronize(self) -> None:
        """Wait for every stream."""
        self._call("cuCtxSynchronize")

    def mark(self, stream: Handle, *, flush: bool) -> None:
        """Queue a fill that the profiler will recognise: one word, or enough to empty L2."""
        words = c_size_t(self.flush_bytes // 4 if flush else 1)
        self._call("cuMemsetD32Async", self._scratch, c_uint(MARK), words, stream)

    def hold(self, stream: Handle, seconds: float) -> None:
        """Stall the stream, so that the host can queue a whole call behind the stall.

        The driver runs the C library's usleep in stream order. That needs neither a kernel nor
        the GIL, and it ends by itself, so a callable that synchronises cannot hang on it.
        """
        self._call("cuLaunchHostFunc", stream, self._usleep, c_void_p(int(seconds * 1e6)))

    def event(self) -> Handle:
        return self._create("cuEventCreate", 0)

    def record(self, event: Handle, stream: Handle) -> None:
        self._call("cuEventRecord", event, stream)

    def fork(self, event: Handle) -> None:
        """Make all later work, on whatever stream, wait for the event."""
        self._call("cuCtxWaitEvent", self._context, event)

    def join(self, stream: Handle, event: Handle) -> None:
        """Make the stream wait for all earlier work, on whatever stream."""
        self._call("cuCtxRecordEvent", self._context, event)
        self._call("cuStreamWaitEvent", stream, event, 0)

    def reached(self, event: Handle) -> bool:
        return bool(self._driver.cuEventQuery(event) != NOT_READY)

    def elapsed_s(self, start: Handle, end: Handle) -> float:
        milliseconds = c_float()
        self._call("cuEventElapsedTime", byref(milliseconds), start, end)
        return milliseconds.value / 1e3

    def copy_bandwidth(self, cap_bytes: int) -> float:
        """Return the bytes read plus written per second, by a copy far larger than L2."""
        size = min(COPY_BYTES, cap_bytes // 2)
        if size < 2 * self.flush_bytes:
            raise Refused("--pool-mb leaves no room for a copy that is larger than L2")
        source = self._create("cuMemAlloc_v2", c_size_t(2 * size))
        target = Handle((source.value or 0) + size)
        events = [self.event() for _ in range(7)]
        try:
            for event in events:
                self._call("cuMemcpyDtoDAsync_v2", target, source, c_size_t(size), self.side_stream)
                self.record(event, self.side_stream)
            self.synchronize()
        finally:
            self._driver.cuMemFree_v2(source)
        return 2 * size / statistics.median(map(self.elapsed_s, events, events[1:]))

    def _create(self, function: str, *arguments: Any) -> Handle:
        handle = Handle()
        self._call(function, byref(handle), *arguments)
        return handle

    def _call(self, function: str, *arguments: Any) -> None:
        try:
            status = getattr(self._driver, function)(*arguments)
        except AttributeError:
            raise Refused(f"this CUDA driver is too old to have {function}") from None
        if status:
            name = ctypes.c_char_p(b"an unknown error")
            self._driver.cuGetErrorName(status, byref(name))
            raise Refused(f"{function} failed with {(name.value or b'%d' % status).decode()}")
