"""The runs of a store in order, and the series that they form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from msgspec.structs import replace

from coldwarm.errors import BadInput
from coldwarm.history import newest, observations
from coldwarm.history.changes import Change
from coldwarm.history.metrics import Metric
from coldwarm.history.observations import Observation, StoredRun
from coldwarm.judge import statistics
from coldwarm.judge.statistics import Floats
from coldwarm.results.model import Run
from coldwarm.results.source import DamagedFile, Stamp


@dataclass
class MetricSeries:
    """One metric of one series, in the runs that measured it."""

    metric: Metric
    rows: list[int] = field(default_factory=list)  # These are indexes into the series.
    values: list[float] = field(default_factory=list)

    @cached_property
    def logs(self) -> Floats:
        return statistics.logs(self.values, self.metric.unit)


@dataclass(eq=False)
class Series:
    """One id, on one type of machine, from one version of its scenario."""

    latest: Observation  # This is the newest one that succeeded, and so knew its device.
    runs: list[StoredRun] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)

    @property
    def id(self) -> str:
        return self.latest.id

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
    runs: list[StoredRun]  # The oldest comes first.
    series: dict[str, list[Series]]  # Of each id's series, the last was continued last.
    gaps: list[Change]  # These say why the newest run may not be tonight's.
    notes: list[str]

    @property
    def newest(self) -> StoredRun:
        return self.runs[-1]

    def observations_of(self, result_id: str) -> list[tuple[StoredRun, Observation]]:
        """Follow a result through all of its edits, on the hardware on which it ran last."""
        latest = self.series[result_id][-1].latest
        ids = [result_id]
        while former := self._edited_from(ids[-1]):
            ids.append(former)
        pairs = [
            pair
            for each in ids
            for series in self.series[each]
            if not observations.why_other_hardware(series.latest, latest)
            for pair in zip(series.runs, series.observations, strict=True)
        ]
        return sorted(pairs, key=lambda pair: self.numbers[pair[0]])

    def _edited_from(self, result_id: str) -> str | None:
        """Return the id that a command had before an edit: the last of its lineage to have ended.

        Of several variants, the one with the same settings is taken.
        """
        new = self.series[result_id][-1].latest
        if new.lineage is None:
            return None
        began = min(self.numbers[series.runs[0]] for series in self.series[result_id])
        ended = [
            (last.latest.flags == new.flags, self.numbers[last.runs[-1]], last.id)
            for *_, last in self.series.values()
            if last.latest.lineage == new.lineage and self.numbers[last.runs[-1]] < began
        ]
        return max(ended)[2] if ended else None

    @cached_property
    def numbers(self) -> dict[StoredRun, int]:
        return {stored: number for number, stored in enumerate(self.runs)}


def build(
    found: Iterable[tuple[Stamp, Run]],
    labels: Mapping[str, str] | None = None,
    until: str | None = None,
    damaged: Sequence[DamagedFile] = (),
) -> History:
    """Build the history up to the run whose id is `until`. Reading `found` fills `damaged`."""
    runs: dict[tuple[str, str], StoredRun] = {}
    for stamp, run in found:
        original = runs.get((run.run_id, run.started))
        is_copy = original is not None and original.stamp <= stamp
        if (labels or {}).items() <= run.labels.items() and not is_copy:
            stored = StoredRun(stamp, replace(run, results=[]), observations.observe(run))
            runs[run.run_id, run.started] = stored
    if not runs:
        wanted = ", ".join(f"{key}={value}" for key, value in (labels or {}).items())
        raise BadInput(f"No run has the labels {wanted}. Check --label.")
    whole = _without_merged_parts(list(runs.values()))
    order = newest.order(whole, damaged, until, datetime.now(UTC))
    series: dict[str, list[Series]] = {}
    for stored in order.runs:
        for observation in stored.observations.values():
            _extend_series(series.setdefault(observation.id, []), stored, observation)
    return History(order.runs, series, order.gaps, order.notes)


def _without_merged_parts(runs: list[StoredRun]) -> list[StoredRun]:
    """Drop each shard whose merged run is in the store too, so that no figure counts twice."""
    merged = {
        (str(part.get("run_id")), str(part.get("started"))): stored
        for stored in runs
        for part in stored.run.merged_from
    }
    return [n for n in runs if merged.get((n.run.run_id, n.run.started), n) is n]


def _extend_series(known: list[Series], stored: StoredRun, observation: Observation) -> None:
    series = next(
        (s for s in reversed(known) if not observations.why_other_series(s.latest, observation)),
        None,
    )
    if series is None:
        series = Series(observation)
    else:
        known.remove(series)
    known.append(series)
    if observation.status == "ok":
        series.latest = observation
    series.runs.append(stored)
    series.observations.append(observation)
