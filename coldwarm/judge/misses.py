"""Why the warm start did not find what it looked for."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from coldwarm.evidence.model import Evidence
from coldwarm.judge import key_diff, verdict
from coldwarm.protocol.events import Lookup
from coldwarm.results.findings import Finding
from coldwarm.wording import caches_named, counted, layers_named, listed

NEVER_STORED = {
    "threshold": (
        "it compiled too quickly for JAX to keep",
        "Set JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0, or "
        "jax_persistent_cache_min_compile_time_secs in the program.",
    ),
    "size": (
        "JAX did not try to write it: the entry is under its size threshold, cannot be "
        "serialised, or this is not process 0",
        "Set JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES=-1; JAX_EXPLAIN_CACHE_MISSES=1 tells more.",
    ),
    "callback": (
        "it uses a host callback, such as jax.debug.print or pure_callback",
        "Move the callback out of the jitted function, or remove it for deployment.",
    ),
    "backward": (
        "gradients were on, and torch saves the entry only after a backward pass, which never ran",
        "For inference, call it under torch.no_grad(); for training, run backward() once.",
    ),
    "restart": (
        "torch throws its first trace away and starts over, in every start, as it does to fix "
        "the value of a Python float under dynamic=True",
        "Set torch._dynamo.config.specialize_float = True, or mark only the sizes that vary, "
        "with torch._dynamo.mark_dynamic.",
    ),
    "save-failed": (
        "torch tried to save the entry, and could not serialise or write it",
        "Its warning in the cold start's log names the object at fault: see --keep DIR.",
    ),
    "precompile": (
        "precompile is on, but its entries are written only by a save, and none was made",
        "Call torch.compiler.save_cache_artifacts() after the first run, or unset "
        "TORCH_CACHING_PRECOMPILE.",
    ),
    "numba-uncached": (
        "it is compiled without cache=True",
        "Add cache=True to its Numba decorator.",
    ),
    "numba-uncachable": (
        "Numba cannot cache it, as with a large global array, a ctypes pointer or object mode",
        "Pass such values as arguments; Numba's warning on stderr names the one at fault.",
    ),
}
UNKNOWN_NEVER_STORED = (
    "the cold start compiled it, but left no entry",
    "Look for a write error or a failed compiler in the cold start's log, with --keep DIR.",
)
BYPASS_CURES = {
    r"custom pass|custom_pass": (
        "a custom pass has no identity that could go into the key",
        "Make the pass a torch._inductor.custom_graph_pass.CustomGraphPass with a uuid().",
    ),
    r"Unsupported call_function": (
        "the graph calls a function that torch cannot vouch for, as allow_in_graph makes it do",
        "Let Dynamo trace the function, or register it with torch.library.custom_op.",
    ),
    r"pickle": (
        "something in the graph or the settings cannot be pickled",
        "Replace lambdas and local classes there with importable ones.",
    ),
    r"FX graph cache is not enabled": (
        "it needs the FX graph cache, which is off",
        "Unset TORCHINDUCTOR_FX_GRAPH_CACHE.",
    ),
}
UNKNOWN_BYPASS = ("the framework declined to use it", "Remove what the reason names.")


class Explanation(NamedTuple):
    """What the extra, untimed starts showed."""

    changes: list[key_diff.Change]
    hash_seed_cures: bool = False


def findings(cold: Evidence, warm: Evidence, explanation: Explanation | None) -> Iterator[Finding]:
    lookups = warm.covered_lookups()
    yield from _bypassed([each for each in lookups if each.outcome == "bypass"])

    earlier = {(each.layer, each.key): each for each in cold.lookups if each.outcome == "miss"}
    repeated = [
        (earlier[each.layer, each.key], each)
        for each in lookups
        if each.outcome == "miss" and (each.layer, each.key) in earlier
    ]
    lost = [old for old, _ in repeated if not cold.stored(old)]
    yield from _never_stored(cold, lost)
    if refused := [new for old, new in repeated if old.key and cold.stored(old)]:
        yield _not_loaded(cold, warm, refused)
    # An unsaved precompile also gives every graph a random key.
    if key_diff.changed_pairs(cold, warm) and not any(e.unstored == "precompile" for e in lost):
        yield from _key_changed(cold, warm, explanation)


def _bypassed(lookups: list[Lookup]) -> Iterator[Finding]:
    groups = defaultdict(list)
    for lookup in lookups:
        known = (
            cure for text, cure in BYPASS_CURES.items() if re.search(text, lookup.reason or "")
        )
        groups[next(known, UNKNOWN_BYPASS)].append(lookup)
    for (cause, advice), group in groups.items():
        reasons = [
            each.reason.strip().split("\n")[0][:300].rstrip(". ") for each in group if each.reason
        ]
        yield Finding(
            code="bypassed",
            message=f"{_functions(group)} bypassed {_caches(group)}: {cause}. "
            f'The reason given: "{listed(reasons, 2, "none")}".',
            advice=advice,
        )


def _never_stored(cold: Evidence, lookups: list[Lookup]) -> Iterator[Finding]:
    tried = {note.name for note in cold.notes if note.kind == "saving"}
    groups = defaultdict(list)
    for lookup in lookups:
        groups["save-failed" if lookup.key in tried else lookup.unstored].append(lookup)
    for kind, group in groups.items():
        cause, advice = NEVER_STORED.get(kind or "", UNKNOWN_NEVER_STORED)
        detail = f" ({group[-1].reason})" if group[-1].reason else ""
        yield Finding(
            code="never-stored",
            message=f"{_were(group)} never stored in {_caches(group)}: {cause}{detail}.",
            advice=advice,
        )


def _not_loaded(cold: Evidence, warm: Evidence, group: list[Lookup]) -> Finding:
    moved = [name for name, paths in warm.folders.items() if paths != cold.folders.get(name, paths)]
    reasons = [each.reason for each in group if each.reason]
    if moved:
        cause = f"the program gives the {listed(moved)} cache a new folder in each start"
        advice = "Keep the cache in one fixed folder."
    elif reasons:
        cause = reasons[0]
        advice = "Fill the cache with the shapes that will be used, in the same order."
    else:
        cause = "the entry was deleted, is damaged, or holds guards that no longer pass"
        advice = "Read the warm start's log, with --keep DIR."
    return Finding(
        code="not-loaded",
        message=f"{_were(group)} stored in {_caches(group)} under the same key, "
        f"but the warm start could not use it: {cause}.",
        advice=advice,
    )


def _key_changed(cold: Evidence, warm: Evidence, why: Explanation | None) -> Iterator[Finding]:
    pairs = key_diff.changed_pairs(cold, warm)
    group = [new for _, new in pairs]
    advice = "Make that value the same in every process, or pass it in as a tensor."
    if why and why.hash_seed_cures:
        advice = (
            "Pinning PYTHONHASHSEED cures it (tried): the order of a set, or a hash(), gets into "
            "the key. Sort the set, or set PYTHONHASHSEED=0 wherever the cache is filled and used."
        )
    reused = verdict.work(warm).loaded - {each.layer for each in group}
    spared = f" It still loaded from {caches_named(sorted(reused))}." if reused else ""
    if why and why.changes:
        first, *others = why.changes
        same = [each for each in group if each.name == first.name] or group
        more = f" So did the key of {listed(each.name for each in others)}." if others else ""
        yield Finding(
            code="key-changed",
            message=f"The key of {first.name or 'a function'} in "
            f"{_caches(same)} changed between starts, in "
            f"{listed(first.components)}.{more}{spared}",
            advice=advice,
            lines=first.lines,
        )
        return
    if all(old is None for old, _ in pairs):
        cause, advice = "the cold start never compiled it", "Run the same code in both starts."
    elif why is None:
        cause = "its key differs from the cold start's"
        advice = "Run without --no-explain to see the component that differs."
    else:
        cause = "its key differs from the cold start's, and further starts did not show in what"
        advice = advice if why.hash_seed_cures else "Look for input that varies by process."
    yield Finding(
        code="key-changed",
        message=f"{_functions(group)} had no entry in {_caches(group)}: {cause}.{spared}",
        advice=advice,
    )


def rebuilt(warm: Evidence, explained: bool) -> Iterator[Finding]:
    """Work that no counter shows. `explained` says that a counted miss accounts for kernels."""
    done = verdict.work(warm)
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
    if files:
        names = listed((os.path.basename(file.path) for file in files), 1)
        acts.append(f"wrote {counted(len(files), 'cache file')} ({names})")
    hit = any(each.outcome == "hit" for each in warm.covered_lookups()) and not explained
    advice = "Keep what the compiler builds in a cache folder, under a name that does not change."
    if "cpp_header" in again:
        advice = (
            "torch keeps this header in the temp folder, not in its cache folder: "
            "keep $TMPDIR/torchinductor_$USER too."
        )
    yield Finding(
        code="rebuilt",
        message=f"{'The counters say hit, yet the' if hit else 'The'} warm start "
        f"{' and '.join(acts)}. Layer: {layers_named(sorted(again))}.",
        advice=advice,
    )


def _caches(group: list[Lookup]) -> str:
    return caches_named(each.layer for each in group)


def _were(group: list[Lookup]) -> str:
    several = len({each.name for each in group if each.name}) > 1
    return f"{_functions(group)} {'were' if several else 'was'}"


def _functions(group: list[Lookup]) -> str:
    return listed((each.name for each in group), nothing="A function")
