"""The bars that a result keeps of one start: the long ones, above all on the critical path."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from coldwarm.results import timeline as stored
from coldwarm.timeline.attribution import StartTimeline
from coldwarm.timeline.model import Cost, LaneBar, ThreadLane

BESIDE = 3  # A bar beside the critical path must be this many times as long to be kept.
DEEPEST = 3
MOST_LANES = 8
EXACT, MOSTLY, SAMPLED = range(3)

Stretches = list[tuple[float, float]]


class DrawnBar(NamedTuple):
    began: float
    ended: float
    cost: Cost
    depth: int
    guessed: int = EXACT


def critical(start: StartTimeline) -> dict[ThreadLane, Stretches]:
    """Return the stretches in which the critical path runs on each lane."""
    found: dict[ThreadLane, Stretches] = defaultdict(list)
    for step in start.whole_path:
        own = found[step.lane]
        began = own.pop()[0] if own and own[-1][1] == step.began else step.began
        own.append((began, step.ended))
    return dict(found)


def chart(
    start: StartTimeline,
    sampled: StartTimeline | None,
    share: float,
    labels: dict[stored.Label, int],
) -> stored.Chart:
    """Draw a start, without what is shorter than this `share` of it. New names go into `labels`."""
    spawned, end = start.evidence.spawned, _end(start)
    least_s, paths = share * (end - spawned), critical(start)

    def ms(moment: float) -> int:
        return round(1000 * (min(moment, end) - spawned))

    def on_path_s(lane: ThreadLane) -> float:
        return sum(ended - began for began, ended in paths.get(lane, ()))

    def matters(lane: ThreadLane) -> bool:
        return on_path_s(lane) >= least_s / BESIDE or _work_s(lane, end) >= BESIDE * least_s

    wanted = [lane for lane in start.lanes if lane is start.lanes[0] or matters(lane)]
    kept = sorted(wanted, key=lambda lane: (lane is not start.lanes[0], -on_path_s(lane)))
    lanes = []
    for lane in (lane for lane in wanted if lane in kept[:MOST_LANES]):
        bars = []
        for bar in _drawn(lane, end, least_s, paths.get(lane, [])):
            if bar.cost.unnamed and sampled:
                bar = _named_by_stacks(bar, lane, start, sampled)
            label = labels.setdefault(stored.Label(bar.cost.part, bar.cost.name), len(labels))
            length = ms(bar.ended) - ms(bar.began)
            bars.append(stored.Bar(ms(bar.began), length, label, bar.depth, bar.guessed))
        path = [(ms(a), ms(b)) for a, b in _without_gaps(paths.get(lane, []), least_s / BESIDE)]
        length = ms(lane.ended) - ms(lane.began)
        lanes.append(stored.Lane(lane.label, ms(lane.began), length, path, bars))
    ready_ms, left_out = ms(start.evidence.ready or end), len(wanted) - len(lanes)
    return stored.Chart(ready_ms=ready_ms, end_ms=ms(end), lanes=lanes, left_out=left_out)


def _end(start: StartTimeline) -> float:
    return start.whole_path[-1].ended if start.whole_path else start.evidence.spawned


def _work_s(lane: ThreadLane, end: float) -> float:
    """Return how long a lane worked. Libraries' threads idle unseen, so only named work counts."""
    process = lane.process
    family = (process, *process.ancestors())
    if process.is_helper or process.is_tracker or any(each.is_shown_on_waiter for each in family):
        return 0.0
    return sum(
        min(ended, end) - began
        for began, ended, bar in lane.segments
        if began < end and (lane.is_users or not lane.thread or (bar.span and not bar.idle))
    )


def _without_gaps(stretches: Stretches, least_s: float) -> Stretches:
    """Drop the gaps and the stretches that are too short to see."""
    joined: Stretches = []
    for began, ended in stretches:
        close = joined and began - joined[-1][1] < least_s
        joined.append((joined.pop()[0] if close else began, ended))
    return [(began, ended) for began, ended in joined if ended - began >= least_s]


def _drawn(lane: ThreadLane, end: float, least_s: float, path: Stretches) -> list[DrawnBar]:
    def long_enough(began: float, ended: float) -> bool:
        times = (min(ended, end) - began) / least_s
        return times >= BESIDE or (times >= 1 and any(a < ended and began < b for a, b in path))

    inside = defaultdict(list)
    for bar in sorted(lane.visible_bars, key=lambda bar: bar.began):
        # A package's own modules, and a compiler's waits, are not told apart from it.
        if not _repeats(bar):
            holder = next((each for each in bar.ancestors() if not _repeats(each)), None)
            inside[holder].append(bar)

    def level(holders: list[LaneBar | None], depth: int) -> Iterator[DrawnBar]:
        siblings = [bar for holder in holders for bar in inside[holder]]
        for run in _runs(siblings, least_s / BESIDE):
            began, ended = run[0].began, max(bar.ended for bar in run)
            if long_enough(began, ended):
                yield DrawnBar(began, ended, run[0].cost, depth, MOSTLY if run[1:] else EXACT)
                if depth < DEEPEST:
                    yield from level([*run], depth + 1)

    bars = list(level([None], 0))
    edges = [t for bar in bars if bar.depth == 0 for t in bar[:2]]
    edges = [lane.began, *edges, min(lane.ended, end)]
    for began, ended in zip(edges[::2], edges[1::2], strict=True):
        for background in lane.background:
            gap = max(began, background.began), min(ended, background.ended, end)
            if long_enough(*gap):
                bars.append(_gap(lane, *gap))
    return sorted(bars, key=lambda bar: (bar.began, bar.depth))


def _repeats(bar: LaneBar) -> bool:
    return bar.around is not None and bar.around.cost[:2] == bar.cost[:2]


def _runs(bars: list[LaneBar], gap_s: float) -> list[list[LaneBar]]:
    """Join bars of one cost that follow each other so closely that they fill most of the run."""
    runs: list[list[LaneBar]] = []
    ended = 0.0
    for bar in bars:
        last = runs[-1][-1] if runs else None
        close = last and bar.began - ended < min(gap_s, last.seconds, bar.seconds)
        if last and close and last.cost[:2] == bar.cost[:2]:
            runs[-1].append(bar)
        else:
            runs.append([bar])
        ended = max(ended, bar.ended)
    return runs


def _gap(lane: ThreadLane, began: float, ended: float) -> DrawnBar:
    """Draw a stretch that has no long bar, under the name of its largest cost."""
    amounts: dict[Cost, float] = defaultdict(float)
    for segment in lane.segments:
        if segment.began < ended and began < segment.ended:
            cost = segment.bar.cost._replace(where="")
            amounts[cost] += min(ended, segment.ended) - max(began, segment.began)
    cost = max(amounts, key=lambda each: amounts[each])
    if amounts[cost] < (ended - began) / 2:
        parts: dict[str, float] = defaultdict(float)
        for each, seconds in amounts.items():
            parts[each.part] += seconds
        cost = Cost(max(parts, key=lambda part: parts[part]), "")
    return DrawnBar(began, ended, cost, 0, MOSTLY if len(amounts) > 1 else EXACT)


def _named_by_stacks(
    bar: DrawnBar, lane: ThreadLane, timed: StartTimeline, sampled: StartTimeline
) -> DrawnBar:
    """Name a bar by the sampled start, which is taken to work in the same order and proportions."""
    twin = next((each for each in sampled.lanes if each.label == lane.label), None)
    if twin is None:
        return bar
    own, other = (_unnamed(*pair, bar.cost) for pair in ((timed, lane), (sampled, twin)))
    own_s, other_s = (sum(b - a for a, b in stretches) for stretches in (own, other))
    first, last = (other_s / own_s * sum(min(b, t) - a for a, b in own if a < t) for t in bar[:2])
    matching, passed = [], 0.0
    for a, b in other:
        if passed < last and first < passed + b - a:
            matching.append((a + max(0, first - passed), min(b, a + last - passed)))
        passed += b - a
    amounts: dict[Cost, float] = defaultdict(float)
    for cost, seconds in sampled.sampled_in(twin, matching, bar.cost.part).items():
        amounts[cost._replace(where="")] += seconds
    most = max(amounts, key=lambda each: amounts[each], default=None)
    if most is None or amounts[most] < (last - first) / 2:
        return bar
    return bar._replace(cost=most, guessed=SAMPLED)


def _unnamed(start: StartTimeline, lane: ThreadLane, cost: Cost) -> Stretches:
    end = _end(start)
    segments = (
        segment for segment in lane.segments if segment.bar.cost == cost and segment.began < end
    )
    return [(segment.began, min(segment.ended, end)) for segment in segments]
