"""The findings of several results, grouped by their code, with the most important first."""

from collections.abc import Iterable
from typing import NamedTuple

from coldwarm.results.findings import Finding
from coldwarm.results.model import Result

# A finding is serious if the figures or the output cannot be trusted, or if the cache misses.
SERIOUS = (
    "wrong-output", "hook-lost",
    "not-cold", "no-evidence", "host-busy", "compiler-off",
    "unreadable", "wrong-path", "not-in-image", "cache-empty", "cache-off",
    "recompile-limit", "not-loaded", "key-changed", "never-stored", "bypassed", "rebuilt",
    "unwatched", "settles-late", "killed", "compiled-in-builder", "compiled-after-ready",
    "stale-bytecode", "snapshot-repeats",
)  # fmt: skip
MINOR = (
    "repeated-work", "temp-cache", "op-by-op", "repeated-blocks", "snapshot-holds",
    "first-run", "no-bytecode", "autotuned-again", "compiled-again", "unchecked",
    "warm-slower", "recompiled", "graph-breaks", "not-timed", "timers-disagree", "gpu-shared",
    "gpu-throttled", "warm-larger", "launch-bound", "unsettled", "cpu-limit",
)  # fmt: skip


class Concern(NamedTuple):
    """The findings of one code. A case is one wording, with the results that have it."""

    code: str
    cases: list[tuple[Finding, list[Result]]]

    @property
    def results(self) -> list[Result]:
        return list({r.id: r for _, results in self.cases for r in results}.values())

    @property
    def is_serious(self) -> bool:
        return self.code not in MINOR


def concerns(results: Iterable[Result]) -> list[Concern]:
    """Group the findings. An unknown code ranks between the serious ones and the minor ones."""
    found: dict[str, dict[tuple[str, ...], tuple[Finding, list[Result]]]] = {}
    for result in results:
        for each in result.findings:
            cases = found.setdefault(each.code, {})
            cases.setdefault((each.message, each.advice, *each.lines), (each, []))[1].append(result)
    order = [*SERIOUS, *(code for code in found if code not in SERIOUS + MINOR), *MINOR]
    return [Concern(code, list(found[code].values())) for code in order if code in found]
