"""Why the warm start did not find what it looked for."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from coldwarm import registry
from coldwarm.evidence.model import CompilerRun, Evidence
from coldwarm.judge import account, key_diff
from coldwarm.plugin import Cause, Layer
from coldwarm.protocol.events import Lookup
from coldwarm.registry import caches_named, layers_named
from coldwarm.results.findings import Code, Finding
from coldwarm.value_text import counted, listed

SAVE_FAILED = Cause(
    "the framework tried to save the entry, and could not serialise or write it",
    "Its warning in the cold start's log names the object at fault: see --keep DIR.",
)
UNKNOWN_NEVER_STORED = Cause(
    "the cold start compiled it, but left no entry",
    "Look for a write error or a failed compiler in the cold start's log, with --keep DIR.",
)
UNKNOWN_NOT_LOADED = Cause(
    "the entry was deleted, is damaged, or holds guards that no longer pass",
    "Read the warm start's log, with --keep DIR.",
)
UNKNOWN_BYPASS = Cause("the framework declined to use it", "Change what its reason objects to.")
HASH_SEED = Cause(
    "the order of a set, or a hash(), gets into the key",
    "Pinning PYTHONHASHSEED cures it (tried). Sort the set, or set PYTHONHASHSEED=0 wherever the "
    "cache is filled and used.",
    env={"PYTHONHASHSEED": "0"},
)
BUILD_ONCE = (
    "Build it once, ahead of time, and have each start load the result in place of that build. "
    "Keeping the files is enough only for a tool that looks for them before it builds."
)
COMPARE_ENTRIES = (
    "Keep both starts' files with --keep DIR. A new name means that a value in the key differs by "
    "process; the same name, that the entry is written again instead of loaded."
)


class Explanation(NamedTuple):
    """What the extra, untimed starts showed."""

    changes: list[key_diff.KeyChange]
    hash_seed_cures: bool = False
    advice: str = ""  # This is set if no further start was made.


def findings(cold: Evidence, warm: Evidence, explanation: Explanation | None) -> Iterator[Finding]:
    lookups = warm.covered_lookups()
    yield from bypassed([each for each in lookups if each.outcome == "bypass"])

    earlier = {(each.layer, each.key): each for each in cold.lookups if each.outcome == "miss"}
    repeated = [
        (earlier[each.layer, each.key], each)
        for each in lookups
        if each.outcome == "miss" and (each.layer, each.key) in earlier
    ]
    evicting = {name for name, cause in registry.causes().items() if cause.evicts}
    lost = [old for old, _ in repeated if not cold.stored(old) or old.cause in evicting]
    yield from _never_stored(cold, lost)
    if refused := [new for old, new in repeated if old.key and old not in lost]:
        yield _not_loaded(cold, warm, refused)
    causes = [registry.causes().get(each.cause, UNKNOWN_NEVER_STORED) for each in lost]
    if key_diff.changed_pairs(cold, warm) and not any(cause.changes_keys for cause in causes):
        yield from _key_changed(cold, warm, explanation)


def switched_off(warm: Evidence) -> Iterator[Finding]:
    off = {each.layer: each.cause for each in warm.covered_lookups() if each.outcome == "off"}
    for name in sorted(off):
        known = registry.causes().get(off[name])
        cause = known or _switch_on(registry.layer(name), warm)
        message = f"The {layers_named([name])} cache is switched off, so each start compiles"
        yield from_cause("cache-off", message + (f": {known.why}." if known else "."), cause)


def _switch_on(layer: Layer, warm: Evidence) -> Cause:
    """Return the cure for a cache that is off. It unsets no variable that was never set."""
    if any(layer.switched_on_by.values()):
        return Cause("", layer.switch_on, layer.switched_on_by)
    if names := [name for name in warm.cache_switches if name in layer.switched_on_by]:
        return Cause("", f"Unset {listed(names)}.", dict.fromkeys(names))
    return Cause("", layer.switch_on)


def bypassed(lookups: list[Lookup]) -> Iterator[Finding]:
    groups = defaultdict(list)
    for lookup in lookups:
        groups[registry.causes().get(lookup.cause, UNKNOWN_BYPASS)].append(lookup)
    for cause, group in groups.items():
        reasons = [
            each.reason.strip().split("\n")[0][:300].rstrip(". ") for each in group if each.reason
        ]
        message = f"{_functions(group)} bypassed {_caches(group)}: {cause.why}."
        given = f'The reason given: "{listed(reasons, 2, "none")}".'
        yield from_cause("bypassed", f"{message} {given}", cause)


def _never_stored(cold: Evidence, lookups: list[Lookup]) -> Iterator[Finding]:
    tried = {note.name for note in cold.notes if note.kind == "saving"}
    refused = {note.name: note.cause for note in cold.notes if note.kind == "not-saving"}
    groups = defaultdict(list)
    for lookup in lookups:
        known = registry.causes().get(refused.get(lookup.key, lookup.cause), UNKNOWN_NEVER_STORED)
        groups[SAVE_FAILED if lookup.key in tried else known].append(lookup)
    for cause, group in groups.items():
        detail = f" ({group[-1].reason})" if group[-1].reason else ""
        fate = "not kept" if cause.evicts else "never stored"
        message = f"{_were(group)} {fate} in {_caches(group)}: {cause.why}{detail}."
        yield from_cause("never-stored", message, cause)


def _not_loaded(cold: Evidence, warm: Evidence, group: list[Lookup]) -> Finding:
    moved = [name for name, paths in warm.folders.items() if paths != cold.folders.get(name, paths)]
    named = (registry.causes().get(each.cause) for each in group)
    cause = next((each for each in named if each and each.rejects), None)
    if moved and not cause:
        cause = Cause(
            f"the program gives the {listed(moved)} cache a new folder in each start",
            "Keep the cache in one fixed folder.",
        )
    cause = cause or UNKNOWN_NOT_LOADED
    detail = next((f" ({each.reason})" for each in group if each.reason), "")
    message = (
        f"{_were(group)} stored in {_caches(group)} under the same key, "
        f"but the warm start could not use it: {cause.why}{detail}."
    )
    return from_cause("not-loaded", message, cause)


def _key_changed(cold: Evidence, warm: Evidence, why: Explanation | None) -> Iterator[Finding]:
    pairs = key_diff.changed_pairs(cold, warm)
    group = [new for _, new in pairs]
    reused = account.work(warm).loaded - {each.layer for each in group}
    still_loaded = f" It still loaded from {caches_named(sorted(reused))}." if reused else ""
    if why and why.changes:
        by_cause = defaultdict(list)
        for change in why.changes:
            by_cause[HASH_SEED if why.hash_seed_cures else change.cause].append(change)
        for known, (first, *others) in by_cause.items():
            same = [each for each in group if each.name == first.name] or group
            names = [each.name for each in others if each.name != first.name]
            more = f" So did the key of {listed(names)}." if names else ""
            yield Finding(
                code="key-changed",
                message=f"The key of {first.name or 'a function'} in {_caches(same)} changed "
                f"between starts, in {listed(first.components)}"
                f"{f': {known.why}' if known else ''}.{more}{still_loaded}",
                advice=known.advice if known else "Make what differs the same in every process.",
                env=variables(known) if known else {},
                lines=first.lines,
            )
        return
    if all(old is None for old, _ in pairs):
        cause, advice = "the cold start never compiled it", "Run the same code in both starts."
    elif why is None or why.advice:
        cause = "its key differs from the cold start's"
        advice = (
            why.advice if why else "Run without --no-explain to see the component that differs."
        )
    else:
        cause = "its key differs from the cold start's, and further starts did not show in what"
        advice = "Look for an input of the compiler that differs in each process."
    yield Finding(
        code="key-changed",
        message=f"{_functions(group)} had no entry in {_caches(group)}: {cause}.{still_loaded}",
        advice=advice,
    )


def rebuilt(warm: Evidence, explained: bool, advice: str = "") -> Iterator[Finding]:
    """Report work that no counter shows. `explained` says that a counted miss explains kernels."""
    done = account.work(warm)
    uncounted = done.compiled - {each.layer for each in warm.covered_lookups()}
    by_driver = {file.layer for file in warm.covered_writes() if file.role == "driver"}
    again = done.toolchain_built - by_driver if explained else done.toolchain_built | uncounted
    if not again or not done.any:
        return
    builds = [build for build in warm.covered_builds() if build.layer in again]
    files = [file for file in warm.covered_writes() if file.layer in again and file.role != "inert"]
    acts = []
    if builds:
        programs = listed(build.program for build in builds)
        sources = listed((os.path.basename(build.source) for build in builds), 1)
        acts.append(f"ran {programs} {counted(len(builds), 'time')}, on {sources}")
        acts[-1] += _asked_at(warm, builds[0])
    if files:
        names = listed((os.path.basename(file.path) for file in files), 1)
        acts.append(f"wrote {counted(len(files), 'cache file')} ({names})")
    hit = any(each.outcome == "hit" for each in warm.covered_lookups()) and not explained
    known = [registry.layer(name).if_rebuilt for name in sorted(again)]
    advice = next(filter(None, [advice, *known]), BUILD_ONCE if builds else COMPARE_ENTRIES)
    yield Finding(
        code="rebuilt",
        message=f"{'The counters say hit, yet the' if hit else 'The'} warm start "
        f"{' and '.join(acts)}. Layer: {layers_named(sorted(again))}.",
        advice=advice,
    )


def _asked_at(start: Evidence, build: CompilerRun) -> str:
    """Name the user's line that was waiting for a child process while this build ran."""
    waits = (s for s in start.spans if s.kind == "child" and s.where and not s.unfinished)
    around = (s.where for s in waits if s.began <= build.ended and build.began <= s.t)
    return next((f" (for {where})" for where in around), "")


def from_cause(code: Code, message: str, cause: Cause) -> Finding:
    """Return a finding that has the advice and the variables of its cause."""
    return Finding(code=code, message=message, advice=cause.advice, env=variables(cause))


def variables(cause: Cause) -> dict[str, str | None]:
    """Return the variables that cure a cause. Flags are left out, as they would replace others."""
    return {name: value for name, value in cause.env.items() if isinstance(name, str)}


def _caches(group: list[Lookup]) -> str:
    return caches_named(each.layer for each in group)


def _were(group: list[Lookup]) -> str:
    several = len({each.name for each in group if each.name}) > 1
    return f"{_functions(group)} {'were' if several else 'was'}"


def _functions(group: list[Lookup]) -> str:
    return listed((each.name for each in group), nothing="A function")
