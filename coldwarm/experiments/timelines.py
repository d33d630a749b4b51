"""The starts of one job that its timeline is made from."""

from collections.abc import Iterator

import msgspec

from coldwarm.evidence.model import Evidence
from coldwarm.results.model import Result
from coldwarm.timeline import summary

SHARE_OF_A_RESULT = 0.3  # the most that its timeline and `top` add to its size


class TimedStarts:
    def __init__(self) -> None:
        self._colds: list[Evidence] = []
        self._warms: list[Evidence] = []
        self._sampled: Evidence | None = None
        self._analysis: summary.Analysis | None = None

    def add(self, cold: Evidence | None, warm: Evidence, sampled: Evidence | None) -> None:
        """Add a sample's starts. `sampled` is the untimed warm start whose stacks were sampled."""
        self._colds += filter(None, [cold])
        self._warms.append(warm)
        self._sampled, self._analysis = sampled, None

    def describe(self, result: Result) -> None:
        if not (self._warms and result.warm):
            return
        if self._analysis is None:
            most_bytes = int(SHARE_OF_A_RESULT * len(msgspec.json.encode(result)))
            self._analysis = summary.analyse(self._colds, self._warms, self._sampled, most_bytes)
        cold_top, result.warm.top, result.timeline = self._analysis
        if result.cold:
            result.cold.top = cold_top

    def typical(self) -> Iterator[tuple[str, Evidence]]:
        """Yield the median cold and warm starts and the sampled one, with a title for each."""
        for title, starts in (("cold", self._colds), ("warm", self._warms)):
            yield from ((title, start) for start in summary.middle(starts)[:1])
        if self._sampled and self._sampled.stacks:
            yield "untimed warm", self._sampled
