"""The runs of a store in order, and the series that they form."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from coldwarm.errors import BadInput
from coldwarm.history import points
from coldwarm.history.metrics import Metric
from coldwarm.history.points import Point
from coldwarm.judge import statistics
from coldwarm.judge.statistics import Floats
from coldwarm.results.model import Run
from coldwarm.results.source import Stamp


@dataclass(eq=False)
class Night:
    """One run, at whatever hour."""

    stamp: Stamp
    run: Run  # without its results
    points: dict[str, Point]


@dataclass
class Track:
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

    like: Point  # the newest point that knew its device and its scenario
    nights: list[Night] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.like.id

    @cached_property
    def tracks(self) -> dict[Metric, Track]:
        tracks: dict[Metric, Track] = {}
        for row, point in enumerate(self.points):
            for metric, value in point.values.items():
                track = tracks.get(metric) or tracks.setdefault(metric, Track(metric))
                track.rows.append(row)
                track.values.append(value)
        return tracks


@dataclass
class History:
    nights: list[Night]  # oldest first
    series: dict[str, list[Series]]  # by id; the one that was continued last comes last

    @property
    def newest(self) -> Night:
        return self.nights[-1]


def build(
    runs: Iterable[tuple[Stamp, Run]],
    labels: Mapping[str, str] | None = None,
    until: str | None = None,
) -> History:
    """`until` is a run's id: later runs are left out."""
    nights: dict[tuple[str, str], Night] = {}
    for stamp, run in runs:
        if (labels or {}).items() <= run.labels.items():
            night = Night(stamp, replace(run, results=[]), points.points_of(run))
            nights[run.run_id, run.started] = night  # a copied file is the same run
    if not nights:
        wanted = ", ".join(f"{key}={value}" for key, value in (labels or {}).items())
        raise BadInput(f"No run has the labels {wanted}. Check --label.")
    ordered = _without_merged_parts(sorted(nights.values(), key=lambda night: night.stamp))
    if until is not None:
        ends = [index for index, night in enumerate(ordered) if night.run.run_id == until]
        if not ends:
            raise BadInput(f"There is no run {until!r}; the newest is {ordered[-1].run.run_id!r}.")
        del ordered[ends[-1] + 1 :]
    series: dict[str, list[Series]] = {}
    for night in ordered:
        for point in night.points.values():
            _continue(series.setdefault(point.id, []), night, point)
    return History(ordered, series)


def _without_merged_parts(nights: list[Night]) -> list[Night]:
    """A store may hold shards beside their merger, which would count each figure twice."""
    merged = {
        (str(part.get("run_id")), str(part.get("started"))): night
        for night in nights
        for part in night.run.merged_from
    }
    return [n for n in nights if merged.get((n.run.run_id, n.run.started), n) is n]


def _continue(known: list[Series], night: Night, point: Point) -> None:
    series = next((s for s in reversed(known) if not points.why_unlike(s.like, point)), None)
    if series is None:
        series = Series(point)
    else:
        known.remove(series)
    known.append(series)
    if point.status == "ok":
        series.like = point
    series.nights.append(night)
    series.points.append(point)
