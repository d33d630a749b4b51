"""The bars that a result keeps of one start: the long ones, above all on the critical path."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from coldwarm.results import timeline as stored
from coldwarm.timeline.booking import Booked
from coldwarm.timeline.model import Bar, Lane, Thing

BESIDE = 3  # a bar beside the critical path must be this many times as long to be kept
DEEPEST = 3
MOST_LANES = 8
EXACT, MOSTLY, SAMPLED = range(3)

Stretches = list[tuple[float, float]]


class Drawn(NamedTuple):
    began: float
    ended: float
    thing: Thing
    depth: int
    guessed: int = EXACT


def critical(start: Booked) -> dict[Lane, Stretches]:
    """Where the path runs on each lane."""
    found: dict[Lane, Stretches] = defaultdict(list)
    for step in start.whole_path:
        own = found[step.lane]
        began = own.pop()[0] if own and own[-1][1] == step.began else step.began
        own.append((began, step.ended))
    return dict(found)


def chart(
    start: Booked, sampled: Booked | None, share: float, labels: dict[stored.Label, int]
) -> stored.Chart:
    """Leave out what is shorter than this `share` of the start. Names are added to `labels`."""
    spawned, end = start.evidence.spawned, _end(start)
    least_s, paths = share * (end - spawned), critical(start)

    def ms(moment: float) -> int:
        return round(1000 * (min(moment, end) - spawned))

    def on_path_s(lane: Lane) -> float:
        return sum(ended - began for began, ended in paths.get(lane, ()))

    def matters(lane: Lane) -> bool:
        return on_path_s(lane) >= least_s / BESIDE or _work_s(lane, end) >= BESIDE * least_s

    wanted = [lane for lane in start.lanes if lane is start.lanes[0] or matters(lane)]
    kept = sorted(wanted, key=lambda lane: (lane is not start.lanes[0], -on_path_s(lane)))
    lanes = []
    for lane in (lane for lane in wanted if lane in kept[:MOST_LANES]):
        bars = []
        for bar in _drawn(lane, end, least_s, paths.get(lane, [])):
            if bar.thing.unnamed and sampled:
                bar = _named_by_stacks(bar, lane, start, sampled)
            label = labels.setdefault(stored.Label(bar.thing.part, bar.thing.name), len(labels))
            length = ms(bar.ended) - ms(bar.began)
            bars.append(stored.Bar(ms(bar.began), length, label, bar.depth, bar.guessed))
        path = [(ms(a), ms(b)) for a, b in _without_gaps(paths.get(lane, []), least_s / BESIDE)]
        length = ms(lane.ended) - ms(lane.began)
        lanes.append(stored.Lane(lane.label, ms(lane.began), length, path, bars))
    ready_ms, left_out = ms(start.evidence.ready or end), len(wanted) - len(lanes)
    return stored.Chart(ready_ms=ready_ms, end_ms=ms(end), lanes=lanes, left_out=left_out)


def _end(start: Booked) -> float:
    return start.whole_path[-1].ended if start.whole_path else start.evidence.spawned


def _work_s(lane: Lane, end: float) -> float:
    """Helpers and libraries' threads idle where we cannot see, so only named work counts."""
    process = lane.process
    family = (process, *process.ancestors())
    if process.is_helper or process.is_tracker or any(each.is_laid_over for each in family):
        return 0.0
    return sum(
        min(ended, end) - began
        for began, ended, bar in lane.pieces
        if began < end and (lane.is_users or not lane.thread or (bar.span and not bar.idle))
    )


def _without_gaps(stretches: Stretches, least_s: float) -> Stretches:
    """Gaps and stretches that are too short to see are dropped."""
    joined: Stretches = []
    for began, ended in stretches:
        close = joined and began - joined[-1][1] < least_s
        joined.append((joined.pop()[0] if close else began, ended))
    return [(began, ended) for began, ended in joined if ended - began >= least_s]


def _drawn(lane: Lane, end: float, least_s: float, path: Stretches) -> list[Drawn]:
    def long_enough(began: float, ended: float) -> bool:
        times = (min(ended, end) - began) / least_s
        return times >= BESIDE or (times >= 1 and any(a < ended and began < b for a, b in path))

    inside = defaultdict(list)
    for bar in sorted(lane.bars, key=lambda bar: bar.began):
        if not lane.exit or bar.began < lane.exit.began:
            # A package's own modules, and a compiler's waits, are not told apart from it.
            holders = [each for each in bar.outwards() if not _repeats(each)]
            if not _repeats(bar):
                inside[holders[0] if holders else None].append(bar)
    inside[None] += filter(None, [lane.exit])

    def level(holders: list[Bar | None], depth: int) -> Iterator[Drawn]:
        siblings = [bar for holder in holders for bar in inside[holder]]
        for run in _runs(siblings, least_s / BESIDE):
            began, ended = run[0].began, max(bar.ended for bar in run)
            if long_enough(began, ended):
                yield Drawn(began, ended, run[0].thing, depth, MOSTLY if run[1:] else EXACT)
                if depth < DEEPEST:
                    yield from level([*run], depth + 1)

    bars = list(level([None], 0))
    edges = [t for bar in bars if bar.depth == 0 for t in bar[:2]]
    edges = [lane.began, *edges, min(lane.ended, end)]
    for began, ended in zip(edges[::2], edges[1::2], strict=True):
        for ground in lane.ground:
            gap = max(began, ground.began), min(ended, ground.ended, end)
            if long_enough(*gap):
                bars.append(_gap(lane, *gap))
    return sorted(bars, key=lambda bar: (bar.began, bar.depth))


def _repeats(bar: Bar) -> bool:
    return bar.around is not None and bar.around.thing[:2] == bar.thing[:2]


def _runs(bars: list[Bar], gap_s: float) -> list[list[Bar]]:
    """Join bars of one thing that follow each other so closely that they fill most of the run."""
    runs: list[list[Bar]] = []
    ended = 0.0
    for bar in bars:
        last = runs[-1][-1] if runs else None
        close = last and bar.began - ended < min(gap_s, last.seconds, bar.seconds)
        if last and close and last.thing[:2] == bar.thing[:2]:
            runs[-1].append(bar)
        else:
            runs.append([bar])
        ended = max(ended, bar.ended)
    return runs


def _gap(lane: Lane, began: float, ended: float) -> Drawn:
    """A stretch without a long bar goes under the name of its largest thing."""
    amounts: dict[Thing, float] = defaultdict(float)
    for piece in lane.pieces:
        if piece.began < ended and began < piece.ended:
            thing = piece.bar.thing._replace(where="")
            amounts[thing] += min(ended, piece.ended) - max(began, piece.began)
    thing = max(amounts, key=lambda each: amounts[each])
    if amounts[thing] < (ended - began) / 2:
        parts: dict[str, float] = defaultdict(float)
        for each, seconds in amounts.items():
            parts[each.part] += seconds
        thing = Thing(max(parts, key=lambda part: parts[part]), "")
    return Drawn(began, ended, thing, 0, MOSTLY if len(amounts) > 1 else EXACT)


def _named_by_stacks(bar: Drawn, lane: Lane, timed: Booked, sampled: Booked) -> Drawn:
    """The sampled start is taken to do its unnamed work in the same order and proportions."""
    twin = next((each for each in sampled.lanes if each.label == lane.label), None)
    if twin is None:
        return bar
    own, other = (_unnamed(*pair, bar.thing) for pair in ((timed, lane), (sampled, twin)))
    own_s, other_s = (sum(b - a for a, b in stretches) for stretches in (own, other))
    first, last = (other_s / own_s * sum(min(b, t) - a for a, b in own if a < t) for t in bar[:2])
    matching, passed = [], 0.0
    for a, b in other:
        if passed < last and first < passed + b - a:
            matching.append((a + max(0, first - passed), min(b, a + last - passed)))
        passed += b - a
    amounts: dict[Thing, float] = defaultdict(float)
    for thing, seconds in sampled.sampled_in(twin, matching, bar.thing.part).items():
        amounts[thing._replace(where="")] += seconds
    most = max(amounts, key=lambda each: amounts[each], default=None)
    if most is None or amounts[most] < (last - first) / 2:
        return bar
    return bar._replace(thing=most, guessed=SAMPLED)


def _unnamed(start: Booked, lane: Lane, thing: Thing) -> Stretches:
    end = _end(start)
    pieces = (piece for piece in lane.pieces if piece.bar.thing == thing and piece.began < end)
    return [(piece.began, min(piece.ended, end)) for piece in pieces]
