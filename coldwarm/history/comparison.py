"""Judge one run against another, from their samples."""

import math
from statistics import median

from msgspec.structs import replace

from coldwarm.history import explanations, facts, metrics, observations
from coldwarm.history.changepoints import TWOFOLD
from coldwarm.history.changes import Change, Judgement, gap
from coldwarm.history.metrics import Metric
from coldwarm.history.observations import Fact, Observation
from coldwarm.judge import statistics
from coldwarm.judge.statistics import Estimate
from coldwarm.results.model import Run

FALSE_ALARMS = 0.05  # This share of the comparisons of unchanged code may alarm.


def compare(old: Run, new: Run, threshold: float = 0.05, force: bool = False) -> Judgement:
    """Judge `new` against `old`. `force` does so across machine types and scenario edits too."""
    judgement = Judgement(run_id=new.run_id, started=new.started, against=f"run {old.run_id}")
    old_observed, new_observed = observations.observe(old), observations.observe(new)
    olds = {result.id: result for result in old.results}
    news = {result.id: result for result in new.results}
    # An unfinished old run is good enough if it has every result of the new one.
    if not old.complete and old_observed.keys() >= new_observed.keys():
        judgement.notes.append(f"Run {old.run_id} is incomplete.")
        old = replace(old, complete=True)
    judgement.changes += observations.gaps(old, old_observed, "old run")
    judgement.changes += observations.gaps(new, new_observed, "new run")
    tests: list[tuple[Change, Metric, Estimate, Observation, Observation]] = []
    for result_id in {**olds, **news}:
        before, after = old_observed.get(result_id), new_observed.get(result_id)
        judgement.changes += _facts(result_id, before, after)
        if before is None:
            judgement.notes.append(f"{result_id} is new.")
        if not (before and after and _figures(before) and _figures(after)):
            continue
        if why := observations.why_other_series(before, after):
            cure = "" if force else " Its figures are not judged; --force judges them."
            judgement.notes.append(f"{result_id} comes from {why}.{cure}")
        old_samples, new_samples = (metrics.samples(run[result_id]) for run in (olds, news))
        judgement.notes += _not_compared(result_id, before, after)
        sides = (("old", before), ("new", after))
        judgement.notes += [f"{result_id}, {side} run: {s.busy}" for side, s in sides if s.spoiled]
        for metric in (metric for metric in new_samples if metric in old_samples):
            change, estimate = _measure(result_id, metric, old_samples[metric], new_samples[metric])
            judgement.changes.append(change)
            if metric in before.spoiled or metric in after.spoiled:
                change.detail = observations.SPOILED
            elif why and not force:
                change.detail = "it was measured on another machine type, device or scenario"
            else:
                tests.append((change, metric, estimate, before, after))
    if judgement.passed and all(result.status != "ok" for result in new.results):
        judgement.changes.append(gap("empty", "none of its results was measured", "new run"))
    found = statistics.benjamini_hochberg([test[2].p_value() for test in tests], FALSE_ALARMS)
    for (change, metric, estimate, before, after), significant in zip(tests, found, strict=True):
        _decide(change, metric, estimate, significant, threshold)
        if change.outcome in ("slower", "faster"):
            explanations.explain(change, metric, [before], [after])
    return judgement


def _measure(
    result_id: str, metric: Metric, old: list[float], new: list[float]
) -> tuple[Change, Estimate]:
    estimate = statistics.two_samples(*(statistics.logs(v, metric.unit) for v in (old, new)))
    change = Change.of(result_id, metric, after=median(new))
    change.before = median(old)
    if change.before and change.after:
        # The medians are what every other table shows, so the interval is put round their ratio.
        change.ratio = statistics.ratio(math.log(change.after) - math.log(change.before))
        centred = estimate._replace(difference=math.log(change.ratio or math.ulp(0)))
        change.low, change.high = centred.ratio_interval()
    return change, estimate


def _decide(
    change: Change, metric: Metric, estimate: Estimate, significant: bool, threshold: float
) -> None:
    assert change.before is not None and change.after is not None
    low, high = sorted((change.before, change.after))
    negligible = high - low <= metric.least_change
    matters = high > low * (1 + threshold) and not negligible
    grew = change.after > change.before
    reach = abs(estimate.difference) + estimate.margin(0.05)
    proven = significant and grew == (estimate.difference > 0)
    if matters and (proven or high > low * statistics.ratio(TWOFOLD)):
        change.outcome, change.regression = "slower" if grew else "faster", grew
        change.detail = "" if proven else "judged by its size alone, since the samples are few"
    elif not estimate.dof:
        change.detail = "one sample a side; use --runs 3 or more"
    elif not matters and (
        reach < math.log1p(2 * threshold)
        or high * (statistics.ratio(reach) - 1) <= metric.least_change
    ):
        change.outcome = "same"
    else:
        change.detail = "too noisy for this many samples; raise --runs"


def _facts(result_id: str, before: Observation | None, after: Observation | None) -> list[Change]:
    absent = {observations.MEASURED: Fact("result", 1, "vanished", "the new run does not have it")}
    changes = []
    for subject, new in (after.facts if after else absent).items():
        old = before.facts.get(subject) if before else None
        failed = subject == observations.STATUS and new.level > 0
        if not failed and (old is None or old.level == new.level):
            continue
        worse = new.level > (old.level if old else 0)
        changes.append(
            Change(
                id=result_id,
                subject=subject,
                title=new.title,
                outcome="broken" if worse or failed else "fixed",
                regression=worse,
                detail=facts.describe(old, new),
                changed_with=explanations.differences(before, after) if before and after else [],
            )
        )
    return changes


def _figures(observation: Observation) -> dict[Metric, float]:
    return observation.values | observation.spoiled


def _not_compared(result_id: str, before: Observation, after: Observation) -> list[str]:
    old, new = _figures(before), _figures(after)
    hows = {metric.subject: metric.how for metric in new}
    lost = [m for m in old if m not in new and "first_call" not in m.name]
    retimed = [m.title for m in lost if m.subject in hows]
    missing = [m.title for m in lost if m.subject not in hows]
    return [
        f"{result_id}: {why}, so not compared: {'; '.join(titles)}."
        for why, titles in (("timed in another way", retimed), ("missing in the new run", missing))
        if titles
    ]
