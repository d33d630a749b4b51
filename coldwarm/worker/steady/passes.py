"""Measure steady state in passes. Each covers all shapes before one that could disturb it."""

import contextlib
import os
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Final

from coldwarm.protocol.answers import ProfileAnswer, SteadyAnswer
from coldwarm.protocol.requests import SteadyOptions
from coldwarm.worker.program import Program

from . import cupti, profiles, wall
from .benchmark import Benchmark
from .cuda import Cuda
from .device import DeviceTime
from .nvml import Nvml
from .support import Refused

PER_CALL: Final = ("bytes", "tokens")  # A workload may declare how many of these a call handles.


class Passes:
    def __init__(self, program: Program, options: SteadyOptions, compile_count: Callable[[], int]):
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
        self._benches = [
            Benchmark(program, shape, options, self._support, self._cuda, compile_count)
            for shape in program.shapes
        ]
        self._devices: dict[str, DeviceTime] = {}

    def run(self) -> dict[str, SteadyAnswer]:
        """Return each shape's figures.

        Call it inside `program.mode()`, after each shape's first call, and as the last use of the
        device: a failed capture or a profiler can leave the framework unfit for more timing.
        """
        with contextlib.ExitStack() as stack:
            stream = self._enter_stream(stack)
            for bench in self._benches:
                with bench.noting_error(), bench.inputs():
                    self._wall_time(bench)
            if self._cuda:
                stack.callback(self._cuda.close)
                self._device_times(self._cuda)
            self._graphs()
            # Profiles come last, since a framework's profiler slows every later launch.
            if profile_name := self._options["profile_name"]:
                self._profiles(profile_name)
        for bench in self._benches:
            bench.found["refusals"] = list(dict.fromkeys(self._refusals + bench.found["refusals"]))
            bench.found.update({"stream": stream, "sync_each": self._options["sync_each"]})
        if self._cuda and self._benches:
            self._benches[0].found["setup_s"] = self._setup_s
        return {bench.shape: bench.found for bench in self._benches}

    def _enter_stream(self, stack: contextlib.ExitStack) -> str | None:
        method, own = self._options["method"], self._options["stream"] == "own"
        if not self._program.adapter.on_gpu:
            if method not in ("auto", "host"):
                self._refusals.append(f"{method}: it needs a GPU, and this ran on the CPU")
            if own:
                self._refusals.append("own stream: it needs a GPU, and this ran on the CPU")
            return None
        if own:
            with self._setting_up("own stream"):
                stack.enter_context(self._support.own_stream())
                return "own"
        return "default"

    def _wall_time(self, bench: Benchmark) -> None:
        workload, keywords = self._program.workload, self._program.shapes[bench.shape]
        for key in PER_CALL:
            with bench.attempt(f"{key} per call", Exception):
                if (given := getattr(workload, key)) is not None:
                    bench.found[key] = float(given(**keywords) if callable(given) else given)
        with bench.window(), bench.attempt("wall time"):
            wall.measure(bench)
            if not bench.on_gpu or self._options["method"] == "host":
                bench.found["method"] = "host"
            if self._nvml:
                bench.found["gpu"] = self._nvml.read()

    def _device_times(self, cuda: Cuda) -> None:
        if self._options["method"] == "host":
            return
        with self._setting_up("profiler"), cupti.load().recording():
            # The first use of CUPTI is slow, and no shape's window should pay for that.
            cuda.mark(cuda.side_stream, flush=False)
            cuda.synchronize()
        bandwidth = None
        if self._program.workload.bytes is not None:
            with self._setting_up("copy bandwidth"):
                bandwidth = cuda.copy_bandwidth(self._options["pool_mb"] * 2**20)
        for bench in self._timed():
            bench.found["copy_bytes_per_second"] = bandwidth
            self._devices[bench.shape] = DeviceTime(bench, cuda)
            with bench.noting_error(), bench.inputs(), bench.window():
                self._devices[bench.shape].measure()

    def _profiles(self, profile_name: str) -> None:
        options, names = self._options, profiles.file_names(list(self._program.shapes))
        top = options["top"] if options["kernels"] else self._program.workload.kernels
        for bench in self._timed():
            # A profiler that fails, in whatever way, must not cost the times already measured.
            with bench.attempt("kernel table", Exception):
                if top:
                    bench.found["profile"] = self._table(bench, top)
            with bench.attempt("trace", Exception):
                if options["trace"]:
                    stem = os.path.join(options["trace"], f"{profile_name}.{names[bench.shape]}")
                    with bench.inputs():
                        bench.found["files"] = profiles.write_trace(bench, stem)

    def _table(self, bench: Benchmark, top: int) -> ProfileAnswer:
        if not bench.on_gpu:
            with bench.inputs():
                return profiles.operator_table(bench, top)
        device = self._devices.get(bench.shape)
        if device is None or device.kernels is None:
            raise Refused("it needs the profiler, which did not run")
        return profiles.kernel_table(device.kernels, top)

    def _graphs(self) -> None:
        failure = None
        for bench in self._timed():
            device = self._devices.get(bench.shape)
            if device and device.wants_graph():
                with bench.attempt("graph", Exception), bench.inputs(), bench.window():
                    failure = device.measure_graphs(failure) or failure

    def _timed(self) -> list[Benchmark]:
        return [one for one in self._benches if "wall_s" in one.found and "error" not in one.found]

    @contextlib.contextmanager
    def _setting_up(self, what: str) -> Iterator[None]:
        began = perf_counter()
        try:
            yield
        except Refused as error:
            self._refusals.append(f"{what}: {error}")
        finally:
            self._setup_s += perf_counter() - began
