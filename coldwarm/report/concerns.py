"""The findings of several results: each kind once, and the most important first."""

from collections.abc import Iterable
from typing import NamedTuple

from coldwarm.results.findings import Finding
from coldwarm.results.model import Result

# The figures or the answer cannot be trusted, or the cache does not serve.
SERIOUS = (
    "wrong-output", "not-cold", "no-evidence", "host-busy", "compiler-off", "cache-off",
    "recompile-limit", "not-loaded", "key-changed", "never-stored", "bypassed", "rebuilt",
    "unwatched", "settles-late", "killed", "compiled-in-builder", "compiled-after-ready",
)  # fmt: skip
MINOR = (
    "first-run", "no-bytecode", "autotuned-again", "compiled-again", "unchecked",
    "warm-slower", "recompiled", "graph-breaks", "not-timed", "timers-disagree", "gpu-shared",
    "gpu-throttled", "warm-larger", "launch-bound", "unsettled",
)  # fmt: skip


class Concern(NamedTuple):
    code: str
    forms: list[tuple[Finding, list[Result]]]  # each wording, with the results that have it

    @property
    def results(self) -> list[Result]:
        return list({r.id: r for _, results in self.forms for r in results}.values())

    @property
    def is_serious(self) -> bool:
        return self.code not in MINOR


def concerns(results: Iterable[Result]) -> list[Concern]:
    """A code from a later version comes between the serious ones and the minor ones."""
    found: dict[str, dict[tuple[str, ...], tuple[Finding, list[Result]]]] = {}
    for result in results:
        for each in result.findings:
            forms = found.setdefault(each.code, {})
            forms.setdefault((each.message, each.advice, *each.lines), (each, []))[1].append(result)
    order = [*SERIOUS, *(code for code in found if code not in SERIOUS + MINOR), *MINOR]
    return [Concern(code, list(found[code].values())) for code in order if code in found]
