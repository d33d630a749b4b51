"""Attribute a start's time to the costs on its critical path."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from msgspec import UNSET
from msgspec.structs import replace

from coldwarm.evidence.model import Evidence
from coldwarm.protocol.events import StackSample
from coldwarm.results.timeline import Top
from coldwarm.timeline.lanes import lanes
from coldwarm.timeline.model import Cost, PathStep, ThreadLane
from coldwarm.timeline.path import critical_path

THE_REST = "smaller things"
ELSEWHERE, MAIN_PLACE_SHARE = ", and elsewhere", 0.6  # The main place needs this share.
MOST_SCALE = 2  # Samples are scaled up by at most this, or the two starts did different work.

Amounts = dict[Cost, float]


@dataclass(frozen=True)
class StartTimeline:
    """The lanes and critical path of one start. A start that never became ready has no path."""

    evidence: Evidence
    _latest: ClassVar["StartTimeline | None"] = None

    @classmethod
    def of(cls, evidence: Evidence) -> "StartTimeline":
        """Return the start's timeline. The latest is kept, since several judges ask in turn."""
        if (found := cls._latest) is None or found.evidence is not evidence:
            found = cls._latest = cls(evidence)
        return found

    @cached_property
    def lanes(self) -> list[ThreadLane]:
        return lanes(self.evidence)

    @cached_property
    def path(self) -> list[PathStep]:
        ready = self.evidence.ready
        return [] if ready is None else critical_path(self.evidence, self.lanes, ready)

    @cached_property
    def whole_path(self) -> list[PathStep]:
        """Return the path, which for a server goes on until each request has its first answer."""
        served, ready = self.evidence.served, self.evidence.ready
        if ready is None or not (served and served.responses):
            return self.path
        steps, since = list(self.path), ready
        for response in served.responses:  # Each may come from another worker.
            later = critical_path(self.evidence, self.lanes, response.ended)
            steps += [s._replace(began=max(s.began, since)) for s in later if s.ended > since]
            since = response.ended
        return steps

    @cached_property
    def samples(self) -> dict[tuple[int, int], list[StackSample]]:
        """Return the stack samples by process and thread, in order."""
        found = defaultdict(list)
        for stacks in self.evidence.stacks:
            for sample in stacks.samples:
                found[stacks.pid, sample.tid].append(sample)
        return {key: sorted(each) for key, each in found.items()}

    def sampled_in(
        self, lane: ThreadLane, stretches: Sequence[tuple[float, float]], part: str
    ) -> Amounts:
        """Return what the stacks show in these stretches of a lane, which are in order."""
        amounts: Amounts = defaultdict(float)
        samples, first = self.samples.get((lane.process.pid, lane.tid), []), 0
        for began, ended in stretches:
            while first < len(samples) and samples[first].ended <= began:
                first += 1
            for index in range(first, len(samples)):
                if (sample := samples[index]).began >= ended:
                    break
                if cost := sampled_cost(sample, part):
                    amounts[cost] += min(ended, sample.ended) - max(began, sample.began)
        return amounts


def sampled_cost(sample: StackSample, part: str) -> Cost | None:
    if sample.function:
        return Cost(part, sample.function, " > ".join(filter(None, [sample.where, sample.callee])))
    if sample.callee:
        return Cost(part, sample.callee, sample.where)
    file = sample.where.rpartition(":")[0]
    return Cost(part, f"top level of {file}", sample.where) if file else None


def top(timed: StartTimeline, sampled: StartTimeline | None = None) -> list[Top]:
    """Return all that a start waited for, largest first. It adds up to the start's `ready_s`.

    Time that the hook could not name is shared out as in the stacks of the `sampled` start.
    """
    amounts: dict[tuple[Cost, bool], float] = defaultdict(float)
    unnamed: Amounts = defaultdict(float)
    for step in timed.path:
        if step.cost.unnamed:
            unnamed[_placed(step.cost, step.lane)] += step.ended - step.began
        else:
            amounts[_placed(step.cost, step.lane), False] += step.ended - step.began
    shares = _shares(sampled) if sampled else {}
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for cost, seconds in unnamed.items():
        totals[cost.part, cost.name] += seconds
    for cost, seconds in unnamed.items():
        found, sampled_s = shares.get((cost.part, cost.name), ({}, 0.0))
        total_s = totals[cost.part, cost.name]
        scale = min(total_s / sampled_s, MOST_SCALE) * seconds / total_s if sampled_s else 0
        for each, share_s in found.items():
            where = ", ".join(filter(None, [each.where, cost.where]))
            amounts[each._replace(where=where), True] += share_s * scale
        amounts[cost, False] += max(0.0, seconds - scale * sum(found.values()))
    return _joined(
        Top(name=t.name, part=t.part, spent_s=seconds, where=t.where, sampled=estimate or UNSET)
        for (t, estimate), seconds in amounts.items()
        if seconds > 1e-9
    )


def _placed(cost: Cost, lane: ThreadLane) -> Cost:
    """Add a child process to a cost's place. The name stays, so that the costs of ranks join."""
    process = lane.process
    label = process.label.partition(" #")[0]  # Which of several alike it was is a matter of chance.
    if process.parent is None or label == cost.name or cost.part == "gc":
        return cost
    return cost._replace(where=", ".join(filter(None, [cost.where, f"in {label}"])))


def _shares(sampled: StartTimeline) -> dict[tuple[str, str], tuple[Amounts, float]]:
    """Return, for each unnamed cost on the path, what the stacks show in it and its length."""
    stretches = defaultdict(list)
    for step in sampled.path:
        if step.cost.unnamed:
            stretches[step.cost, step.lane].append((step.began, step.ended))
    shares: dict[tuple[str, str], tuple[Amounts, float]] = {}
    for (cost, lane), own in stretches.items():
        amounts, seconds = shares.get((cost.part, cost.name), (defaultdict(float), 0.0))
        for each, share_s in sampled.sampled_in(lane, own, cost.part).items():
            amounts[each] += share_s
        shares[cost.part, cost.name] = amounts, seconds + sum(b - a for a, b in own)
    return shares


def _joined(tops: Iterable[Top], divisor: int = 1) -> list[Top]:
    """Add up the entries that have one name, and return them largest first."""
    groups = defaultdict(list)
    for each in tops:
        groups[each.part, each.name, each.sampled].append(each)
    joined = [
        Top(
            name=name,
            part=part,
            spent_s=sum(each.spent_s for each in group) / divisor,
            where=_main_place(group),
            sampled=sampled,
        )
        for (part, name, sampled), group in groups.items()
    ]
    return sorted(joined, key=lambda each: -each.spent_s)


def _main_place(tops: list[Top]) -> str:
    seconds: dict[str, float] = defaultdict(float)
    for each in tops:
        seconds[each.where.removesuffix(ELSEWHERE)] += each.spent_s
    place = max(seconds, key=lambda where: seconds[where])
    scattered = any(each.where == place + ELSEWHERE for each in tops)
    scattered |= seconds[place] < MAIN_PLACE_SHARE * sum(seconds.values())
    return place + ELSEWHERE if place and scattered else place


def mean(tops: Sequence[list[Top]]) -> list[Top]:
    return _joined((each for one in tops for each in one), len(tops))


def largest(tops: list[Top], most: int) -> list[Top]:
    """Return the `most` largest entries, rounded, and one for the rest so that they add up."""
    kept = [
        replace(each, spent_s=spent_s, where="" if each.where in each.name else each.where)
        for each in tops[:most]
        if (spent_s := round(each.spent_s, 3))
    ]
    rest_s = round(sum(each.spent_s for each in tops) - sum(each.spent_s for each in kept), 3)
    return [*kept, Top(name=THE_REST, part="other", spent_s=rest_s)] if rest_s > 0 else kept
