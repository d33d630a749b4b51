"""The types of the larger fields of `events.Answers`."""

from typing import Literal, TypedDict


class ImplementationAnswer(TypedDict):
    name: str
    framework: str
    eager: bool
    opt_in: bool
    env: dict[str, str]
    params: str  # The parent only compares this text with that of other implementations.
    builder: int  # Implementations that share a builder have the same number.


class ScenarioAnswer(TypedDict):
    name: str | None
    shapes: list[str]
    same_output: bool
    implementations: list[ImplementationAnswer]


class CheckAnswer(TypedDict):
    against: str
    outcome: Literal["same", "different", "unchecked"]
    detail: str


class SpreadAnswer(TypedDict):
    q1_s: float
    q3_s: float
    mean_s: float
    samples: int
    calls: int


class CrossCheckAnswer(TypedDict, total=False):
    method: str
    device_s: float
    agrees: bool
    upper_bound: bool


class GpuAnswer(TypedDict, total=False):
    sm_mhz: int | None
    max_sm_mhz: int | None
    memory_mhz: int | None
    temperature_c: int | None
    throttled_by: list[str] | None
    other_processes: int | None


class KernelAnswer(TypedDict):
    name: str
    time_s: float
    launches: float


class ProfileAnswer(TypedDict):
    kind: Literal["kernels", "operators"]
    top: list[KernelAnswer]
    total_s: float
    distinct: int
    calls: int


class SteadyAnswer(TypedDict, total=False):
    """One shape's figures. `coldwarm.results.steady.Steady` says what each means."""

    wall_s: float
    device_s: float
    method: str
    l2: str
    window_s: float
    setup_s: float
    wall: SpreadAnswer
    device: SpreadAnswer
    check: CrossCheckAnswer | None
    stream: str | None
    sync_each: bool
    second_call_s: float | None
    third_call_s: float | None
    warmup_calls: int
    settled: bool | None
    launch_bound: bool
    graph_replay_s: float | None
    no_graph_replay: str | None
    compiling_s: float
    changes_inputs: bool | None
    launches: float
    streams: int
    main_kernel: str | None
    pool: int | None
    bytes: float
    tokens: float
    copy_bytes_per_second: float | None
    gpu: GpuAnswer
    profile: ProfileAnswer
    files: list[str]
    refusals: list[str]
    error: str
