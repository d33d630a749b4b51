"""What a route's build and starts amount to, and the order of the routes."""

from collections.abc import Sequence

from coldwarm import plugin, registry
from coldwarm.evidence.model import Evidence
from coldwarm.judge import account, lost_hook, misses
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.results.findings import Finding
from coldwarm.results.model import Result
from coldwarm.value_text import listed

UNEXPLAINED = misses.Explanation(
    [], advice="If a plain warm start misses too, `coldwarm run` shows the cause."
)


def refusal(route: plugin.Route, build: Evidence, has_files: bool) -> str | None:
    """Return why a build gives this route nothing to ship. A build that crashed gives None."""
    if build.status == "skipped":
        return f"It cannot be built: {(build.error or '').rstrip('.')}."
    if build.error or route.build == "export":
        return route.why_not_built(build)
    if build.outside:
        return f"Its cache is in {listed(build.outside.values())}, which coldwarm leaves alone."
    if not account.work(build, promoted=account.promoted_layers(build)).stored:
        why = build.answers.why_not_compiled or "`coldwarm run` says why"
        return f"The cold start stored nothing: {why.rstrip('.')}."
    if route.builder and build.answers.why_not_saved:
        return f"It cannot be saved: {build.answers.why_not_saved.rstrip('.')}."
    empty = None if has_files else "The cold start wrote to no documented cache folder."
    return route.why_not_built(build) or empty


def why_no_packages(build: Evidence) -> str | None:
    """Return why the start that should build a command's packages built none."""
    for note in build.covered_notes("not-packaged"):
        return f"{note.name} cannot be exported: {note.text.rstrip('.')}."
    if build.error:
        return f"It failed while its packages were built: {build.error}"
    if build.covered_notes("packaged"):
        return None
    return _why_no_stand_in(build) or "It called nothing that it had compiled."


def _why_no_stand_in(start: Evidence) -> str | None:
    if not (missed := lost_hook.off_the_path(start)):
        return None
    return (
        f"The stand-in for the compile call travels on PYTHONPATH, which does not reach "
        f"{listed(missed)}. {lost_hook.KEEP_PATH_ADVICE}"
    )


def why_not_eager(start: Evidence) -> str | None:
    """Return why a start is not eager, if it compiled in spite of the stand-in."""
    owners = registry.owners(each.layer for each in start.lookups)
    names = [each.name for each in owners if each.stand_ins and not each.stand_ins.eager_compiles]
    if not (names or start.covered_notes("graph")):
        return None
    unknown = "still compiled, by a call that coldwarm cannot replace."
    return _why_no_stand_in(start) or f"{listed(names, nothing='It')} {unknown}"


def build_s(route: plugin.Route, build: Evidence) -> float:
    """Return the time from spawn to the artifact. A cache is ready at the last shape's result."""
    if "artifact" in build.marks:
        return build.marks["artifact"] - build.spawned
    if build.is_command:
        return ((build.served and build.served.answered) or build.ready or 0.0) - build.spawned
    saving_s = build.answers.saving_s if route.builder else None
    return build.calls[-1].ended - build.spawned + (saving_s or 0.0)


def findings(route: plugin.Route, cold: Evidence | None, warm: JudgedStart) -> list[Finding]:
    if warm.verdict not in ("miss", "partial") or route.build is None:
        return []
    missed = list(misses.findings(cold, warm.evidence, UNEXPLAINED)) if cold else []
    aside = [each.name for each in warm.evidence.covered_lookups() if each.outcome != "hit"]
    if aside and route.build == "export":
        message = f"Beside its packages, the start compiled {listed(aside)}."
        advice = "Move that work into a compiled function, or ship the cache folder too."
        missed.append(Finding(code="rebuilt", message=message, advice=advice))
    return [*missed, *misses.rebuilt(warm.evidence, bool(missed), route.if_rebuilt)]


def coverage(result: Result, shapes: Sequence[str]) -> str:
    if result.eager:
        return "any"
    served = result.served_shapes
    if len(served) == len(shapes):
        return f"all {len(shapes)}" if len(shapes) > 1 else "the one"
    return f"{len(served)} of {len(shapes)}" + (f": {listed(served)}" if served else "")


def _answer_s(result: Result) -> float | None:
    return result.warm.answer_s if result.warm and result.status == "ok" else None


def rank(results: Sequence[Result]) -> None:
    """Rank the routes. Only one that was used, and whose output is right, gets a rank."""
    floor = next((_answer_s(result) for result in results if result.eager), None)
    order = sorted(results, key=lambda result: _answer_s(result) or float("inf"))
    place = 0
    for result in order:
        assert result.route
        time_s = _answer_s(result)
        outcomes = {check.outcome for check in result.checks}
        used = not result.eager and result.verdict in ("hit", "partial")
        counts = time_s and used and "same" in outcomes
        place += bool(counts)
        result.route.rank = place if counts else None
        result.route.against_eager = time_s / floor if time_s and floor else None
