"""The findings of a start on the user's folder, where no cold start says what it should hold."""

from collections.abc import Collection, Iterator

from coldwarm.evidence.model import Evidence
from coldwarm.judge import account, misses
from coldwarm.judge import findings as of_samples
from coldwarm.results.findings import Finding


def of_start(warm: Evidence, homes: Collection[str], of_keys: list[Finding]) -> Iterator[Finding]:
    """Yield a start's findings. `homes` are the sandbox's folders that hold the copies."""
    yield from _doubts(warm, homes)
    yield from (own := of_samples.of_one_start(warm))
    yield from (each for each in of_keys if each not in own)
    explained = any(each.outcome != "hit" for each in warm.covered_lookups())
    yield from misses.rebuilt(warm, explained)


def _doubts(warm: Evidence, homes: Collection[str]) -> Iterator[Finding]:
    for cache, path in warm.outside.items():
        yield Finding(
            code="no-evidence",
            message=f"The program used the {cache} cache at {path}, which is not the copy.",
            advice=f"Give that folder to --warm-from. {of_samples.MOVE_IT}",
        )
    if spots := account.blind_spots(warm):
        yield of_samples.no_counters(spots)
    if not warm.outside and account.served_from_elsewhere(warm, homes):
        yield Finding(
            code="no-evidence",
            message="It hit entries that did not come from the folder: the program loads saved "
            "artifacts, or asks a remote cache.",
            advice="Give --warm-from the folder that holds those entries.",
        )
