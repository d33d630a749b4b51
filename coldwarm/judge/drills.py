"""From a drill's starts to its outcome, its sample and its status."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from coldwarm.evidence.model import Evidence, File
from coldwarm.judge import drill_advice, misses
from coldwarm.judge.attempts import BEST_TO_WORST, FAILURES, Attempt
from coldwarm.results.deployment import Cure, Drill, Outcome, Trial
from coldwarm.results.findings import Code, Finding
from coldwarm.results.model import Result, Sample, Status
from coldwarm.wording import layers_named

STATUS: dict[Outcome | None, Status] = {
    "hung": "timeout",
    "crashed": "error",
    "wrong-output": "wrong-output",
}
NO_GROUND = {
    "none": "Nothing was compiled, so there is no cache to rehearse.",
    "miss": "Even a plain warm start misses. Mend that first.",
    "unproven": "Nothing proves that a plain warm start hits. Mend that first.",
}


class Tried(NamedTuple):
    label: str
    attempt: Attempt
    next: Attempt | None = None  # the start after it, where it was no hit
    note: str = ""


@dataclass
class Account:
    """All that one drill did."""

    trials: list[Tried]
    note: str = ""
    cure: Cure | None = None
    lost: list[File] = field(default_factory=list)  # entries that a new container lacks
    racers: list[Attempt] = field(default_factory=list)  # a stampede's cold starts
    empty: Attempt | None = None  # the change on an empty cache


def no_ground(plain: Result) -> str | None:
    if plain.status != "ok":
        return "The plain starts failed."
    return NO_GROUND.get(plain.verdict or "")


def outcome(attempt: Attempt, plain: Attempt) -> Outcome:
    """What a plain warm start compiles too is not the drill's doing."""
    if attempt.outcome == "recompiled" and attempt.verdict == plain.verdict == "partial":
        usual = plain.compiles
        if all(count <= usual.get(layer, 0) for layer, count in attempt.compiles.items()):
            return "hit"
    return attempt.outcome


def _worst(trials: Sequence[Tried], plain: Attempt) -> Tried:
    def badness(tried: Tried) -> tuple[int, bool, float]:
        rank = BEST_TO_WORST.index(outcome(tried.attempt, plain))
        return rank, _heals(tried, plain) is False, tried.attempt.start.ready_s or 0

    return max(trials, key=badness)


def _heals(tried: Tried, plain: Attempt) -> bool | None:
    return outcome(tried.next, plain) == "hit" if tried.next else None


def _detail(attempt: Attempt, plain: Attempt) -> str:
    error = attempt.evidence.error
    if attempt.wrong:
        cache = (
            "The cache hit, yet the"
            if attempt.evidence.covered_lookups()
            and all(lookup.outcome == "hit" for lookup in attempt.evidence.covered_lookups())
            else "The"
        )
        then = f" Then {error.rstrip('.')}." if error else ""
        return f"{cache} output is wrong: {attempt.wrong.detail}.{then}"
    if error:
        return (f"I{error[1:]}" if error.startswith("it ") else error).rstrip(".") + "."
    if outcome(attempt, plain) == "recompiled":
        lookups = attempt.evidence.covered_lookups()
        hidden = lookups and all(lookup.outcome == "hit" for lookup in lookups)
        said = "The counters say hit, yet it" if hidden else "It"
        return f"{said} compiled again: {layers_named(attempt.compiles)}."
    if attempt.outcome == "ran":
        return f"It ran, with the verdict {attempt.verdict or 'unproven'}."
    return "It hit." if attempt.verdict == "hit" else "It compiled no more than a plain warm start."


def _trial(tried: Tried, plain: Attempt) -> Trial:
    return Trial(
        label=tried.label,
        outcome=outcome(tried.attempt, plain),
        ready_s=tried.attempt.start.ready_s,
        heals=_heals(tried, plain),
        detail=f"{tried.note} {_detail(tried.attempt, plain)}".strip(),
    )


def _failed_racers(account: Account) -> list[Tried]:
    return [
        Tried(f"process {number}", racer)
        for number, racer in enumerate(account.racers, 1)
        if racer.outcome in FAILURES
    ]


def tell(name: str, of: str, account: Account, cold: Evidence, plain: Attempt) -> Drill:
    drill = Drill(name=name, of=of, cure=account.cure)
    empty = account.empty
    if empty and (empty.evidence.error or empty.wrong):
        drill.outcome = empty.outcome
        drill.summary = f"The change fails on an empty cache too. {_detail(empty, plain)}"
        drill.advice = "Mend that first: the old cache is not the cause."
        return drill
    every = [*_failed_racers(account), *account.trials]
    drill.trials = [_trial(tried, plain) for tried in every]
    drill.outcome = outcome(_worst(every, plain).attempt, plain)
    healings = {trial.heals for trial in drill.trials} - {None}
    drill.heals = all(healings) if healings else None
    drill.summary = " ".join(filter(None, [_summary(drill, account, cold), account.note]))
    drill.advice = drill_advice.advice(drill, cold, account.lost)
    return drill


def _summary(drill: Drill, account: Account, cold: Evidence) -> str:
    if account.racers:
        return f"{_crowd(account.racers, cold)} Then a warm start: {drill.trials[-1].detail}"
    if len(drill.trials) > 1:
        outcomes = [trial.outcome for trial in drill.trials]
        counts = [f"{outcomes.count(each)} {each}" for each in BEST_TO_WORST if each in outcomes]
        return f"Of {len(outcomes)} starts: {', '.join(reversed(counts))}."
    (trial,) = drill.trials
    text = f"{trial.label[0].upper()}{trial.label[1:]}: {trial.detail}"
    if account.empty and account.empty.start.ready_s:
        text += f" On an empty cache the same change takes {account.empty.start.ready_s:.3g} s"
        right = any(check.outcome == "same" for check in account.empty.checks)
        text += ", and is right." if right else "."
    return text


def _crowd(racers: list[Attempt], cold: Evidence) -> str:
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


def entry(
    drill: Drill, account: Account, cold: Evidence, plain: Attempt
) -> tuple[Sample, dict[str, Evidence], list[Finding]]:
    """The sample, whose warm start is the worst trial's; the starts by name; the findings."""
    sample = Sample()
    starts = {f"racing cold ({n})": racer.evidence for n, racer in enumerate(account.racers, 1)}
    if account.racers:
        sample.cold = max((r.start for r in account.racers), key=lambda s: s.ready_s or 0)
    if account.empty:
        sample.cold, starts["empty-cache"] = account.empty.start, account.empty.evidence
    if not account.trials:
        return sample, starts, []
    worst = _worst(account.trials, plain)
    warm = worst.attempt.evidence
    sample.warm, sample.verdict, starts["warm"] = worst.attempt.start, worst.attempt.verdict, warm
    if worst.next:
        sample.later_warm = [worst.next.start]
    found = []
    if outcome(worst.attempt, plain) == "recompiled":
        # The misses' own causes guess at what the drill knows.
        missed = any(lookup.outcome != "hit" for lookup in warm.covered_lookups())
        found = list(misses.rebuilt(warm, missed))
        if missed:
            code: Code = "key-changed" if drill.name in ("moved", "changed") else "not-loaded"
            found.append(Finding(code=code, message=drill.summary, advice=""))
        for finding in found:
            finding.advice = drill.advice or finding.advice
    return sample, starts, found


def conclude(result: Result, told: Sequence[Drill], plain: Result) -> None:
    """Give the result its worst sample's drill, and the status that follows from it."""
    drill = msgspec.structs.replace(
        max(told, key=lambda d: (BEST_TO_WORST.index(d.outcome or "hit"), d.heals is False))
    )
    if result.warm and result.warm.ready_s and plain.warm and plain.warm.ready_s:
        drill.cost = result.warm.ready_s / plain.warm.ready_s
    if drill.outcome in STATUS:
        failed = [trial for trial in drill.trials if trial.outcome == drill.outcome]
        result.status = STATUS[drill.outcome]
        result.reason = f"{failed[0].label}: {failed[0].detail}" if failed else drill.summary
    result.drill, result.saving = drill, None
    result.findings = [each for each in result.findings if each.code != "no-bytecode"]
