"""Times per call, and the rules for when there are enough of them."""

import math
import statistics
from dataclasses import dataclass, field

from coldwarm.protocol.answers import SpreadAnswer

TIGHT = 0.005  # Sampling ends once the median's 95% interval is within this share of it.
DRIFT = 0.10


@dataclass
class CallTimes:
    values: list[float] = field(default_factory=list)
    calls: int = 0

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def quartiles(self) -> tuple[float, float]:
        if len(self.values) == 1:
            return self.values[0], self.values[0]
        low, _, high = statistics.quantiles(self.values, method="inclusive")
        return low, high

    def tight(self) -> bool:
        if len(self.values) < 10:
            return False
        low, high = self.quartiles()
        return 1.57 * (high - low) / math.sqrt(len(self.values)) <= TIGHT * self.median

    def drifting(self) -> bool | None:
        """Return whether the first and last thirds of the samples differ, or None if too few."""
        third = len(self.values) // 3
        if third < 2:
            return None
        ends = self.values[:third], self.values[-third:]
        fast, slow = (CallTimes(end) for end in sorted(ends, key=statistics.median))
        return slow.median > (1 + DRIFT) * fast.median and slow.quartiles()[0] > fast.quartiles()[1]

    def spread(self) -> SpreadAnswer:
        low, high = self.quartiles()
        return {
            "q1_s": low,
            "q3_s": high,
            "mean_s": statistics.fmean(self.values),
            "samples": len(self.values),
            "calls": self.calls,
        }
