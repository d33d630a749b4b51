"""What a route's build and starts amount to, and the order of the routes."""

import re
from collections.abc import Sequence

from coldwarm.evidence.model import Evidence, Window
from coldwarm.judge import misses, verdict
from coldwarm.judge.attempts import Attempt
from coldwarm.results.findings import Finding
from coldwarm.results.model import Result, Verdict
from coldwarm.wording import listed

REBUILT_ADVICE = {
    "bundle": "A bundle holds cache entries, but not what torch builds round them: C++ kernels, "
    "headers, probes and Triton's helpers. The route `everything` does.",
    "aot": "The public loader compares the package with this CPU, and builds torch's probes to do "
    "so. The route `aot-direct` leaves that check out.",
}


def refusal(route: str, build: Evidence, has_files: bool) -> str | None:
    """Why a build that ran gives this route nothing to ship."""
    if "shapes" in build.answers:
        return None
    if build.outside:
        return f"Its cache is in {listed(build.outside.values())}, which coldwarm leaves alone."
    if not verdict.work(build, promoted=verdict.promoted_layers(build)).stored:
        why = build.answers.get("why_not_compiled") or "`coldwarm run` says why"
        return f"The cold start stored nothing: {why.rstrip('.')}."
    if route in ("bundle", "precompile") and (why := build.answers.get("refused")):
        return f"It cannot be saved: {why.rstrip('.')}."
    if route == "precompile" and not any(file.layer == "dynamo" for file in build.written):
        return (
            "Dynamo saved no entry for this model. It cannot save guards on a class that is "
            "defined inside a function, for one; --keep DIR has the log."
        )
    return None if has_files else "The cold start wrote to no documented cache folder."


def refusal_at_load(route: str, start: Evidence) -> str | None:
    """Dynamo names a module that is not global by its address, and saves that name."""
    lost = re.search(r"NameError: name '___module_(\w+)_\d+_c\d+'", start.error or "")
    if route != "precompile" or not lost:
        return None
    return (
        f"Dynamo cannot load its entry, since `{lost[1]}` is no global name in the model's file. "
        f"Import it at the top, or add `global {lost[1]}` before the import."
    )


def build_s(build: Evidence, route: str) -> float:
    """From spawn to the artifact. For a cache, that is the last shape's result."""
    if "artifact" in build.marks:
        return build.marks["artifact"] - build.spawned
    saving_s: float = build.answers["saving_s"] if route in ("bundle", "precompile") else 0.0
    return build.calls[-1].ended - build.spawned + saving_s


def forget_unpacked(start: Evidence) -> None:
    """Loading a bundle writes cache files, which is no compiling."""
    loaded = start.marks.get("compile_call", 0.0)
    start.written = [file for file in start.written if file.t > loaded]


def judged_alone(attempt: Attempt, shapes: int) -> Attempt:
    """For a package or eager code, which have no cold start to be held against."""
    evidence = attempt.evidence
    if len(evidence.calls) < shapes:
        return attempt
    for call in attempt.start.shapes:
        call.verdict = _verdict(evidence, [evidence.shape_windows[call.name]])
    return attempt._replace(verdict=_verdict(evidence, None))


def _verdict(evidence: Evidence, windows: list[Window] | None) -> Verdict:
    if verdict.blind_spots(evidence):
        return "unproven"
    done = verdict.work(evidence, windows)
    if not done.loaded:
        return "miss" if done.compiled else "none"
    return "partial" if done.compiled or done.toolchain_built else "hit"


def findings(route: str, cold: Evidence | None, attempt: Attempt) -> list[Finding]:
    warm = attempt.evidence
    if attempt.verdict not in ("miss", "partial"):
        return []
    missed = list(misses.findings(cold, warm, None)) if cold else []
    for finding in missed:
        if finding.code == "key-changed":
            finding.advice = "If a plain warm start misses too, `coldwarm run` shows the cause."
    rebuilt = list(misses.rebuilt(warm, bool(missed)))
    for finding in rebuilt:
        finding.advice = REBUILT_ADVICE.get(route, finding.advice)
    return missed + rebuilt


def coverage(result: Result, shapes: Sequence[str]) -> str:
    if result.eager:
        return "any"
    served = [shape.name for shape in result.shapes if shape.verdict not in (None, "miss")]
    if len(served) == len(shapes):
        return f"all {len(shapes)}" if len(shapes) > 1 else "the one"
    return f"{len(served)} of {len(shapes)}" + (f": {listed(served)}" if served else "")


def ready_s(result: Result) -> float | None:
    return result.warm.ready_s if result.warm and result.status == "ok" else None


def rank(results: Sequence[Result]) -> None:
    """Only a route that was used, and whose output is right, has a place."""
    floor = next((ready_s(result) for result in results if result.eager), None)
    order = sorted(results, key=lambda result: ready_s(result) or float("inf"))
    place = 0
    for result in order:
        assert result.route
        time_s = ready_s(result)
        counts = time_s and not result.eager and result.verdict in ("hit", "partial")
        place += bool(counts)
        result.route.rank = place if counts else None
        result.route.against_eager = time_s / floor if time_s and floor else None
