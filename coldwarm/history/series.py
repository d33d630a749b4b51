"""The runs of a store in order, and the series that they form."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from coldwarm.errors import BadInput
from coldwarm.history import observations
from coldwarm.history.metrics import Metric
from coldwarm.history.observations import Observation
from coldwarm.judge import statistics
from coldwarm.judge.statistics import Floats
from coldwarm.results.model import Run
from coldwarm.results.source import Stamp


@dataclass(eq=False)
class StoredRun:
    """One run, at whatever hour."""

    stamp: Stamp
    run: Run  # without its results
    observations: dict[str, Observation]


@dataclass
class MetricSeries:
    """One metric of one series, in the runs that measured it."""

    metric: Metric
    rows: list[int] = field(default_factory=list)  # indexes into the series
    values: list[float] = field(default_factory=list)

    @cached_property
    def logs(self) -> Floats:
        return statistics.logs(self.values, self.metric.unit)


@dataclass(eq=False)
class Series:
    """One id, on one type of machine, from one version of its scenario."""

    like: Observation  # the newest observation that knew its device and its scenario
    runs: list[StoredRun] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.like.id

    @cached_property
    def by_metric(self) -> dict[Metric, MetricSeries]:
        measured: dict[Metric, MetricSeries] = {}
        for row, observation in enumerate(self.observations):
            for metric, value in observation.values.items():
                figures = measured.get(metric) or measured.setdefault(metric, MetricSeries(metric))
                figures.rows.append(row)
                figures.values.append(value)
        return measured


@dataclass
class History:
    runs: list[StoredRun]  # oldest first
    series: dict[str, list[Series]]  # by id; the one that was continued last comes last

    @property
    def newest(self) -> StoredRun:
        return self.runs[-1]


def build(
    found: Iterable[tuple[Stamp, Run]],
    labels: Mapping[str, str] | None = None,
    until: str | None = None,
) -> History:
    """`until` is a run's id: later runs are left out."""
    runs: dict[tuple[str, str], StoredRun] = {}
    for stamp, run in found:
        if (labels or {}).items() <= run.labels.items():
            stored = StoredRun(stamp, replace(run, results=[]), observations.observe(run))
            runs[run.run_id, run.started] = stored  # a copied file is the same run
    if not runs:
        wanted = ", ".join(f"{key}={value}" for key, value in (labels or {}).items())
        raise BadInput(f"No run has the labels {wanted}. Check --label.")
    ordered = _without_merged_parts(sorted(runs.values(), key=lambda stored: stored.stamp))
    if until is not None:
        ends = [index for index, stored in enumerate(ordered) if stored.run.run_id == until]
        if not ends:
            raise BadInput(f"There is no run {until!r}; the newest is {ordered[-1].run.run_id!r}.")
        del ordered[ends[-1] + 1 :]
    series: dict[str, list[Series]] = {}
    for stored in ordered:
        for observation in stored.observations.values():
            _continue(series.setdefault(observation.id, []), stored, observation)
    return History(ordered, series)


def _without_merged_parts(runs: list[StoredRun]) -> list[StoredRun]:
    """A store may hold shards beside their merger, which would count each figure twice."""
    merged = {
        (str(part.get("run_id")), str(part.get("started"))): stored
        for stored in runs
        for part in stored.run.merged_from
    }
    return [n for n in runs if merged.get((n.run.run_id, n.run.started), n) is n]


def _continue(known: list[Series], stored: StoredRun, observation: Observation) -> None:
    series = next(
        (s for s in reversed(known) if not observations.why_unlike(s.like, observation)), None
    )
    if series is None:
        series = Series(observation)
    else:
        known.remove(series)
    known.append(series)
    if observation.status == "ok":
        series.like = observation
    series.runs.append(stored)
    series.observations.append(observation)
