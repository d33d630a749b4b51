"""The charts of each series over time. A point's x is the run's number, and its y is -figure."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from coldwarm.history import explanations, observations
from coldwarm.history.changes import Change, Judgement
from coldwarm.history.gate import Gate
from coldwarm.history.metrics import Metric
from coldwarm.history.observations import StoredRun
from coldwarm.history.series import MetricSeries, Series
from coldwarm.report.change_text import cause, day, sentence
from coldwarm.report.result_text import grouped

MOST_POINTS = 400  # A longer line keeps only the lowest and the highest point of each stretch.
MOST_EVENTS = 40
_CHANGES_EVERY_RUN = ("commit", "label ", "host", "edit")


@dataclass
class Annotation:
    x: int
    day: str
    kind: str  # This is the CSS class of its mark.
    text: str


@dataclass
class SeriesChart:
    metric: Metric
    newest: float
    low: float
    high: float
    scale: float  # One unit of the y axis stands for this much.
    lines: list[str]
    end: str
    marks: dict[str, str]  # Each kind of annotation has one SVG path.
    regression: bool


@dataclass
class HistoryView:
    id: str
    machine: str
    first: int
    last: int
    runs: int
    regression: bool
    current: bool
    charts: list[SeriesChart] = field(default_factory=list)
    events: list[Annotation] = field(default_factory=list)
    earlier_events: int = 0


def histories(gate: Gate, judgement: Judgement) -> list[HistoryView]:
    views = []
    for result_id, known in gate.history.series.items():
        # Versions of one scenario share a chart, as separate lines.
        for group in grouped(known, lambda s: (s.latest.machine, s.latest.device)).values():
            alarms = [c for c in judgement.regressions if c.id == result_id and known[-1] in group]
            views.append(_view(gate, group, alarms))
    return sorted(views, key=lambda view: (not view.regression, not view.current))


def _view(gate: Gate, group: list[Series], alarms: list[Change]) -> HistoryView:
    numbers = gate.history.numbers
    seen = sorted(
        ((numbers[n], n, p) for s in group for n, p in zip(s.runs, s.observations, strict=True)),
        key=lambda each: each[0],
    )
    latest = group[-1].latest
    view = HistoryView(
        id=latest.id,
        machine=f"{latest.device or 'unknown device'} on {latest.machine}",
        first=seen[0][0],
        last=seen[-1][0],
        runs=len(seen),
        regression=bool(alarms),
        current=seen[-1][1] is gate.history.newest,
    )
    shared = _shared_events(seen)
    events = list(shared)
    places = {(stored.run.run_id, stored.run.started): x for x, stored, _ in seen}
    every = ((series, each) for series in reversed(group) for each in series.by_metric.values())
    for metric, newest_first in grouped(every, lambda pair: pair[1].metric).items():
        measured = newest_first[::-1]
        own_alarms = [alarm for alarm in alarms if alarm.subject == metric.subject]
        steps = [step for series, figures in measured for step in gate.steps(series, figures)]
        steps += [alarm for alarm in own_alarms if alarm not in steps]
        own = [
            Annotation(x, day(step.since), step.outcome, _step_text(step))
            for step in steps
            if (x := places.get((step.since_run or "", step.since or ""))) is not None
        ]
        events += own
        view.charts.append(_chart(metric, measured, numbers, shared + own, bool(own_alarms)))
    events.sort(key=lambda event: -event.x)
    view.events, view.earlier_events = (
        events[:MOST_EVENTS],
        max(len(events) - MOST_EVENTS, 0),
    )
    return view


def _shared_events(seen: list[tuple[int, StoredRun, observations.Observation]]) -> list[Annotation]:
    events = []
    for (_, _, old), (x, stored, new) in pairwise(seen):
        date = day(stored.run.started)
        if (old.status, old.verdict) != (new.status, new.verdict):
            before, after = (p.verdict if p.status == "ok" else p.status for p in (old, new))
            good = new.status == "ok" and (new.verdict == "hit" or old.status != "ok")
            events.append(
                Annotation(x, date, "fixed" if good else "broken", f"{before} -> {after}")
            )
        if observations.why_other_series(old, new):
            events.append(Annotation(x, date, "version", "the scenario changed: a new series"))
        if new.spoiled and not old.spoiled:
            events.append(Annotation(x, date, "version", f"times left out: {observations.SPOILED}"))
    measured = [each for each in seen if each[2].status == "ok"]
    for (_, _, old), (x, stored, new) in pairwise(measured):
        if changed := explanations.differences(old, new, _CHANGES_EVERY_RUN):
            events.append(Annotation(x, day(stored.run.started), "version", "; ".join(changed)))
    return events


def _step_text(step: Change) -> str:
    changed_with = step.changed_with and f"with {'; '.join(step.changed_with)}"
    parts = (sentence(step, since=False), cause(step), changed_with)
    return "; ".join(part for part in parts if part)


def _chart(
    metric: Metric,
    measured: list[tuple[Series, MetricSeries]],
    numbers: dict[StoredRun, int],
    events: list[Annotation],
    regression: bool,
) -> SeriesChart:
    low = min(min(figures.values) for _, figures in measured)
    high = max(max(figures.values) for _, figures in measured)
    # The axis spans at least a fifth of the value, so that a flat series looks flat.
    middle = low / 2 + high / 2
    low, high = min(low, 0.9 * middle), max(high, min(1.1 * middle, 1e300)) or 1
    scale = 10.0 ** (math.floor(math.log10(max(high, 1e-12))) - 3)
    lines = []
    for series, figures in measured:
        kept = _thinned(figures.values)
        runs, rows, values = series.runs, figures.rows, figures.values
        lines.append(" ".join(f"{numbers[runs[rows[i]]]},{-values[i] / scale:.4g}" for i in kept))
    marks: dict[str, str] = {}
    for x, kind in dict.fromkeys((event.x, event.kind) for event in events):
        marks[kind] = marks.get(kind, "") + f"M{x},{-high / scale:.4g}V{-low / scale:.4g}"
    end = lines[-1].rpartition(" ")[2]
    newest = measured[-1][1].values[-1]
    return SeriesChart(metric, newest, low, high, scale, lines, end, marks, regression)


def _thinned(values: list[float]) -> list[int]:
    if len(values) <= MOST_POINTS:
        return list(range(len(values)))
    width = math.ceil(2 * len(values) / MOST_POINTS)
    whole = (len(values) - 1) // width * width
    stretches = np.reshape(values[:whole], (-1, width))
    starts = np.arange(0, whole, width)
    extremes = np.union1d(starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1))
    return [*extremes.tolist(), *range(whole, len(values))]
