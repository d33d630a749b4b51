"""The findings of a start on the user's folder, where no cold start says what it should hold."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.judge import account, misses
from coldwarm.judge import findings as of_samples
from coldwarm.registry import caches_named
from coldwarm.results.findings import Finding
from coldwarm.value_text import listed

FILL_AGAIN = (
    "Fill the folder again with this program, these versions and these settings, on this kind of "
    "machine. If it still misses, `coldwarm exec` without --warm-from shows why."
)


def of_start(warm: Evidence, homes: Collection[str]) -> Iterator[Finding]:
    """Yield a start's findings. `homes` are the sandbox's folders that hold the copies."""
    yield from _doubts(warm, homes)
    yield from _misses(warm)


def _doubts(warm: Evidence, homes: Collection[str]) -> Iterator[Finding]:
    for cache, path in warm.outside.items():
        yield Finding(
            code="no-evidence",
            message=f"The program used the {cache} cache at {path}, which is not the copy.",
            advice=f"Give that folder to --warm-from. {of_samples.MOVE_IT}",
        )
    if spots := account.blind_spots(warm):
        yield Finding(
            code="no-evidence",
            message=f"The counters could not be read ({listed(spots, 1)}).",
            advice="Use a version of the framework that docs/caches.md lists as tried.",
        )
    if not warm.outside and account.served_from_elsewhere(warm, homes):
        yield Finding(
            code="no-evidence",
            message="It hit entries that did not come from the folder: the program loads saved "
            "artifacts, or asks a remote cache.",
            advice="Give --warm-from the folder that holds those entries.",
        )


def _misses(warm: Evidence) -> Iterator[Finding]:
    lookups = warm.covered_lookups()
    yield from of_samples.of_one_start(warm)
    yield from misses.bypassed([each for each in lookups if each.outcome == "bypass"])
    by_presence = defaultdict(list)
    for each in (each for each in lookups if each.outcome == "miss"):
        by_presence[each.key in warm.inherited_keys].append(each)
    for is_there, group in by_presence.items():
        known = filter(None, (registry.causes().get(each.cause) for each in group))
        # A miss's cause says why an entry is not stored, which matters only if this one was not.
        unstored = not is_there and not all(map(warm.stored, group))
        cause = next((each for each in known if (each.rejects if is_there else unstored)), None)
        names, caches = listed(e.name for e in group), caches_named(e.layer for e in group)
        what = "an entry that could not be used" if is_there else "no entry"
        yield Finding(
            code="not-loaded" if is_there else "never-stored" if cause else "key-changed",
            message=f"For {names}, the folder has {what} in {caches}"
            + (f": {cause.why}." if cause else "."),
            advice=f"{cause.advice} Then fill the folder again." if cause else FILL_AGAIN,
            env=misses.variables(cause) if cause else {},
        )
    yield from misses.rebuilt(warm, explained=any(each.outcome != "hit" for each in lookups))
