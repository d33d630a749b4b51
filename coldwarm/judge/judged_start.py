"""One start, judged and checked."""

from typing import NamedTuple, get_args

from coldwarm.evidence.model import Evidence
from coldwarm.results.deployment import Outcome
from coldwarm.results.model import Check, Start, Verdict

BEST_TO_WORST: tuple[Outcome, ...] = get_args(Outcome)
FAILURES = ("hung", "crashed", "wrong-output")


class JudgedStart(NamedTuple):
    evidence: Evidence
    start: Start
    verdict: Verdict | None
    checks: list[Check]

    @property
    def wrong(self) -> Check | None:
        return next((check for check in self.checks if check.outcome == "different"), None)

    @property
    def is_spoiled(self) -> bool:
        """Return whether other work on the machine took too much of the start's time."""
        return bool(self.start.noise and self.start.noise.spoiled)

    @property
    def outcome(self) -> Outcome:
        if self.wrong:
            return "wrong-output"
        if self.evidence.error:
            return "hung" if self.evidence.status == "timeout" else "crashed"
        if self.verdict in ("miss", "partial"):
            return "recompiled"
        return "hit" if self.verdict == "hit" else "ran"

    @property
    def compiles(self) -> dict[str, int]:
        """Return how much was compiled in each layer, for comparing with another start."""
        counts = {
            name: layer.builds
            + (layer.misses or 0)
            + (layer.bypasses or 0)
            + (layer.files_written if layer.hits is None and name != "tmp" else 0)
            for name, layer in self.start.layers.items()
        }
        return {name: count for name, count in counts.items() if count}
