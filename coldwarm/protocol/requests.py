"""What the parent asks of a worker: one of these, in a JSON file.

"module" and "adapter" are dotted paths within the run's copy of the package.
"""

from typing import Literal, TypedDict

Method = Literal["auto", "profiler", "held-events", "events", "loop", "graph", "host"]


class SurveyRequest(TypedDict):
    """Which of these packages does the interpreter have?"""

    task: Literal["survey"]
    packages: list[str]


class DescribeRequest(TypedDict):
    """What does this scenario file hold?"""

    task: Literal["describe"]
    path: str


class InspectRequest(TypedDict):
    """What would this framework run on?"""

    task: Literal["inspect"]
    adapter: str
    device: str


class Bytecode(TypedDict):
    folder: str  # from which coldwarm supplies it
    users_prefix: str | None  # their own PYTHONPYCACHEPREFIX


class Target(TypedDict):
    """One implementation of a scenario."""

    path: str
    name: str
    adapter: str
    device: str
    bytecode: Bytecode | None


class Outputs(TypedDict):
    save: str | None
    compare: dict[str, str]  # files that other starts saved, by what a check calls them


class SteadyOptions(TypedDict):
    method: Method
    l2: str
    stream: str
    sync_each: bool
    calls: int | None
    warmup: int | None
    max_time: float | None
    pool_mb: int
    kernels: bool
    top: int
    trace: str | None
    profile_name: str | None  # only the start that has one writes tables and traces


class Artifact(TypedDict):
    module: str  # the one that builds it, or the recipe that loads it
    folder: str


class ReferenceRequest(TypedDict):
    """Run uncompiled and untimed."""

    task: Literal["reference"]
    target: Target
    outputs: Outputs
    prime: bool  # load the compiler's modules too


class StartRequest(TypedDict):
    """One timed start."""

    task: Literal["start"]
    target: Target
    outputs: Outputs
    steady: SteadyOptions | None
    shapes: list[str] | None  # None for all
    compile: bool
    load: Artifact | None  # before the compile call, or in its place
    save: Artifact | None  # after all else


class ExportRequest(TypedDict):
    """Build a package ahead of time."""

    task: Literal["export"]
    target: Target
    artifact: Artifact


Request = (
    SurveyRequest
    | DescribeRequest
    | InspectRequest
    | ReferenceRequest
    | StartRequest
    | ExportRequest
)
