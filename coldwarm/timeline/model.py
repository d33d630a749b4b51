"""Lanes and their bars. Times are on the monotonic clock."""

from __future__ import annotations

import bisect
import heapq
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

from coldwarm.protocol.events import Span


class Cost(NamedTuple):
    """What a stretch of time is attributed to, such as the import of one package."""

    part: str
    name: str
    where: str = ""
    unnamed: bool = False  # Only the process is known.


@dataclass(eq=False)
class IdlePeriod:
    """Waits at one place with next to no work between them, as in a loop that polls."""

    began: float
    ended: float
    count: int = 1
    longest_s: float = 0.0


@dataclass(eq=False)
class LaneBar:
    began: float
    ended: float
    cost: Cost
    span: Span | None = None
    around: LaneBar | None = None
    idle: IdlePeriod | None = None  # The path may leave such a wait for another lane.

    @property
    def seconds(self) -> float:
        return self.ended - self.began

    def ancestors(self) -> Iterator[LaneBar]:
        """Yield the bars that hold this one, from the innermost."""
        bar = self.around
        while bar:
            yield bar
            bar = bar.around


class Segment(NamedTuple):
    """A stretch in which a lane's innermost bar stays the same."""

    began: float
    ended: float
    bar: LaneBar


@dataclass(eq=False)
class ProcessNode:
    pid: int
    name: str  # The name is the same in every start, and for every rank.
    label: str  # The label also tells the process from others of that name.
    began: float
    ended: float
    parent: ProcessNode | None = None
    is_python: bool = False
    is_helper: bool = False  # A compiler started the process.
    is_tracker: bool = False  # This is multiprocessing's tracker, which nothing waits for.
    listens: bool = False
    is_shown_on_waiter: bool = False  # It is a compiler, and is drawn on the lane it held up.
    lanes: list[ThreadLane] = field(default_factory=list, repr=False)  # The main one is first.

    def ancestors(self) -> Iterator[ProcessNode]:
        process = self.parent
        while process:
            yield process
            process = process.parent


@dataclass(eq=False)
class ThreadLane:
    """One thread, or a whole process that is not Python."""

    process: ProcessNode
    tid: int
    began: float
    ended: float
    thread: str = ""  # The main thread has no name.
    is_users: bool = False  # The thread runs a function of the user's.
    started_by: ThreadLane | None = field(default=None, repr=False)
    # The background's bars follow one another through the whole lane. The others lie on them.
    background: list[LaneBar] = field(default_factory=list, repr=False)
    bars: list[LaneBar] = field(default_factory=list, repr=False)
    exit: LaneBar | None = None  # The exit hides any bar that begins within it.

    @property
    def label(self) -> str:
        return f"{self.process.label}, thread {self.thread}" if self.thread else self.process.label

    @property
    def visible_bars(self) -> list[LaneBar]:
        """Return the bars, with the exit in place of all that began during it."""
        if self.exit is None:
            return self.bars
        return [*(bar for bar in self.bars if bar.began < self.exit.began), self.exit]

    @cached_property
    def segments(self) -> list[Segment]:
        return list(itertools.starmap(Segment, flatten(self.background, self.visible_bars)))

    def segment_before(self, moment: float) -> Segment | None:
        index = bisect.bisect_left(self.segments, moment, key=lambda segment: segment.began)
        return self.segments[index - 1] if index else None

    def unnamed_s(self, moment: float) -> float:
        """Return how much of the lane's time before `moment` has no name."""
        index = bisect.bisect_left(self.segments, moment, key=lambda segment: segment.began)
        if not index:
            return 0.0
        last = self.segments[index - 1]
        return self._unnamed_sums[index - 1] - last.bar.cost.unnamed * max(0, last.ended - moment)

    @cached_property
    def _unnamed_sums(self) -> list[float]:
        return list(itertools.accumulate(bar.cost.unnamed * (b - a) for a, b, bar in self.segments))

    @cached_property
    def busy(self) -> list[tuple[float, float]]:
        """Return the beginning and end of each stretch in which the lane was not known to wait."""
        idle = dict.fromkeys(bar.idle for bar in self.bars if bar.idle)
        edges = [self.began, *(t for each in idle for t in (each.began, each.ended)), self.ended]
        return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]


class PathStep(NamedTuple):
    """A stretch of the critical path."""

    began: float
    ended: float
    lane: ThreadLane
    cost: Cost
    bar: LaneBar


class Stretch(Protocol):
    @property
    def began(self) -> float: ...

    @property
    def ended(self) -> float: ...


AnyStretch = TypeVar("AnyStretch", bound=Stretch)


def flatten(
    background: Iterable[AnyStretch], work: Iterable[AnyStretch]
) -> Iterator[tuple[float, float, AnyStretch]]:
    """Give each moment of `background`, whose stretches follow one another, to what began last."""
    waiting = sorted(work, key=lambda each: each.began, reverse=True)
    moments = sorted({t for each in waiting for t in (each.began, each.ended)})
    active: list[tuple[float, float, int, AnyStretch]] = []
    for stretch in background:
        first = bisect.bisect_right(moments, stretch.began)
        inner = moments[first : bisect.bisect_left(moments, stretch.ended)]
        for began, ended in itertools.pairwise([stretch.began, *inner, stretch.ended]):
            while waiting and waiting[-1].began <= began:
                new = waiting.pop()
                heapq.heappush(active, (-new.began, new.ended, len(waiting), new))
            while active and active[0][1] <= began:
                heapq.heappop(active)
            if began < ended:
                yield began, ended, active[0][3] if active else stretch


def union_s(
    spans: Iterable[tuple[float, float]], began: float = 0.0, ended: float = math.inf
) -> float:
    """Return the time from `began` to `ended` that these spans cover. Overlaps count once."""
    total, reached = 0.0, began
    for first, last in sorted(spans):
        total += max(min(last, ended) - max(first, reached), 0.0)
        reached = max(reached, last)
    return total
