"""Turn a drill's starts into its outcome, its sample and its status."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from coldwarm.evidence.model import Evidence, File
from coldwarm.experiments.drills.advice import advice
from coldwarm.judge import misses
from coldwarm.judge.judged_start import BEST_TO_WORST, FAILURES, JudgedStart
from coldwarm.registry import layers_named
from coldwarm.results.deployment import Drill, Outcome, Trial, TriedSetting
from coldwarm.results.findings import Code, Finding
from coldwarm.results.model import Result, Sample, Status

STATUS: dict[Outcome | None, Status] = {
    "hung": "timeout",
    "crashed": "error",
    "wrong-output": "wrong-output",
}
NO_DRILLS = {
    "none": "Nothing was compiled, so there is no cache to rehearse.",
    "miss": "Even a plain warm start misses. Fix that first.",
    "unproven": "Nothing proves that a plain warm start hits. Fix that first.",
}


class DrillStart(NamedTuple):
    label: str
    start: JudgedStart
    next: JudgedStart | None = None  # the following start, which is made if this one was no hit
    note: str = ""


@dataclass
class DrillLog:
    """All that one drill did."""

    trials: list[DrillStart]
    note: str = ""
    cure: TriedSetting | None = None
    lost: list[File] = field(default_factory=list)  # entries that a new container lacks
    racers: list[JudgedStart] = field(default_factory=list)  # a stampede's cold starts
    empty: JudgedStart | None = None  # the change on an empty cache


def why_no_drills(plain: Result) -> str | None:
    if plain.status != "ok":
        return "The plain starts failed."
    if plain.outside and plain.outside.removed:
        return "Drills work on copies, and a cache that --prepare-cold removes cannot be copied."
    return NO_DRILLS.get(plain.verdict or "")


def outcome(tested: JudgedStart, plain: JudgedStart) -> Outcome:
    """Return a start's outcome. Work that a plain warm start compiles too does not count."""
    if tested.outcome == "recompiled" and tested.verdict == plain.verdict == "partial":
        usual = plain.compiles
        if all(count <= usual.get(layer, 0) for layer, count in tested.compiles.items()):
            return "hit"
    return tested.outcome


def _worst(trials: Sequence[DrillStart], plain: JudgedStart) -> DrillStart:
    def badness(tried: DrillStart) -> tuple[int, bool, float]:
        rank = BEST_TO_WORST.index(outcome(tried.start, plain))
        return rank, _heals(tried, plain) is False, tried.start.start.ready_s or 0

    return max(trials, key=badness)


def _heals(tried: DrillStart, plain: JudgedStart) -> bool | None:
    return outcome(tried.next, plain) == "hit" if tried.next else None


def _detail(tested: JudgedStart, plain: JudgedStart) -> str:
    error = tested.evidence.error
    if tested.wrong:
        cache = (
            "The cache hit, yet the"
            if tested.evidence.covered_lookups()
            and all(lookup.outcome == "hit" for lookup in tested.evidence.covered_lookups())
            else "The"
        )
        then = f" Then {error.rstrip('.')}." if error else ""
        return f"{cache} output is wrong: {tested.wrong.detail}.{then}"
    if error:
        return (f"I{error[1:]}" if error.startswith("it ") else error).rstrip(".") + "."
    if outcome(tested, plain) == "recompiled":
        lookups = tested.evidence.covered_lookups()
        hidden = lookups and all(lookup.outcome == "hit" for lookup in lookups)
        said = "The counters say hit, yet it" if hidden else "It"
        return f"{said} compiled again: {layers_named(tested.compiles)}."
    if tested.outcome == "ran":
        return f"It ran, with the verdict {tested.verdict or 'unproven'}."
    return "It hit." if tested.verdict == "hit" else "It compiled no more than a plain warm start."


def _trial(tried: DrillStart, plain: JudgedStart) -> Trial:
    return Trial(
        label=tried.label,
        outcome=outcome(tried.start, plain),
        ready_s=tried.start.start.ready_s,
        heals=_heals(tried, plain),
        detail=f"{tried.note} {_detail(tried.start, plain)}".strip(),
    )


def _failed_racers(log: DrillLog) -> list[DrillStart]:
    return [
        DrillStart(f"process {number}", racer)
        for number, racer in enumerate(log.racers, 1)
        if racer.outcome in FAILURES
    ]


def summarize(name: str, of: str, log: DrillLog, cold: Evidence, plain: JudgedStart) -> Drill:
    drill = Drill(name=name, of=of, cure=log.cure)
    empty = log.empty
    if empty and (empty.evidence.error or empty.wrong):
        drill.outcome = empty.outcome
        drill.summary = f"The change fails on an empty cache too. {_detail(empty, plain)}"
        drill.advice = "Fix that first: the old cache is not the cause."
        return drill
    every = [*_failed_racers(log), *log.trials]
    drill.trials = [_trial(tried, plain) for tried in every]
    drill.outcome = outcome(_worst(every, plain).start, plain)
    healings = {trial.heals for trial in drill.trials} - {None}
    drill.heals = all(healings) if healings else None
    drill.summary = " ".join(filter(None, [_summary(drill, log, cold), log.note]))
    drill.advice = advice(drill, cold, log.lost)
    return drill


def _summary(drill: Drill, log: DrillLog, cold: Evidence) -> str:
    if log.racers:
        return f"{_crowd(log.racers, cold)} Then a warm start: {drill.trials[-1].detail}"
    if len(drill.trials) > 1:
        outcomes = [trial.outcome for trial in drill.trials]
        counts = [f"{outcomes.count(each)} {each}" for each in BEST_TO_WORST if each in outcomes]
        return f"Of {len(outcomes)} starts: {', '.join(reversed(counts))}."
    (trial,) = drill.trials
    text = f"{trial.label[0].upper()}{trial.label[1:]}: {trial.detail}"
    if log.empty and log.empty.start.ready_s:
        text += f" On an empty cache the same change takes {log.empty.start.ready_s:.3g} s"
        right = any(check.outcome == "same" for check in log.empty.checks)
        text += ", and is right." if right else "."
    return text


def _crowd(racers: list[JudgedStart], cold: Evidence) -> str:
    times = [racer.start.ready_s for racer in racers if racer.start.ready_s]
    text = f"Of {len(racers)} processes at once, {len(times)} got a result"
    if times and cold.ready:
        text += (
            f", the last after {max(times):.3g} s (one alone: {cold.ready - cold.spawned:.3g} s)"
        )
    if cold.covered_lookups():
        missed = sum(
            any(lookup.outcome != "hit" for lookup in racer.evidence.covered_lookups())
            for racer in racers
        )
        text += f"; {missed} missed the cache"
    if cold.covered_builds():
        built = sum(len(racer.evidence.covered_builds()) for racer in racers)
        text += f"; compilers ran {built} times (one alone: {len(cold.covered_builds())})"
    return text + "."


def to_sample(
    drill: Drill, log: DrillLog, plain: JudgedStart
) -> tuple[Sample, dict[str, JudgedStart], list[Finding]]:
    """Return a sample with the worst trial as its warm start, the starts, and the findings."""
    sample = Sample()
    starts = {f"racing cold ({n})": racer for n, racer in enumerate(log.racers, 1)}
    if log.racers:
        sample.cold = max((r.start for r in log.racers), key=lambda s: s.ready_s or 0)
    if log.empty:
        sample.cold, starts["empty-cache"] = log.empty.start, log.empty
    if not log.trials:
        return sample, starts, []
    worst = _worst(log.trials, plain)
    warm = worst.start.evidence
    sample.warm, sample.verdict = worst.start.start, worst.start.verdict
    starts["warm"] = worst.start
    if worst.next:
        sample.later_warm = [worst.next.start]
    found = []
    if outcome(worst.start, plain) == "recompiled":
        # The drill knows the cause, so the misses' own guesses at it are left out.
        missed = any(lookup.outcome != "hit" for lookup in warm.covered_lookups())
        found = list(misses.rebuilt(warm, missed, drill.advice))
        if missed:
            code: Code = "key-changed" if drill.name in ("moved", "changed") else "not-loaded"
            found.append(Finding(code=code, message=drill.summary, advice=drill.advice))
    return sample, starts, found


def worst(drills: Sequence[Drill]) -> Drill:
    """Return the worst of one drill's outcomes in several samples."""
    return max(drills, key=lambda d: (BEST_TO_WORST.index(d.outcome or "hit"), d.heals is False))


def concluded(result: Result, plain: Result) -> Result:
    """Return the result with its drill's cost, and the status that follows from the outcome."""
    drill = result.drill
    assert drill
    if result.warm and result.warm.ready_s and plain.warm and plain.warm.ready_s:
        result = replace(
            result, drill=replace(drill, cost=result.warm.ready_s / plain.warm.ready_s)
        )
    if drill.outcome not in STATUS:
        return result
    failed = [trial for trial in drill.trials if trial.outcome == drill.outcome]
    reason = f"{failed[0].label}: {failed[0].detail}" if failed else drill.summary
    return replace(result, status=STATUS[drill.outcome], reason=reason)
