"""Make kernel tables, traces and stacks. Their calls are never part of a reported time."""

import os
import re
import tempfile
from collections import Counter, defaultdict
from typing import Literal

from coldwarm.protocol.answers import ProfileAnswer

from . import chrome_trace
from .benchmark import Benchmark
from .kernel_time import KernelTimer
from .support import Refused


def kernel_table(kernels: KernelTimer, top: int) -> ProfileAnswer:
    launches = (one for call in kernels.calls for one in call)
    durations = [(str(one.name), (one.end_ns - one.start_ns) / 1e9) for one in launches]
    return _table("kernels", durations, len(kernels.calls), top)


def operator_table(bench: Benchmark, top: int) -> ProfileAnswer:
    calls = bench.calls_in(0.1, most=20)
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "trace.json")
        _trace(bench, path, calls, detailed=False)
        events = chrome_trace.read(path)
    frames = chrome_trace.nest(filter(bench.support.is_operator, events))
    if not frames:
        raise Refused("the profiler saw no operator")
    durations = [(frame.stack[-1], max(frame.self_us, 0) / 1e6) for frame in frames]
    return _table("operators", durations, calls, top)


def write_trace(bench: Benchmark, stem: str) -> list[str]:
    """Write STEM.trace.json, and beside it the stacks of the host and of the device."""
    os.makedirs(os.path.dirname(stem), exist_ok=True)
    files = [f"{stem}.trace.json"]
    _trace(bench, files[0], bench.calls_in(0.05, most=5), detailed=True)
    stacks = chrome_trace.folded_stacks(chrome_trace.read(files[0]))
    for side, text in zip(("host", "device"), stacks, strict=True):
        if text:
            files.append(f"{stem}.{side}.folded")
            with open(files[-1], "w", encoding="utf-8") as file:
                file.write(text)
    return files


def file_names(shapes: list[str]) -> dict[str, str]:
    """Return a distinct name for each shape that is safe in a path."""
    names = [re.sub(r"[^\w.-]+", "-", shape, flags=re.ASCII)[:60] for shape in shapes]
    if len(set(names)) < len(names):
        names = [f"{number}-{name}" for number, name in enumerate(names, 1)]
    return dict(zip(shapes, names, strict=True))


def _trace(bench: Benchmark, path: str, calls: int, *, detailed: bool) -> None:
    batch = bench.feed.take(calls)

    def run() -> None:
        for inputs in batch:
            bench.wait(bench.call(inputs))

    bench.wait()
    bench.support.write_trace(path, run, detailed=detailed)


def _table(
    kind: Literal["kernels", "operators"], durations: list[tuple[str, float]], calls: int, top: int
) -> ProfileAnswer:
    """Rank kernels or operators. `durations` holds the name and the seconds of each launch."""
    seconds: dict[str, float] = defaultdict(float)
    for name, took_s in durations:
        seconds[name] += took_s
    launches = Counter(name for name, _ in durations)
    names = sorted(seconds, key=seconds.__getitem__, reverse=True)
    return {
        "kind": kind,
        "top": [
            {"name": name, "time_s": seconds[name] / calls, "launches": launches[name] / calls}
            for name in names[:top]
        ],
        "total_s": sum(seconds.values()) / calls,
        "distinct": len(names),
        "calls": calls,
    }
