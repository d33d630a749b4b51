"""The order of the work. Each pass covers all shapes before one that could disturb it begins."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any, Literal

from coldwarm.protocol.answers import ProfileAnswer, SteadyAnswer
from coldwarm.worker.program import Program

from . import cupti, profiles, wall
from .cuda import Cuda
from .device import DeviceTime
from .nvml import Nvml
from .options import Options, Refused, describe
from .subject import Subject


class Passes:
    def __init__(self, program: Program, options: Options, compile_count: Callable[[], int]):
        self._program = program
        self._options = options
        self._support = program.adapter.steady_support()
        self._refusals: list[str] = []
        self._setup_s = 0.0
        self._cuda: Cuda | None = None
        self._nvml: Nvml | None = None
        if program.adapter.on_gpu:
            with self._setting_up("device time"):
                self._cuda = Cuda(int(program.adapter.device_name.partition(":")[2]))
        if self._cuda:
            with self._setting_up("clocks"):
                self._nvml = Nvml(self._cuda.uuid())
        self._subjects = [
            Subject(program, shape, options, self._support, self._cuda, compile_count)
            for shape in program.shapes
        ]
        self._devices: dict[str, DeviceTime] = {}

    def run(self) -> dict[str, SteadyAnswer]:
        with contextlib.ExitStack() as stack:
            stream = self._enter_stream(stack)
            for subject in self._subjects:
                self._step(subject, self._wall_time)
            if self._cuda:
                stack.callback(self._cuda.close)
                self._device_times(self._cuda)
            self._graphs()
            if (
                profile_name := self._options.profile_name
            ):  # last: a framework's profiler slows every later launch
                self._profiles(profile_name)
        for subject in self._subjects:
            subject.found["refusals"] = list(
                dict.fromkeys(self._refusals + subject.found["refusals"])
            )
            subject.found.update({"stream": stream, "sync_each": self._options.sync_each})
        if self._cuda and self._subjects:
            self._subjects[0].found["setup_s"] = self._setup_s
        return {subject.shape: subject.found for subject in self._subjects}

    def _enter_stream(self, stack: contextlib.ExitStack) -> str | None:
        options = self._options
        if not self._program.adapter.on_gpu:
            if options.method not in ("auto", "host"):
                self._refusals.append(f"{options.method}: it needs a GPU, and this ran on the CPU")
            if options.stream == "own":
                self._refusals.append("own stream: it needs a GPU, and this ran on the CPU")
            return None
        if options.stream == "own":
            with self._setting_up("own stream"):
                stack.enter_context(self._support.own_stream())
                return "own"
        return "default"

    def _wall_time(self, subject: Subject) -> None:
        workload, keywords = self._program.workload, self._program.shapes[subject.shape]
        rates: dict[Literal["bytes", "tokens"], Any] = {
            "bytes": workload.bytes,
            "tokens": workload.tokens,
        }
        for key, declared in rates.items():
            with subject.attempt(f"{key} per call", Exception):
                if declared is not None:
                    subject.found[key] = float(
                        declared(**keywords) if callable(declared) else declared
                    )
        with subject.window(), subject.attempt("wall time"):
            wall.measure(subject)
            if not subject.on_gpu or self._options.method == "host":
                subject.found["method"] = "host"
            self._read_gpu_state(subject)

    def _device_times(self, cuda: Cuda) -> None:
        if self._options.method == "host":
            return
        with self._setting_up("profiler"), cupti.load().recording():
            # The first use of CUPTI is slow, and no shape's window should pay for that.
            cuda.mark(cuda.side_stream, flush=False)
            cuda.synchronize()
        bandwidth = None
        if self._program.workload.bytes is not None:
            with self._setting_up("copy bandwidth"):
                bandwidth = cuda.copy_bandwidth(self._options.pool_bytes)
        for subject in self._timed():
            subject.found["copy_bytes_per_second"] = bandwidth
            self._devices[subject.shape] = DeviceTime(subject, cuda)
            self._step(subject, self._device_time)

    def _device_time(self, subject: Subject) -> None:
        with subject.window():
            self._devices[subject.shape].measure()

    def _profiles(self, profile_name: str) -> None:
        options, names = self._options, profiles.file_names(list(self._program.shapes))
        top = options.top if options.kernels else self._program.workload.kernels
        for subject in self._timed():
            # A profiler that fails, in whatever way, must not cost the times already measured.
            with subject.attempt("kernel table", Exception):
                if top:
                    subject.found["profile"] = self._table(subject, top)
            with subject.attempt("trace", Exception):
                if options.trace:
                    stem = os.path.join(options.trace, f"{profile_name}.{names[subject.shape]}")
                    with subject.fed():
                        subject.found["files"] = profiles.write_trace(subject, stem)

    def _table(self, subject: Subject, top: int) -> ProfileAnswer:
        if not subject.on_gpu:
            with subject.fed():
                return profiles.operator_table(subject, top)
        device = self._devices.get(subject.shape)
        if device is None or device.kernels is None:
            raise Refused("it needs the profiler, which did not run")
        return profiles.kernel_table(device.kernels, top)

    def _graphs(self) -> None:
        failure = None
        for subject in self._timed():
            device = self._devices.get(subject.shape)
            if device and device.wants_graph():
                with subject.attempt("graph", Exception), subject.fed(), subject.window():
                    failure = device.measure_graphs(failure) or failure

    def _read_gpu_state(self, subject: Subject) -> None:
        if self._nvml:
            subject.found["gpu"] = self._nvml.read()

    def _timed(self) -> list[Subject]:
        return [one for one in self._subjects if "wall_s" in one.found and "error" not in one.found]

    def _step(self, subject: Subject, step: Callable[[Subject], None]) -> None:
        try:
            with subject.fed():
                step(subject)
        except Exception as error:
            subject.found["error"] = describe(error)

    @contextlib.contextmanager
    def _setting_up(self, what: str) -> Iterator[None]:
        began = perf_counter()
        try:
            yield
        except Refused as error:
            self._refusals.append(f"{what}: {error}")
        finally:
            self._setup_s += perf_counter() - began
