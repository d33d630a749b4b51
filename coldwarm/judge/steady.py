"""Steady state over several starts, and what it shows."""

from coldwarm.results.findings import Finding
from coldwarm.results.model import Result
from coldwarm.results.steady import Steady


def summarize(per_start: list[Steady]) -> Steady | None:
    """The start with the median wall time."""
    ordered = sorted(per_start, key=lambda steady: steady.wall_s or 0)
    return ordered[len(ordered) // 2] if ordered else None


def findings(result: Result) -> list[Finding]:
    bound = [shape.name for shape in result.shapes if shape.steady and shape.steady.launch_bound]
    message = f"The host is the limit on {', '.join(bound)}."
    return (
        [Finding(code="launch-bound", message=message, advice="Replay a graph.")] if bound else []
    )
