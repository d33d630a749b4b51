"""What the parent asks of a worker. It writes one of these requests to a JSON file.

The fields "module" and "adapter" are dotted paths within the run's copy of the package.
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


class SuppliedBytecode(TypedDict):
    folder: str  # coldwarm keeps the bytecode that it supplies in this folder.
    users_prefix: str | None  # This is the user's own PYTHONPYCACHEPREFIX.


class Target(TypedDict):
    """One implementation of a scenario."""

    path: str
    name: str
    adapter: str
    device: str
    bytecode: SuppliedBytecode | None


class Outputs(TypedDict):
    save: str | None
    # This maps the name of each check to the file of outputs to compare with.
    compare: dict[str, str]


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
    profile_name: str | None  # Only a start that has this name writes tables and traces.


class Artifact(TypedDict):
    module: str  # This module builds the artifact, or is the recipe that loads it.
    folder: str


class ReferenceRequest(TypedDict):
    """Run the workload uncompiled and untimed."""

    task: Literal["reference"]
    target: Target
    outputs: Outputs
    prime: bool  # If true, the compiler's modules are imported too.


class StartRequest(TypedDict):
    """Make one timed start."""

    task: Literal["start"]
    target: Target
    outputs: Outputs
    steady: SteadyOptions | None
    shapes: list[str] | None  # None stands for all shapes.
    compile: bool
    load: Artifact | None  # This is loaded before the compile call, or in its place.
    save: Artifact | None  # This is saved at the very end.
    # Then the worker makes this folder. When that is gone, it calls as its new request says.
    pause: str | None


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
