"""Findings about a whole result: its outputs, its noise, and its later warm starts."""

from collections.abc import Iterable, Iterator

from coldwarm.judge import verdict
from coldwarm.judge.noise import host_busy
from coldwarm.results.findings import Finding
from coldwarm.results.model import Check, Result
from coldwarm.value_text import listed

BEST_TO_WORST = ("same", "unchecked", "different")
OWN_OUTPUTS = {"cold": "the cold start's", "eager": "eager's"}  # Any other name is a result's id.


def merge(checks: Iterable[Check]) -> list[Check]:
    """Return the worst check against each reference."""
    ordered = sorted(checks, key=lambda check: BEST_TO_WORST.index(check.outcome))
    return sorted({check.against: check for check in ordered}.values(), key=_order)


def _order(check: Check) -> tuple[bool, str]:
    return check.against not in OWN_OUTPUTS, check.against


def _named(against: str) -> str:
    return OWN_OUTPUTS.get(against, f"that of {against}")


def output_findings(checks: list[Check], is_command: bool) -> Iterator[Finding]:
    for check in checks:
        if check.outcome == "different":
            advice = (
                "Do not ship this cache: the compiler is wrong, or its key leaves out something "
                "that changed. If the difference is only rounding, set Workload(rtol=, atol=)."
            )
            if is_command:
                advice = "Do not ship this cache: its key leaves out something that changed."
            if check.against not in OWN_OUTPUTS:
                advice = "The two do not compute the same thing: mend one, or drop same_output."
            yield Finding(
                code="wrong-output",
                message=f"The output differs from {_named(check.against)}: {check.detail}.",
                advice=advice,
            )
    if unchecked := [check for check in checks if check.outcome == "unchecked"]:
        yield Finding(
            code="unchecked",
            message=f"The output was not checked against "
            f"{listed(_named(check.against) for check in unchecked)}: {unchecked[0].detail}.",
            advice="Make the output the same in every start, as with a fixed seed."
            if is_command
            else "Return tensors and draw from the framework's own generator; declare randomness "
            'with Workload(compare="dropout"), or give compare= a function.',
        )


def busy_findings(result: Result) -> Iterator[Finding]:
    """Report the most spoiled start, but not a drill's cold ones, which may slow each other."""
    sides = ("warm",) if result.drill else ("cold", "warm")
    starts = [(side, getattr(sample, side)) for sample in result.samples for side in sides]
    spoiled = [(s.noise, side) for side, s in starts if s and s.noise and s.noise.spoiled]
    if spoiled:
        noise, side = max(spoiled, key=lambda pair: pair[0].lost_s)
        yield host_busy(noise, f"A {side} start")


def settling_findings(result: Result) -> Iterator[Finding]:
    last = verdict.worst(s.later_verdicts[-1] for s in result.samples if s.later_verdicts)
    first = verdict.worst(sample.verdict for sample in result.samples)
    if last == "hit" and first in ("miss", "partial"):
        yield Finding(
            code="settles-late",
            message="The first warm start still compiled, but the last one hit.",
            advice="Start the program more than once when you fill the cache.",
        )
