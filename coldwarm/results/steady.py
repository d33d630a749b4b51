"""Steady-state figures of one shape. Times are seconds per call."""

from typing import Literal

from msgspec import Struct


class Spread(Struct, kw_only=True):
    """The samples behind a median. A sample is one call, or the mean of a batch of calls."""

    q1_s: float
    q3_s: float
    mean_s: float
    samples: int
    calls: int
    lowest_s: float | None = None  # This and the next bound the medians of several starts.
    highest_s: float | None = None

    @property
    def noise_s(self) -> float:
        """Half of the quartile range, or of the range between starts if that is wider."""
        return max(self.q3_s - self.q1_s, (self.highest_s or 0) - (self.lowest_s or 0)) / 2


class CrossCheck(Struct, kw_only=True):
    """Device time by a second method. One that is only an upper bound can only be too low."""

    method: str
    device_s: float
    agrees: bool
    upper_bound: bool = False


class GpuState(Struct, kw_only=True):
    """The worst that NVML showed while a shape was timed."""

    sm_mhz: int | None = None
    max_sm_mhz: int | None = None
    memory_mhz: int | None = None
    temperature_c: int | None = None
    throttled_by: list[str] | None = None
    other_processes: int | None = None


class Kernel(Struct, kw_only=True):
    name: str
    time_s: float  # This is its own time, per call of the workload.
    launches: float  # This is counted per call of the workload.


class Profile(Struct, kw_only=True):
    """The kernels, or on a CPU the operators, that took the most time."""

    kind: Literal["kernels", "operators"]
    top: list[Kernel]
    total_s: float  # This covers all kernels, whether listed or not.
    distinct: int
    calls: int


class Steady(Struct, kw_only=True):
    wall_s: float | None = None
    device_s: float | None = None
    method: str | None = None  # This method gave device_s. On a CPU it is "host".
    l2: str | None = None
    window_s: float | None = None
    setup_s: float | None = None  # Loading the timers took this long, on a process's first shape.
    wall: Spread | None = None
    device: Spread | None = None
    check: CrossCheck | None = None
    stream: str | None = None
    sync_each: bool = False
    second_call_s: float | None = None
    third_call_s: float | None = None
    warmup_calls: int | None = None
    settled: bool | None = None
    launch_bound: bool | None = None
    graph_replay_s: float | None = None  # This is the wall time of the call as a CUDA graph.
    no_graph_replay: str | None = None  # This says why a launch-bound call has no such time.
    compiling_s: float | None = None  # Calls that compiled took this long, and are left out.
    changes_inputs: bool | None = None
    launches: float | None = None  # This counts the kernels, copies and fills of one call.
    streams: int | None = None
    main_kernel: str | None = None
    pool: int | None = None  # A loop or a graph went through this many copies of the inputs.
    bytes: float | None = None  # The workload declares these two for one call.
    tokens: float | None = None
    copy_bytes_per_second: float | None = None  # A copy on the GPU reads plus writes this much.
    gpu: GpuState | None = None
    profile: Profile | None = None
    files: list[str] = []  # These are the files of traces and stacks.
    refusals: list[str] = []  # Each says what was asked for and not done, and why.
    error: str | None = None  # The workload raised this when it was called again.
