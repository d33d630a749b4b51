"""The findings of a watched start. Nothing is known of the start that filled its caches."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.judge import account, lost_hook, misses
from coldwarm.judge import findings as of_samples
from coldwarm.launch.watching.sighting import Sighting
from coldwarm.plugin import Cause
from coldwarm.protocol.events import Lookup
from coldwarm.registry import caches_named
from coldwarm.results.findings import Code, Finding
from coldwarm.results.model import Verdict
from coldwarm.value_text import from_home, listed

DOUBTS = ("no-evidence", "hook-lost")  # With one of these, some work may not have been seen.
EXEC = "`coldwarm exec` makes a cold start and a warm one"
EMPTY = Cause(
    "the folder was empty",
    "If a cache was built for this start, put it in that folder, or point the program at it.",
)
OTHER_KEY = Cause(
    "",
    "To see which part of the key differs, save this start with --json, and run `coldwarm explain "
    "BUILT THIS.json`. BUILT is the cache as it was built, or a result of `watch` from there.",
)
NOT_LOADED = Cause(
    "it is damaged, cannot be read, or holds guards that no longer pass",
    "Check that the program's user can read the whole cache, and read the program's warnings.",
)
NOT_STORED = Cause(
    "",
    "Check that the program's user can write the cache's folder, and read the program's warnings.",
)


def of_start(seen: Sighting, verdict: Verdict) -> list[Finding]:
    start = seen.evidence
    missed = [each for each in start.lookups if each.outcome != "hit"]
    found = [
        *lost_hook.findings(start),
        *of_samples.of_one_start(start),
        *misses.bypassed([each for each in missed if each.outcome == "bypass"]),
        *_misses(seen, [each for each in missed if each.outcome == "miss"]),
    ]
    if not (missed and verdict == "miss"):  # Where nothing was found, all else was built too.
        found += _rebuilt(start, explained=bool(missed))
    explaining = ("compiler-off", "no-evidence")
    found += map(_unfinished, seen.unfinished)
    if spots := account.blind_spots(start):
        found.append(of_samples.no_counters(spots))
    elif verdict == "none" and start.ready and not any(f.code in explaining for f in found):
        found.append(_nothing_seen(start))
    return [replace(each, message=each.message.replace("warm start", "start")) for each in found]


def _unfinished(what: str) -> Finding:
    return Finding(
        code="no-evidence",
        message=f"The watch ended while {what}, so a miss may have gone unseen.",
        advice="Let the server report that it is ready only when it has loaded and warmed up.",
    )


def _nothing_seen(start: Evidence) -> Finding:
    late = "compiles only once it is ready, " if start.served else ""
    return Finding(
        code="no-evidence",
        message="No counter saw a lookup, no compiler ran, and no known cache was written. The "
        f"program compiles nothing, {late}or loads from a cache that has no counters.",
        advice=f"{EXEC}, and so can tell.",
    )


def _misses(seen: Sighting, missed: list[Lookup]) -> Iterator[Finding]:
    """Yield one finding for each cause. What a graph's miss brings with it is left out."""
    layers, groups = {each.layer for each in missed}, defaultdict(list)
    for each in missed:
        if layers.isdisjoint(registry.layer(each.layer).unpacked_by) and not each.candidate:
            groups[_cause(seen, each)].append(each)
    for (code, cause), group in groups.items():
        names, caches = listed((e.name for e in group), nothing="a function"), _place(seen, group)
        what = "an entry that could not be used" if code == "not-loaded" else "no entry"
        what += ", and none was stored" if code == "never-stored" else ""
        why = f": {cause.why}." if cause.why else "."
        yield misses.from_cause(code, f"For {names}, {caches} had {what}{why}", cause)


def _cause(seen: Sighting, miss: Lookup) -> tuple[Code, Cause]:
    start, known = seen.evidence, registry.causes().get(miss.cause)
    if miss.key in start.inherited_keys:
        return "not-loaded", known if known and known.rejects else NOT_LOADED
    if not start.stored(miss) and miss.layer not in registry.layers_in(seen.unlisted):
        return "never-stored", known or NOT_STORED
    if miss.layer in registry.layers_in(seen.empty):
        return "cache-empty", EMPTY
    return "key-changed", OTHER_KEY


def _place(seen: Sighting, group: list[Lookup]) -> str:
    layers, folders = {each.layer for each in group}, seen.evidence.folders
    homes = (name for name in folders if layers & registry.layers_in([name]))
    paths = listed(
        sorted({from_home(path) for name in homes for path in folders[name]}), nothing=""
    )
    return caches_named(each.layer for each in group) + (f" in {paths}" if paths else "")


def _rebuilt(start: Evidence, explained: bool) -> Iterator[Finding]:
    for finding in misses.rebuilt(start, explained):
        if finding.advice in (misses.BUILD_ONCE, misses.COMPARE_ENTRIES):
            finding.advice = f"{EXEC}, and so tells whether a filled cache would spare that."
        yield finding
