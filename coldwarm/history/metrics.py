"""The figures of a result that are compared, tracked and exported. Smaller is always better."""

from functools import cache
from typing import Literal, NamedTuple

from coldwarm.results.model import Result, Times
from coldwarm.results.steady import Steady

Unit = Literal["s", "bytes"]
State = Literal["cold", "warm"]
STATES: tuple[State, State] = ("cold", "warm")

_TITLES = {
    "cold.first_run_s": "compile + first run",
    "warm.first_run_s": "cache load + run",
    "cold.ready_s": "cold, spawn to result",
    "warm.ready_s": "warm, spawn to result",
    "cold.first_response_s": "cold, spawn to response",
    "warm.first_response_s": "warm, spawn to response",
    "cold.peak_tree_bytes": "cold, memory of all processes",
    "warm.peak_tree_bytes": "warm, memory of all processes",
    "cold.peak_host_bytes": "cold, host memory",
    "warm.peak_host_bytes": "warm, host memory",
    "cold.peak_device_bytes": "cold, device memory",
    "warm.peak_device_bytes": "warm, device memory",
    "cache_bytes": "cache size",
    "cold.first_call_s": "cold recompile",
    "warm.first_call_s": "warm recompile",
    "steady.wall_s": "steady wall time",
    "steady.device_s": "steady device time",
}
_START_FIELDS = (
    *("first_run_s", "ready_s", "first_response_s"),
    *("peak_host_bytes", "peak_tree_bytes", "peak_device_bytes"),
)


class Metric(NamedTuple):
    """One figure of a result. Two that differ in `how` they were timed are never compared."""

    name: str  # This is a key of _TITLES.
    shape: str = ""
    how: str = ""

    @property
    def subject(self) -> str:
        return f"{self.name}[{self.shape}]" if self.shape else self.name

    @property
    def title(self) -> str:
        return f"{_TITLES[self.name]}, {self.shape}" if self.shape else _TITLES[self.name]

    @property
    def unit(self) -> Unit:
        return unit_of(self.name)

    @property
    def least_change(self) -> float:
        """A change below this many seconds or bytes is of no interest, whatever its share."""
        if self.name.startswith("steady."):
            return 0.0
        return 0.005 if self.unit == "s" else 4096 if self.name == "cache_bytes" else 2**20


# A long history names each metric thousands of times, so they share one object.
_metric = cache(Metric)
_OF_STARTS = {state: [(f, Metric(f"{state}.{f}")) for f in _START_FIELDS] for state in STATES}


def unit_of(figure: str) -> Unit:
    return "s" if figure.endswith("_s") else "bytes"


def medians(result: Result) -> dict[Metric, float]:
    found = _of_start("cold", result.cold) | _of_start("warm", result.warm)
    found[_metric("cache_bytes")] = result.cache_bytes
    for shape in result.shapes:
        if shape.recompiled:
            found[_metric("cold.first_call_s", shape.name)] = shape.cold.first_call_s
            found[_metric("warm.first_call_s", shape.name)] = shape.warm.first_call_s
        found |= _of_steady(shape.name, shape.steady)
    return {metric: value for metric, value in found.items() if value is not None and value >= 0}


def samples(result: Result) -> dict[Metric, list[float]]:
    """Return each metric's value in every sample, or its median if the file holds no samples."""
    found: dict[Metric, list[float]] = {metric: [] for metric in medians(result)}
    for sample in result.samples:
        values: dict[Metric, float | None] = {_metric("cache_bytes"): sample.cache_bytes}
        for state, start in zip(STATES, (sample.cold, sample.warm), strict=True):
            if start is None or start.status not in ("ok", result.status):
                continue
            values |= _of_start(state, start)
            for call in start.shapes:
                values[_metric(f"{state}.first_call_s", call.name)] = call.first_call_s
                if state == "warm":
                    values |= _of_steady(call.name, call.steady)
        for metric, value in values.items():
            if metric in found and value is not None and value >= 0:
                found[metric].append(value)
    return {metric: found[metric] or [median] for metric, median in medians(result).items()}


def _of_start(state: State, times: Times | None) -> dict[Metric, float | None]:
    return {metric: getattr(times, name) for name, metric in _OF_STARTS[state]} if times else {}


def _of_steady(shape: str, steady: Steady | None) -> dict[Metric, float | None]:
    if steady is None:
        return {}
    wall, device = _steady_metrics(shape, steady.method, steady.l2, steady.sync_each)
    return {wall: steady.wall_s, device: steady.device_s}


@cache
def _steady_metrics(
    shape: str, method: str | None, l2: str | None, sync_each: bool
) -> tuple[Metric, Metric]:
    sync = ", a synchronise after each call" if sync_each else ""
    how = f"{method or 'unknown method'}, L2 {l2 or 'unknown'}{sync}"
    return Metric("steady.wall_s", shape, sync[2:]), Metric("steady.device_s", shape, how)
