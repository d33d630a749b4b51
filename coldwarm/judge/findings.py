"""The findings of one sample. Each function here makes one kind."""

import os
import shlex
from collections.abc import Iterator, Sequence

from coldwarm import registry
from coldwarm.evidence.accesses import Place, within
from coldwarm.evidence.model import Evidence
from coldwarm.judge import account, misses, repeated_work, server_findings, verdict
from coldwarm.judge.compiled.blocks import repeated_blocks
from coldwarm.judge.compiled.finding import recompiled
from coldwarm.judge.verdict import Case
from coldwarm.plugin import Cause
from coldwarm.registry import caches_named, layers_named
from coldwarm.results.findings import Finding
from coldwarm.value_text import counted, from_home, listed

MOVE_IT = (
    "Let the program take the folder from the usual variable, from one of its own that you name "
    "with --cache-var NAME, or from an argument that you write as {cache}."
)
NO_CACHE = Cause("", "Give the compiler a cache folder, and name that folder with --cache-dir.")


def for_sample(case: Case, explanation: misses.Explanation | None = None) -> list[Finding]:
    """Return the findings that explain the verdict on a cold start and a warm one."""
    cold, warm, judged = case.cold, case.warm, verdict.judge(case)
    assert cold
    found = list(_not_cold(case, cold))
    found += _compiler_off(warm, idle=judged == "none" and not case.eager)
    found += [*_cache_off(warm), *_unwritable(cold)]
    found += _unwatched(warm)
    promoted = account.promoted_layers(cold, warm)
    done = account.work(warm, promoted=promoted)
    compiled = done.compiled or (done.loaded and done.toolchain_built)
    if compiled and (judged in ("miss", "partial") or verdict.unwatched(warm)):
        missed = list(misses.findings(cold, warm, explanation))
        explained = any(each.outcome != "hit" for each in warm.covered_lookups())
        found += [*missed, *_uncounted(warm)]
        # A cache that is off or out of reach takes the toolchain's files with it.
        lost = judged == "miss" and any(f.code in ("cache-off", "not-loaded") for f in found)
        if not (lost and explained):
            found += misses.rebuilt(warm, explained)
        autotuned = any(each.candidate for each in warm.covered_lookups())
        if not (missed or autotuned or any(f.code in ("cache-off", "rebuilt") for f in found)):
            found.append(_unexplained(sorted(done.compiled | done.toolchain_built)))
    if judged == "unproven" and not any(each.code in ("not-cold", "unwatched") for each in found):
        found.append(_no_evidence(cold, warm))
    found += [*_compiled_in_builder(cold), *recompiled(cold, warm), *repeated_blocks(cold)]
    return [
        *found,
        *_of_integrations(cold, warm),
        *server_findings.compiled_after_ready(cold, warm),
        *server_findings.cut_short(cold),
        *repeated_work.findings(cold, warm),
    ]


def of_one_start(warm: Evidence) -> list[Finding]:
    """Return the findings that need no cold start."""
    off = _compiler_off(warm, idle=not account.work(warm).any)
    found = [*off, *misses.switched_off(warm), *_unwatched(warm), *_uncounted(warm)]
    found += [*recompiled(None, warm), *_of_integrations(Evidence(), warm)]
    return [*found, *repeated_work.findings(Evidence(), warm)]


def _of_integrations(cold: Evidence, warm: Evidence) -> Iterator[Finding]:
    for integration in registry.integrations():
        yield from (each for make in integration.findings for each in make(cold, warm))


def _not_cold(case: Case, cold: Evidence) -> Iterator[Finding]:
    outside = {**cold.outside, **case.warm.outside}
    strange = account.foreign_hits(cold) | {e.layer for e in account.unstored_hits(case.warm)}
    named = {place.path for place in case.uncovered}
    for cache, path in outside.items():
        if not any(within(path, other) for other in named):
            yield Finding(
                code="not-cold",
                message=f"The {cache} cache is at {from_home(path)}, outside the sandbox. coldwarm "
                "leaves that folder alone, so a cold start may find it filled.",
                advice=MOVE_IT,
            )
    if places := case.uncovered or [Place(path, False) for path in verdict.leaks(case)]:
        yield _uncovered_caches(places)
    elif strange and not outside:
        which = "cold" if account.foreign_hits(cold) else "warm"
        yield Finding(
            code="not-cold",
            message=f"The {which} start hit entries of the {layers_named(sorted(strange))} cache "
            "that no start had stored: the program loads saved artifacts, or asks a remote cache.",
            advice="Run the program without loading them, or keep the artifacts under {cache}.",
        )


def _unwatched(warm: Evidence) -> Iterator[Finding]:
    for each in {each.compiler: each for each in verdict.unwatched(warm)}.values():
        cause = registry.causes().get(each.cause, NO_CACHE)
        message = f"{each.compiler} is at work, and coldwarm cannot count what it compiles"
        why = f": {cause.why}." if cause.why else "."
        yield misses.from_cause("unwatched", message + why, cause)


def _uncounted(warm: Evidence) -> Iterator[Finding]:
    if files := account.uncounted_entries(warm):
        names = listed((os.path.basename(file.path) for file in files), 1)
        yield Finding(
            code="rebuilt",
            message=f"No counter shows a miss, yet the warm start wrote "
            f"{counted(len(files), 'entry', 'entries')} ({names}) to "
            f"{caches_named(file.layer for file in files)}. A process without coldwarm's hook "
            "compiled, as under python -I or where PYTHONPATH is replaced.",
            advice="Keep PYTHONPATH in every process, and coldwarm will say why that one missed.",
        )


def _uncovered_caches(places: Sequence[Place]) -> Finding:
    """Name the caches that no cold start found empty, with the options that would empty them."""
    options = [w for each in places if each.stays_as_folder for w in ("--cache-dir", each.path)]
    if paths := [each.path for each in places if not each.stays_as_folder]:
        flags = "-rf" if any(map(os.path.isdir, paths)) else "-f"
        options += ["--prepare-cold", shlex.join(["rm", flags, *paths])]
    return Finding(
        code="not-cold",
        message=f"The program keeps a cache in {listed(from_home(each.path) for each in places)}. "
        "coldwarm leaves that as it is, so a cold start may find it filled.",
        advice=f"If that holds nothing that you need, add: {shlex.join(options)}",
        options=options,
    )


def _compiler_off(warm: Evidence, idle: bool) -> Iterator[Finding]:
    """Report code that ran eager. `idle` says that nothing compiled, though something should."""
    causes = registry.causes()
    if errors := warm.covered_notes("compile-error"):
        cause = causes.get(errors[0].cause, Cause("", "Mend the error, so that it compiles."))
        message = f"The compiler failed on {listed(each.name for each in errors)}, which then ran"
        yield misses.from_cause("compiler-off", f"{message} eager: {errors[0].text[:300]}", cause)
    if left := warm.covered_notes("fell-back"):
        cause = causes.get(left[0].cause, Cause("the compiler gave up", "Read its warnings."))
        yield Finding(
            code="compiler-off",
            message=f"{listed(each.name for each in left)} fell back to eager: {cause.why}"
            + (f" ({left[0].text[:200]})." if left[0].text else "."),
            advice=cause.advice,
        )
    if errors or left or not idle or warm.answers.compiled_in_builder:
        return
    framework = registry.frameworks().get(warm.framework or "")
    advice = "Switch the compiler on, or declare the code eager with compile=False."
    graphs = [causes[note.cause] for note in warm.covered_notes("graph") if note.cause in causes]
    if why := warm.answers.why_not_compiled:
        advice = (framework and framework.if_not_compiled) or advice
    elif warm.compilers_off and warm.watched:
        why, advice = f"{listed(warm.compilers_off)} is set", "Unset it."
    elif graphs:
        why, advice = graphs[0].why, graphs[0].advice
    elif warm.is_command:
        return  # A command may well be meant to compile nothing.
    else:
        why = "no compiler that coldwarm knows did any work"
    yield Finding(
        code="compiler-off",
        message=f"Nothing was compiled: {why}. The times are those of uncompiled code, "
        "whatever their ratio.",
        advice=advice,
    )


def _cache_off(warm: Evidence) -> Iterator[Finding]:
    off = {each.layer for each in warm.covered_lookups() if each.outcome == "off"}
    yield from misses.switched_off(warm)
    for cache in registry.caches():
        layers = {rule.layer.name for rule in cache.rules if rule.layer}
        if cache.no_default and cache.name in warm.without_default_folder and not layers & off:
            message = (
                f"{cache.no_default.why}, and neither the environment nor the program gives it "
                "one. coldwarm gave it one for these figures; as deployed, every start is cold."
            )
            yield misses.from_cause("cache-off", message, cache.no_default)


def _unwritable(cold: Evidence) -> Iterator[Finding]:
    for each in cold.unwritable:
        setting = f"{each.flag} in {each.variable}" if each.flag else each.variable
        yield Finding(
            code="cache-off",
            message=f"The {each.cache} cache cannot be written in "
            f"{' or '.join(map(from_home, each.folders))}. coldwarm gave it a folder, for these "
            "figures; as deployed, every start compiles again, or fails.",
            advice=f"Set {setting} to a folder that the program can write.",
            env={} if each.flag else {each.variable: "{cache}"},
        )


def _unexplained(layers: list[str]) -> Finding:
    """Report misses in layers that do not say what their keys hold."""
    return Finding(
        code="key-changed",
        message=f"The warm start made new entries in the {layers_named(layers)} cache, which "
        "does not say what its keys hold.",
        advice="Keep both starts' files with --keep DIR, and compare the sources and the flags.",
    )


def no_counters(spots: Sequence[str]) -> Finding:
    return Finding(
        code="no-evidence",
        message=f"The counters could not be read ({listed(spots, 1)}).",
        advice="Use a version of the framework that docs/caches.md lists as tried.",
    )


def _no_evidence(cold: Evidence, warm: Evidence) -> Finding:
    if spots := account.blind_spots(cold) + account.blind_spots(warm):
        return no_counters(spots)
    if warm.read is None:
        return Finding(
            code="no-evidence",
            message="The cold start compiled, but there are no counters, and the temp folder's "
            "file system does not record reads (noatime).",
            advice="Point TMPDIR at a file system that does, such as /dev/shm.",
        )
    return Finding(
        code="no-evidence",
        message="Nothing shows that the warm start loaded what the cold start stored: it may "
        "have skipped the work, or keep it in a place that coldwarm does not know.",
        advice="Add the program's own cache with --cache-dir PATH, --cache-var NAME or {cache}.",
    )


def _compiled_in_builder(cold: Evidence) -> Iterator[Finding]:
    early = [
        note
        for note in cold.notes
        if note.kind == "graph" and cold.calls and note.t < cold.calls[0].began
    ]
    if cold.answers.compiled_in_builder or early:
        yield Finding(
            code="compiled-in-builder",
            message="The builder compiles by itself, so part of the "
            "compile is outside the clock and is missing from first_run_s.",
            advice="Return the uncompiled callable, and give the compiler's settings to compile=.",
        )
