"""The result file, format 1. Durations are seconds, and unknown is None, never 0."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from coldwarm.results.cache_keys import CacheKeys
from coldwarm.results.compiled import Compiled
from coldwarm.results.deployment import Drill, Route
from coldwarm.results.findings import Finding
from coldwarm.results.image import Image
from coldwarm.results.noise import Noise
from coldwarm.results.revision import Revision
from coldwarm.results.server import ProbeBudget, Serving
from coldwarm.results.steady import Steady
from coldwarm.results.timeline import Timeline, Top
from coldwarm.results.tuning import Trade, Tuning

FORMAT = 1

Status = Literal["ok", "error", "timeout", "wrong-output", "skipped"]
Verdict = Literal["hit", "partial", "miss", "none", "unproven"]
Seconds = Annotated[float, Meta(ge=0)]


class Layer(Struct, kw_only=True):
    """What one start did with one cache. Counts are None where the cache has no counters."""

    hits: int | None = None
    misses: int | None = None
    bypasses: int | None = None
    stored: int | None = None
    builds: int = 0  # This counts child processes that were compilers.
    files_written: int = 0
    bytes_written: int = 0
    files_read: int | None = None  # This counts the files that an earlier start had left.
    toolchain: bool = False  # The layer holds probes, headers or helpers, which earn no hit.


class Process(Struct, kw_only=True):
    """The counters of one Python process in a command's tree."""

    label: str
    layers: dict[str, Layer] = {}


class Call(Struct, kw_only=True):
    """One shape in one start."""

    name: str
    first_call_s: Seconds | None = None
    recompiled: bool | None = None
    verdict: Verdict | None = None  # Only a warm start has one.
    layers: dict[str, Layer] = {}
    steady: Steady | None = None


class Times(Struct, kw_only=True):
    """The figures of one start, or the medians of several."""

    first_run_s: Seconds | None = None
    ready_s: Seconds | None = None
    first_response_s: Seconds | None = None  # This runs from the spawn to the end of that response.
    exit_s: Seconds | None = None  # This runs from spawn to exit, with checks and steady state.
    phases: dict[str, float] = {}  # These steps follow one another, and add up to ready_s.
    parts: dict[str, float] = {}  # These kinds of work add up to ready_s too.
    top: list[Top] = []  # These are the largest costs that the start waited for.
    peak_host_bytes: int | None = None  # This is the peak of the largest process.
    peak_tree_bytes: int | None = None  # This is of all processes, with shared pages once.
    serving: Serving | None = None
    peak_device_bytes: int | None = None

    @property
    def answer_s(self) -> float | None:
        """Return the time to a server's first response, or else to the result or the exit."""
        return self.first_response_s or self.ready_s


class Start(Times, kw_only=True):
    """One fresh process."""

    status: Status = "ok"
    error: str | None = None
    exit_code: int | None = None  # It is negative for a signal.
    layers: dict[str, Layer] = {}
    processes: list[Process] = []
    shapes: list[Call] = []
    noise: Noise | None = None
    graph_breaks: int | None = None
    autotune_runs: int | None = None  # This many candidates were benchmarked.


class Sample(Struct, kw_only=True):
    """A cold start and the warm ones that followed it on one sandbox."""

    cold: Start | None = None
    warm: Start | None = None
    later_warm: list[Start] = []
    baseline: Start | None = None
    verdict: Verdict | None = None
    later_verdicts: list[Verdict] = []
    cache_bytes: int | None = None


class FirstCall(Struct, kw_only=True):
    first_call_s: Seconds | None = None


class Shape(Struct, kw_only=True):
    """One shape over all samples. `recompiled` and `steady` are the warm start's."""

    name: str
    recompiled: bool | None = None
    verdict: Verdict | None = None
    cold: FirstCall = field(default_factory=FirstCall)
    warm: FirstCall = field(default_factory=FirstCall)
    steady: Steady | None = None
    cold_steady: Steady | None = None


class Ratio(Struct, kw_only=True):
    """The median of the samples' ratios, with the lowest and the highest."""

    median: float
    low: float
    high: float


class BreakEven(Struct, kw_only=True):
    """Calls after which compiling has beaten eager; None where it never does."""

    against: str
    cold_calls: int | None = None
    warm_calls: int | None = None


class Saving(Struct, kw_only=True):
    """The largest part of a warm start that can be removed."""

    part: str
    saves_s: Seconds
    advice: str


class Check(Struct, kw_only=True):
    """One comparison of outputs. `against` is "cold", "eager" or another result's id."""

    against: str
    outcome: Literal["same", "different", "unchecked"]
    detail: str = ""


class Outside(Struct, kw_only=True):
    """What is known of caches outside the sandbox."""

    covered: list[str] = []  # Starts found a private folder at each of these.
    removed: list[str] = []  # --prepare-cold removed these.
    uncovered: list[str] = []  # A cold start found these caches, or likely caches, filled.
    reasons: dict[str, str] = {}  # These say why each path was taken for a cache.
    made_once: list[str] = []  # Later starts only read these, so they count as the user's data.
    why_not_covered: str | None = None
    why_not_checked: str | None = None


class Result(Struct, kw_only=True):
    """One implementation, command, drill or route."""

    id: str  # It is "scenario/name", or "scenario/name@variant".
    scenario: str = ""  # It is "exec" for a command.
    name: str = ""
    variant: str = ""  # This is the name of a drill, a route or a --variant.
    made_by: str = ""  # This command of coldwarm's measured it, such as "exec" or "tune".
    framework: str | None = None
    device: str | None = None
    status: Status = "ok"
    verdict: Verdict | None = None
    reason: str | None = None  # This says why the status is not ok.
    findings: list[Finding] = []
    cold: Times | None = None
    warm: Times | None = None
    baseline: Times | None = None
    speedup: Ratio | None = None  # It compares first_run_s, or a command's ready_s.
    break_even: BreakEven | None = None
    saving: Saving | None = None
    startup_probe: ProbeBudget | None = None
    cache_bytes: int | None = None
    rests_on: list[str] = []  # It lists any of "counters", "files" and "child processes".
    outside: Outside | None = None  # It is None if nothing was looked for, as for eager code.
    why_no_baseline: str | None = None
    checks: list[Check] = []
    eager: bool = False
    asked_for: bool = False  # --only or --python named it, so a gate fails if it is skipped.
    note: str | None = None
    command: list[str] | None = None
    source_hash: str | None = None  # This hashes the scenario file, or the command's words.
    versions: dict[str, str] = {}  # These are the versions of Python, frameworks and CUDA.
    env: dict[str, str | None] = {}  # These variables were changed. None means removed.
    node: str | None = None  # This machine measured it, if the run spans several.
    image: Image | None = None  # Each start was a container of this image.
    drill: Drill | None = None
    route: Route | None = None
    revision: Revision | None = None  # Only a result whose id ends in @base has this.
    tuning: Tuning | None = None  # Only the result whose id ends in @tuned or @packed has this.
    trade: Trade | None = None  # Each change of code that `tune` tried has this.
    timeline: Timeline | None = None
    cache_keys: CacheKeys | None = None  # Only a result of `watch` has these.
    compiled: list[Compiled] | None = None  # It is None if the graphs could not be counted.
    shapes: list[Shape] = []
    samples: list[Sample] = []

    def __post_init__(self) -> None:
        if not self.scenario:  # Older files have only the id.
            plain, _, self.variant = self.id.partition("@")
            self.scenario, _, self.name = plain.partition("/")

    @property
    def recompiles(self) -> int | None:
        """Return the number of graphs beyond each function's first, if it is known."""
        return None if self.compiled is None else sum(row.graphs - 1 for row in self.compiled)

    @property
    def served_shapes(self) -> list[str]:
        """Return the shapes that needed no compiling of their own."""
        return [shape.name for shape in self.shapes if shape.verdict not in (None, "miss")]


class Gpu(Struct, kw_only=True):
    name: str
    uuid: str | None = None
    memory_bytes: int | None = None


class Machine(Struct, kw_only=True):
    hostname: str | None = None
    os: str | None = None
    arch: str | None = None
    cpu: str | None = None
    cpu_vector: str | None = None
    cores: int | None = None  # This counts only the cores that the run could use.
    memory_bytes: int | None = None
    gpus: list[Gpu] = []
    driver: str | None = None
    compilers: dict[str, str] = {}


class Run(Struct, kw_only=True):
    """One result file."""

    format: int = FORMAT
    run_id: str
    started: str  # This is in UTC, as in 2026-12-25T02:00:00Z.
    complete: bool = True
    coldwarm: str | None = None
    wall_s: Seconds | None = None
    git_commit: str | None = None
    labels: dict[str, str] = {}
    machine: Machine = field(default_factory=Machine)
    nodes: dict[str, Machine] = {}  # The keys are the values of Result.node.
    shard: str | None = None  # "2/4" is the second of four parts of a suite.
    merged_from: list[dict[str, Any]] = []  # Each is a merged file without its results.
    results: list[Result] = []

    def __post_init__(self) -> None:
        """Fill in `made_by` for older files, which lack it, from the variants of their results."""
        unknown = [result for result in self.results if not result.made_by]
        tuned = {(r.scenario, r.name) for r in unknown if r.variant == "as-is"}
        drilled = {(r.scenario, r.name) for r in unknown if r.drill}
        for result in unknown:
            job = result.scenario, result.name
            if job in tuned and result.variant in ("as-is", "tuned", "eager", "aot"):
                result.made_by = "tune"
            elif result.drill or (job in drilled and not result.variant):
                result.made_by = "rehearse"
            else:
                result.made_by = "routes" if result.route else "exec" if result.command else "run"

    def machine_of(self, result: Result) -> Machine:
        return self.nodes.get(result.node or "", self.machine)
