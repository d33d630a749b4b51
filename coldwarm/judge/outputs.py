"""Whether a command's outputs are those of its cold start."""

from collections.abc import Mapping

from coldwarm.results.model import Check

Digests = Mapping[str, str | None]  # None for a file that the start did not write


def check(actual: Digests, cold: Digests, other_cold: Digests) -> Check:
    """Only what two cold starts agree on can be wrong."""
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
