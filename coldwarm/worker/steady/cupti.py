"""Read the start and end of every kernel, copy and fill from NVIDIA's CUPTI library.

The frameworks' profilers read the same records. Reading them here gives every framework
one timer, without the seconds that those profilers take to start and to parse their traces.
"""

import contextlib
import ctypes
import functools
import glob
import os
import struct
import sys
import time
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from typing import Any, NamedTuple

from .cuda import MARK
from .support import Refused

# These are values of CUpti_ActivityKind. KERNEL times a kernel by code that CUPTI adds to it.
# SERIAL_KERNEL runs one kernel at a time, and times it from outside, as events do.
COPY, FILL, SERIAL_KERNEL, KERNEL = 1, 2, 3, 10
FORCE_FLUSH = 1
BUFFER_BYTES = 8 * 2**20
COPY_NAMES = {1: "copy host to device", 2: "copy device to host", 8: "copy device to device"}

# cuptiGetVersion gives these for CUDA 12.1 to 12.9, and for 13.0 to 13.5. The layouts below hold
# for them. CUDA 12.1 says 18, as 11.8 does, whose records begin in the same way.
KNOWN_VERSIONS = (range(18, 29), range(130000, 130600))

# These are the leading fields of the records in cupti_activity.h. So far, versions only append.
KERNEL_RECORD = struct.Struct("16xQQ16xI52xQ32xQ")  # start, end, stream, name, graph node
COPY_RECORD = struct.Struct("4xB11xQQ8xI")  # direction, start, end, stream
FILL_RECORD = struct.Struct("4xI8xQQ8xI")  # value, start, end, stream

LEND = ctypes.CFUNCTYPE(None, POINTER(c_void_p), POINTER(c_size_t), POINTER(c_size_t))
RETURN = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)


class ActivityRecord(NamedTuple):
    start_ns: int
    end_ns: int
    stream: int
    name: str | None  # The name is None for one of our own marks.
    from_graph: bool = False


class Cupti:
    def __init__(self) -> None:
        self._library = _find_library()
        self._check_version()
        self._libc = ctypes.CDLL(None)
        self._libc.calloc.restype = c_void_p
        self._returned: list[tuple[int, int]] = []
        self._ns_per_tick = 1.0
        self._callbacks = LEND(self._lend), RETURN(self._take_back)

    @contextlib.contextmanager
    def recording(self, *, serial: bool = False) -> Iterator[None]:
        kinds = SERIAL_KERNEL if serial else KERNEL, COPY, FILL
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)
        try:
            for kind in kinds:
                self._call("cuptiActivityEnable", kind)
            self._ns_per_tick = self._measure_clock()
            yield
        finally:
            for kind in kinds:
                self._library.cuptiActivityDisable(kind)
            # A buffer that CUPTI kept would come back at exit, into an interpreter that is gone.
            with contextlib.suppress(Refused):
                self.drain()

    def drain(self) -> list[ActivityRecord]:
        """Return what has run since the last drain, in order. Synchronise before you call this."""
        self._call("cuptiActivityFlushAll", FORCE_FLUSH)
        found: list[ActivityRecord] = []
        while self._returned:
            address, size = self._returned.pop()
            found.extend(self._parse(address, size))
            self._libc.free(c_void_p(address))
        dropped = c_size_t()
        self._library.cuptiActivityGetNumDroppedRecords(None, 0, byref(dropped))
        if dropped.value or any(not 0 < one.start_ns <= one.end_ns for one in found):
            raise Refused("CUPTI lost records, as it does when device memory is short")
        if (scale := self._ns_per_tick) != 1:
            found = [
                one._replace(start_ns=int(one.start_ns * scale), end_ns=int(one.end_ns * scale))
                for one in found
            ]
        return sorted(found, key=lambda activity: activity.start_ns)

    def _check_version(self) -> None:
        """Refuse an unknown layout, in which the pointer to a kernel's name could lead anywhere."""
        version = c_uint32()
        if hasattr(self._library, "cuptiGetVersion"):
            self._call("cuptiGetVersion", byref(version))
        if not any(version.value in known for known in KNOWN_VERSIONS):
            raise Refused(
                f"this CUPTI has API version {version.value}, and coldwarm can read only the "
                "records of CUDA 12.1 to 13.5"
            )

    def _measure_clock(self) -> float:
        """Return nanoseconds per tick. After a framework's profiler, CUPTI counts CPU cycles."""

        def reading() -> tuple[int, int, int]:
            ticks, began = ctypes.c_uint64(), time.time_ns()
            self._call("cuptiGetTimestamp", byref(ticks))
            return time.time_ns() - began, began, ticks.value

        _, first_ns, first_ticks = min(reading() for _ in range(5))
        if abs(first_ticks - first_ns) < 1e9:
            return 1.0
        time.sleep(0.01)
        _, last_ns, last_ticks = min(reading() for _ in range(5))
        return (last_ns - first_ns) / (last_ticks - first_ticks)

    def _parse(self, address: int, size: int) -> Iterator[ActivityRecord]:
        data, record = ctypes.string_at(address, size), c_void_p()
        arguments = c_void_p(address), c_size_t(size), byref(record)
        while size and self._library.cuptiActivityGetNextRecord(*arguments) == 0:
            offset = (record.value or 0) - address
            (kind,) = struct.unpack_from("I", data, offset)
            if kind in (KERNEL, SERIAL_KERNEL):
                start, end, stream, symbol, node = KERNEL_RECORD.unpack_from(data, offset)
                name = _demangle(c_char_p(symbol).value or b"kernel")
                yield ActivityRecord(start, end, stream, name, node != 0)
            elif kind == COPY:
                direction, start, end, stream = COPY_RECORD.unpack_from(data, offset)
                yield ActivityRecord(start, end, stream, COPY_NAMES.get(direction, "copy"))
            elif kind == FILL:
                value, start, end, stream = FILL_RECORD.unpack_from(data, offset)
                yield ActivityRecord(start, end, stream, None if value == MARK else "fill")

    def _lend(self, address: Any, size: Any, most_records: Any) -> None:
        address[0], size[0], most_records[0] = self._libc.calloc(BUFFER_BYTES, 1), BUFFER_BYTES, 0

    def _take_back(self, context: int, stream: int, address: int, size: int, filled: int) -> None:
        self._returned.append((address, filled))

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, function)(*arguments):
            name = c_char_p()
            self._library.cuptiGetResultString(status, byref(name))
            raise Refused(f"{function} failed with {(name.value or b'%d' % status).decode()}")


@functools.cache
def load() -> Cupti:
    """Return the only instance, since CUPTI keeps pointers to its callbacks for ever."""
    return Cupti()


def _find_library() -> ctypes.CDLL:
    # The copy that the framework has loaded comes first: a process can hold only one.
    with open("/proc/self/maps", errors="replace") as maps:
        paths = [line[line.index("/") :].rstrip("\n") for line in maps if "/libcupti" in line]
    for folder in sys.path:
        paths += glob.glob(os.path.join(glob.escape(folder), "nvidia/*/lib/libcupti.so*"))
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    paths += [f"{toolkit}/{lib}/libcupti.so" for lib in ("lib64", "extras/CUPTI/lib64")]
    for path in (*paths, "libcupti.so"):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(path)
    raise Refused("CUPTI was not found; install nvidia-cuda-cupti for the framework's CUDA version")


@functools.cache
def _demangle(symbol: bytes) -> str:
    if symbol.startswith(b"_Z"):
        with contextlib.suppress(OSError):
            demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
            demangle.restype = c_char_p
            symbol = demangle(symbol, None, None, byref(c_int())) or symbol
    return symbol.decode(errors="replace")
