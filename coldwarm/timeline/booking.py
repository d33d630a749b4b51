"""Book a start's time along its critical path."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import UNSET

from coldwarm.protocol.events import StackSample
from coldwarm.results.timeline import Top
from coldwarm.timeline.lanes import lanes
from coldwarm.timeline.model import Lane, Step, Thing
from coldwarm.timeline.path import critical_path

if TYPE_CHECKING:
    from coldwarm.evidence.model import Evidence

THE_REST = "smaller things"
ELSEWHERE, MAIN_PLACE_SHARE = ", and elsewhere", 0.6  # where no one place has this share
MOST_STRETCHED = 2  # times the sampled seconds; beyond it, the two starts did different things

Amounts = dict[Thing, float]


@dataclass(frozen=True)
class Booked:
    """A start, laid out. One that never became ready has no path."""

    evidence: Evidence

    @cached_property
    def lanes(self) -> list[Lane]:
        return lanes(self.evidence)

    @cached_property
    def path(self) -> list[Step]:
        ready = self.evidence.ready
        return [] if ready is None else critical_path(self.evidence, self.lanes, ready)

    @cached_property
    def whole_path(self) -> list[Step]:
        """For a server, it goes on until every request has had its first answer."""
        served, ready = self.evidence.served, self.evidence.ready
        if ready is None or not (served and served.responses):
            return self.path
        later = critical_path(self.evidence, self.lanes, served.responses[-1].ended)
        return self.path + [s._replace(began=max(s.began, ready)) for s in later if s.ended > ready]

    @cached_property
    def samples(self) -> dict[tuple[int, int], list[StackSample]]:
        """By process and thread, in order."""
        found = defaultdict(list)
        for stacks in self.evidence.stacks:
            for sample in stacks.samples:
                found[stacks.pid, sample.tid].append(sample)
        return {key: sorted(each) for key, each in found.items()}

    def sampled_in(
        self, lane: Lane, stretches: Sequence[tuple[float, float]], part: str
    ) -> Amounts:
        """What the stacks show in these stretches of a lane, which are in order."""
        amounts: Amounts = defaultdict(float)
        samples, first = self.samples.get((lane.process.pid, lane.tid), []), 0
        for began, ended in stretches:
            while first < len(samples) and samples[first].ended <= began:
                first += 1
            for index in range(first, len(samples)):
                if (sample := samples[index]).began >= ended:
                    break
                if thing := sampled_thing(sample, part):
                    amounts[thing] += min(ended, sample.ended) - max(began, sample.began)
        return amounts


def sampled_thing(sample: StackSample, part: str) -> Thing | None:
    if sample.function:
        return Thing(part, sample.function, " > ".join(filter(None, [sample.where, sample.callee])))
    if sample.callee:
        return Thing(part, sample.callee, sample.where)
    file = sample.where.rpartition(":")[0]
    return Thing(part, f"top level of {file}", sample.where) if file else None


def top(timed: Booked, sampled: Booked | None = None) -> list[Top]:
    """All that a start waited for, largest first. It adds up to the start's `ready_s`.

    Time that the hook could not name is shared out as in the stacks of the `sampled` start.
    """
    amounts: dict[tuple[Thing, bool], float] = defaultdict(float)
    unnamed: Amounts = defaultdict(float)
    for step in timed.path:
        if step.thing.unnamed:
            unnamed[_placed(step.thing, step.lane)] += step.ended - step.began
        else:
            amounts[_placed(step.thing, step.lane), False] += step.ended - step.began
    shares = _shares(sampled) if sampled else {}
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for thing, seconds in unnamed.items():
        totals[thing.part, thing.name] += seconds
    for thing, seconds in unnamed.items():
        found, sampled_s = shares.get((thing.part, thing.name), ({}, 0.0))
        total_s = totals[thing.part, thing.name]
        scale = min(total_s / sampled_s, MOST_STRETCHED) * seconds / total_s if sampled_s else 0
        for each, share_s in found.items():
            where = ", ".join(filter(None, [each.where, thing.where]))
            amounts[each._replace(where=where), True] += share_s * scale
        amounts[thing, False] += max(0.0, seconds - scale * sum(found.values()))
    return _joined(
        Top(name=t.name, part=t.part, spent_s=seconds, where=t.where, sampled=estimate or UNSET)
        for (t, estimate), seconds in amounts.items()
        if seconds > 1e-9
    )


def _placed(thing: Thing, lane: Lane) -> Thing:
    """Ranks do the same things, so the process is no part of a name."""
    process = lane.process
    if process.parent is None or process.label == thing.name or thing.part == "gc":
        return thing
    return thing._replace(where=", ".join(filter(None, [thing.where, f"in {process.label}"])))


def _shares(sampled: Booked) -> dict[tuple[str, str], tuple[Amounts, float]]:
    """For each unnamed thing on the path: what the stacks show in it, and its whole length."""
    stretches = defaultdict(list)
    for step in sampled.path:
        if step.thing.unnamed:
            stretches[step.thing, step.lane].append((step.began, step.ended))
    shares: dict[tuple[str, str], tuple[Amounts, float]] = {}
    for (thing, lane), own in stretches.items():
        amounts, seconds = shares.get((thing.part, thing.name), (defaultdict(float), 0.0))
        for each, share_s in sampled.sampled_in(lane, own, thing.part).items():
            amounts[each] += share_s
        shares[thing.part, thing.name] = amounts, seconds + sum(b - a for a, b in own)
    return shares


def _joined(tops: Iterable[Top], divisor: int = 1) -> list[Top]:
    """One for each name."""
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
    """Rounded, and with one last entry for all the others, so that they still add up."""
    kept = [
        Top(
            name=each.name,
            part=each.part,
            spent_s=spent_s,
            where="" if each.where in each.name else each.where,
            sampled=each.sampled,
        )
        for each in tops[:most]
        if (spent_s := round(each.spent_s, 3))
    ]
    rest_s = round(sum(each.spent_s for each in tops) - sum(each.spent_s for each in kept), 3)
    return [*kept, Top(name=THE_REST, part="other", spent_s=rest_s)] if rest_s > 0 else kept
