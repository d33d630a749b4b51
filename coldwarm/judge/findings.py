"""The findings of one sample. Each function here makes one kind."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from coldwarm.evidence.model import Evidence, within
from coldwarm.judge import misses, verdict
from coldwarm.protocol.resolution import LONGEST_LOOK_AWAY_S
from coldwarm.results.findings import Finding
from coldwarm.results.model import Verdict
from coldwarm.wording import counted, layers_named, listed

SWITCHES_ON = {
    "fx_graph": "Unset TORCHINDUCTOR_FORCE_DISABLE_CACHES and TORCHINDUCTOR_FX_GRAPH_CACHE, "
    "and their settings in the program.",
    "xla": "Unset JAX_ENABLE_COMPILATION_CACHE, and give JAX a folder before its first compile.",
    "triton": "Unset TRITON_ALWAYS_COMPILE.",
    "cinn": "Set FLAGS_enable_cinn_kernel_cache=true; it needs Paddle 3.3 or later.",
    "cupy": "Unset CUPY_CACHE_IN_MEMORY.",
    "ccache": "Unset CCACHE_DISABLE.",
}


class Case(NamedTuple):
    cold: Evidence
    warm: Evidence
    verdict: Verdict
    eager: bool = False
    lent_jax_folder: str | None = None  # where the user's environment names none
    explanation: misses.Explanation | None = None


def for_sample(case: Case) -> list[Finding]:
    found = [*_not_cold(case), *_compiler_off(case), *_cache_off(case)]
    if case.verdict in ("miss", "partial"):
        missed = list(misses.findings(case.cold, case.warm, case.explanation))
        explained = any(each.outcome != "hit" for each in case.warm.covered_lookups())
        found += missed
        # A cache that is off or out of reach takes the toolchain's files with it.
        lost = case.verdict == "miss" and any(f.code in ("cache-off", "not-loaded") for f in found)
        if not (lost and explained):
            found += misses.rebuilt(case.warm, explained)
        searched = any(each.candidate for each in case.warm.covered_lookups())  # autotuned-again
        if not (missed or searched or any(f.code in ("cache-off", "rebuilt") for f in found)):
            found += _unexplained(case)
    if case.verdict == "unproven" and not any(each.code == "not-cold" for each in found):
        found.append(_no_evidence(case))
    for make in (_compiled_in_builder, _recompiled, _recompile_limit, _graph_breaks, _killed):
        found += make(case)
    return found


def _not_cold(case: Case) -> Iterator[Finding]:
    cold, warm = case.cold, case.warm
    cure = (
        "Let the program take the folder from the usual variable, from one of its own that you "
        "name with --cache-var NAME, or from an argument that you write as {cache}."
    )
    for cache, path in {**cold.outside, **warm.outside}.items():
        yield Finding(
            code="not-cold",
            message=f"The {cache} cache is at {path}, outside the sandbox. coldwarm leaves that "
            "folder alone, so a cold start may find it filled.",
            advice=cure,
        )
    if cold.outside or warm.outside:
        return
    if layers := verdict.foreign_hits(cold):
        yield Finding(
            code="not-cold",
            message=f"The cold start hit the {layers_named(sorted(layers))} cache although the "
            "sandbox was empty: the program loads saved artifacts, or asks a remote cache.",
            advice="Leave the load out, or keep the artifacts under {cache}.",
        )


def escaped_builds(
    first: Evidence, later: Evidence, rewritten: set[str | None]
) -> Iterator[Finding]:
    """A compiler wrote outside the sandbox, and a later start had no need to run it."""
    again = {build.output for build in later.builds}
    again |= rewritten & {b.output for b in first.builds if b.ended - b.began < LONGEST_LOOK_AWAY_S}
    kept = [
        build.output
        for build in first.covered_builds()
        if build.outside and build.output and build.output not in again
    ]
    if kept and len(later.covered_builds()) < len(first.covered_builds()):
        yield Finding(
            code="not-cold",
            message=f"The program keeps what it builds in {listed(map(os.path.dirname, kept))}, "
            "outside the sandbox. coldwarm leaves that alone, so only its first start was cold.",
            advice="Name the variable that moves that folder with --cache-var NAME, or write it "
            "as {cache} in the command.",
        )


def _compiler_off(case: Case) -> Iterator[Finding]:
    warm = case.warm
    errors = warm.covered_notes("compile-error")
    if errors:
        yield Finding(
            code="compiler-off",
            message=f"The compiler failed on {listed(each.name for each in errors)}, which then "
            f"ran eager: {errors[0].text[:300]}",
            advice="Mend the error, and unset TORCHDYNAMO_SUPPRESS_ERRORS so that it shows.",
        )
    if errors or case.verdict != "none" or case.eager or warm.answers.get("compiled_in_builder"):
        return
    advice = "Switch the compiler on, or declare the code eager with compile=False."
    if why := warm.answers.get("why_not_compiled"):
        if "CINN" in why:
            advice = (
                "CINN needs a GPU and paddlepaddle-gpu 3.3 or later, from Paddle's own index; "
                "point --python paddle=PATH at it."
            )
    elif warm.compilers_off and warm.watched:
        why, advice = f"{listed(warm.compilers_off)} is set", "Unset it."
    elif warm.covered_notes("graph"):
        why = "Dynamo captured graphs, but their backend builds no kernels"
        advice = "Use the inductor backend."
    elif warm.is_command:
        return  # a command that compiles nothing may well mean to
    else:
        why = "no compiler that coldwarm knows did any work"
    yield Finding(
        code="compiler-off",
        message=f"Nothing was compiled: {why}. The times are those of uncompiled code, "
        "whatever their ratio.",
        advice=advice,
    )


def _cache_off(case: Case) -> Iterator[Finding]:
    warm = case.warm
    off = {each.layer for each in warm.covered_lookups() if each.outcome == "off"}
    for layer in sorted(off):
        yield Finding(
            code="cache-off",
            message=f"The {layers_named([layer])} cache is switched off, so each start compiles.",
            advice=SWITCHES_ON.get(layer, "Switch it on."),
        )
    given = any(note.kind == "folder-given" for note in warm.notes)
    if warm.folders.get("jax") == {case.lent_jax_folder} and not given and "xla" not in off:
        yield Finding(
            code="cache-off",
            message="JAX has no cache until it is given a folder, and neither the environment nor "
            "the program gives it one. coldwarm did, for these figures; as deployed, every start "
            "is cold.",
            advice="Set JAX_COMPILATION_CACHE_DIR, or jax_compilation_cache_dir in the program.",
        )


def _unexplained(case: Case) -> Iterator[Finding]:
    """Misses that carry no key, such as ccache's and CINN's."""
    layers = sorted(verdict.work(case.warm, promoted=verdict.promoted_layers(case.cold)).compiled)
    yield Finding(
        code="key-changed",
        message=f"The warm start made new entries in the {layers_named(layers)} cache, which "
        "does not say what its keys hold.",
        advice="Keep both starts' files with --keep DIR, and compare the sources and the flags.",
    )


def _no_evidence(case: Case) -> Finding:
    cold, warm = case.cold, case.warm
    if spots := verdict.blind_spots(cold) + verdict.blind_spots(warm):
        return Finding(
            code="no-evidence",
            message=f"The counters could not be read ({listed(spots, 1)}).",
            advice="Use a version of the framework that docs/caches.md lists as tried.",
        )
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
        advice="Add the program's own cache with --cache-var NAME or {cache}.",
    )


def _compiled_in_builder(case: Case) -> Iterator[Finding]:
    cold = case.cold
    early = [
        note
        for note in cold.notes
        if note.kind == "graph" and cold.calls and note.t < cold.calls[0].began
    ]
    if cold.answers.get("compiled_in_builder") or early:
        yield Finding(
            code="compiled-in-builder",
            message="The builder compiles by itself, as with torch.compile, so part of the "
            "compile is outside the clock and is missing from first_run_s.",
            advice="Return the uncompiled callable, and give the compiler's settings to compile=.",
        )


def _recompiled(case: Case) -> Iterator[Finding]:
    warm = case.warm
    notes = warm.covered_notes("recompile")
    if not notes:
        return
    shapes = [
        shape
        for shape, window in warm.shape_windows.items()
        if any(within([window], note.t) for note in notes)
    ]
    yield Finding(
        code="recompiled",
        message=f"Dynamo recompiled {listed(note.name for note in notes)} "
        f"{counted(len(notes), 'time')}{', at ' + listed(shapes) if shapes else ''}. "
        f"The guard that failed: {listed((note.text[:200] for note in notes), 2)}.",
        advice="Each graph is traced again in every start, even on a hit. Mark the sizes that vary "
        "as dynamic, and pass other values as tensors; sizes 0 and 1 always get their own graph.",
    )


def _recompile_limit(case: Case) -> Iterator[Finding]:
    if notes := case.warm.covered_notes("recompile-limit"):
        yield Finding(
            code="recompile-limit",
            message=f"{listed(note.name for note in notes)} reached Dynamo's recompile limit, and "
            f"runs eager on new inputs. The last guard that failed: {notes[0].text[:200]}.",
            advice="Remove the cause of the recompiles, or raise "
            "torch._dynamo.config.recompile_limit.",
        )


def _graph_breaks(case: Case) -> Iterator[Finding]:
    notes = [n for n in case.warm.covered_notes("graph-break") if "recompile limit" not in n.text]
    if notes:
        reason, _ = Counter(note.text for note in notes).most_common(1)[0]
        yield Finding(
            code="graph-breaks",
            message=f"Dynamo made {counted(len(notes), 'graph break')} in "
            f"{listed(note.name for note in notes)}, most often for: {reason[:200].rstrip('.')}.",
            advice="Each break adds a graph to trace and load. TORCH_LOGS=graph_breaks lists them.",
        )


def _killed(case: Case) -> Iterator[Finding]:
    if case.cold.forced:
        yield Finding(
            code="killed",
            message="The server did not stop when asked, and was killed. A cache that it writes "
            "on its way out is lost.",
            advice="Make it exit on SIGTERM.",
        )
