"""The finding about a program that has JAX compile a great many single operations."""

from collections import Counter
from collections.abc import Iterator

from coldwarm.evidence.model import Evidence
from coldwarm.protocol.events import Graph
from coldwarm.results.findings import Finding
from coldwarm.value_text import listed, seconds

LEAST_OPERATIONS, LEAST_SHARE = 100, 0.25  # Any program runs some dozens outside a jit.


def op_by_op(cold: Evidence, warm: Evidence) -> Iterator[Finding]:
    operations = _operations(cold)
    if not cold.is_command or len(operations) < LEAST_OPERATIONS:
        return
    if (cold_s := _seconds(cold)) < LEAST_SHARE * cold.lifetime_s:
        return
    lines = Counter(each.where for each in operations.values() if each.where).most_common(3)
    most = f", most for {listed(f'{where} ({n})' for where, n in lines)}" if lines else ""
    yield Finding(
        code="op-by-op",
        message=f"Outside any jit, JAX compiled {len(operations)} operations one by one{most}. "
        f"That took {seconds(cold_s)} cold and {seconds(_seconds(warm))} warm.",
        advice="Put that work into one function under jax.jit, or do it with NumPy.",
        cost_s=_seconds(warm),
    )


def _operations(start: Evidence) -> dict[tuple[int, int | None], Graph]:
    """Return JAX's own graphs, of the process that has the most."""
    in_xla = {(each.pid, each.graph) for each in start.lookups if each.layer == "xla"}
    own = [each for each in start.graphs if each.is_builtin and (each.pid, each.graph) in in_xla]
    busiest = [pid for pid, _ in Counter(each.pid for each in own).most_common(1)]
    return {(each.pid, each.graph): each for each in own if each.pid in busiest}


def _seconds(start: Evidence) -> float:
    """Return how long these took to load or compile. Each compile lies inside its lookup."""
    operations = _operations(start)
    spans = (s for s in start.spans if s.part == "cache_load" and (s.pid, s.graph) in operations)
    return sum(span.t - span.began for span in spans)
