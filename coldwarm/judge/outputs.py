"""Whether a command's outputs are those of its cold starts."""

from collections.abc import Iterator, Mapping, Sequence

from coldwarm.evidence.model import Evidence
from coldwarm.judge.responses import compare_responses
from coldwarm.results.model import Check

Digests = Mapping[str, str | None]  # A file that the start did not write has None.


def of_command(start: Evidence, colds: Sequence[Evidence]) -> Iterator[Check]:
    """Check a start against the first of `colds`. The others show what differs in any case."""
    if start.digests and len(colds) > 1 and not start.error:
        yield check(start.digests, colds[0].digests, colds[1].digests)
    if start.served and start.served.responses and not start.error:
        answers = [each.served.responses for each in colds if each.served]
        yield compare_responses(start.served.responses, answers).check


def needs_second_cold(warm: Evidence, cold: Evidence) -> bool:
    """Return whether a server's answers differ, and one cold start cannot say if they always do."""
    if not (warm.served and cold.served):
        return False
    return compare_responses(warm.served.responses, [cold.served.responses]).needs_second_cold


def check(actual: Digests, cold: Digests, other_cold: Digests) -> Check:
    """Compare the outputs' digests. An output can be wrong only if two cold starts agree on it."""
    doubt = ""
    for name, digest in actual.items():
        if cold[name] is None:
            doubt = f"the cold start did not write {name}"
        elif cold[name] != other_cold.get(name):
            doubt = f"{name} differs even between two cold starts"
        elif digest != cold[name]:
            detail = f"{name} has other bytes" if digest else f"it did not write {name}"
            return Check(against="cold", outcome="different", detail=detail)
    return Check(against="cold", outcome="unchecked" if doubt else "same", detail=doubt)
