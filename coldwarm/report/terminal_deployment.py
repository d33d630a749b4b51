"""The results of `rehearse` and `routes` in the terminal."""

import itertools
from collections.abc import Iterator, Sequence

from rich.console import Console

from coldwarm.report import layout, terminal
from coldwarm.report.words import healing, output, plain, route_order, times
from coldwarm.results.deployment import Drill, Route
from coldwarm.results.model import Result, Run, Times
from coldwarm.value_text import seconds, size

UNRANKED = (
    "No route has a rank or a recipe, since no output was checked. Give --check-stdout, "
    "--check-file FILE, or a server's --request."
)


def _groups(out: Console, run: Run) -> Iterator[list[Result]]:
    """Each implementation's results, under its title."""
    by_job = itertools.groupby(run.results, key=lambda result: f"{result.scenario}/{result.name}")
    for index, (name, group) in enumerate(by_job):
        results = list(group)
        if index:
            out.print()
        if len(results) == 1 and not results[0].samples:
            layout.paragraph(out, f"{name} [{results[0].status}] {results[0].reason}", hang=2)
            continue
        layout.paragraph(out, terminal.title(name, results, run))
        out.print()
        yield results


def show_drills(out: Console, run: Run) -> None:
    for first, *drilled in _groups(out, run):
        table = layout.table(
            "",
            "what happened",
            "verdict",
            "output",
            "spawn to\nresult",
            "against\nplain warm",
            "next start",
            left=4,
        )
        cold, warm = first.cold or Times(), first.warm or Times()
        layout.add_row(table, "cold", "", "", "", seconds(cold.ready_s))
        happened = terminal.outcome(first)
        verdict = first.verdict or "-"
        layout.add_row(table, "plain warm", happened, verdict, output(first), seconds(warm.ready_s))
        for result in drilled:
            assert result.drill
            layout.add_row(
                table,
                result.drill.name,
                result.drill.outcome or result.status,
                result.verdict or "-",
                output(result),
                seconds(result.warm.ready_s if result.warm else None),
                times(result.drill.cost),
                healing(result.drill.heals),
            )
        out.print(table)
        terminal.findings(out, [first])
        _stories(out, drilled)


def _stories(out: Console, results: list[Result]) -> None:
    skipped: dict[str, list[str]] = {}
    for result in results:
        assert result.drill
        if result.status == "skipped":
            skipped.setdefault(result.reason or "", []).append(result.drill.name)
        else:
            _story(out, result.drill, result.reason)
    if skipped:
        layout.heading(out, "Skipped")
    for reason, names in skipped.items():
        layout.paragraph(out, f"{', '.join(names)}: {reason}", indent=2, hang=2)


def _story(out: Console, drill: Drill, reason: str | None) -> None:
    layout.heading(out, drill.name)
    layout.paragraph(out, drill.summary or reason or "", indent=2)
    for trial in drill.trials if len(drill.trials) > 1 else ():
        facts = [trial.outcome, *([seconds(trial.ready_s)] if trial.ready_s else [])]
        facts += [] if trial.heals is None else [healing(trial.heals)]
        text = f"- {trial.label}: {', '.join(facts)}. {trial.detail}"
        layout.paragraph(out, text, indent=2, hang=2)
    if drill.advice:
        layout.paragraph(out, f"-> {drill.advice}", indent=2, hang=3)


def show_routes(out: Console, run: Run) -> None:
    for results in _groups(out, run):
        results.sort(key=route_order)
        _route_table(out, results)
        _without_model(out, results)
        terminal.findings(out, results)
        ranked = [result for result in results if result.route and result.route.rank]
        if ranked:
            _winner(out, ranked)
        elif results[0].command and not any(result.checks for result in results):
            out.print()
            layout.paragraph(out, UNRANKED)


def _route_table(out: Console, results: list[Result]) -> None:
    is_command = bool(results[0].command)
    answers = any(result.warm and result.warm.first_response_s for result in results)
    table = layout.table(
        "",
        "verdict",
        "output",
        *([] if is_command else ["shapes"]),
        "spawn to\nresponse" if answers else "spawn to\nresult",
        "against\neager",
        *([] if is_command else ["load +\nrun"]),
        "build",
        "size",
        "steady\nstate",
        left=3 if is_command else 4,
    )
    for result in results:
        route, warm = result.route, result.warm or Times()
        assert route
        steady = result.shapes[0].steady if result.shapes else None
        layout.add_row(
            table,
            f"{route.rank or ' '} {route.name}",
            "floor" if result.eager and result.status == "ok" else terminal.outcome(result),
            output(result),
            *([] if is_command else [_served(result)]),
            seconds(warm.answer_s),
            times(route.against_eager),
            *([] if is_command else [seconds(warm.first_run_s)]),
            seconds(route.build_s),
            size(route.size_bytes),
            seconds(steady.wall_s if steady else None),
        )
    out.print(table)


def _without_model(out: Console, results: list[Result]) -> None:
    lines = []
    for route in (result.route for result in results if result.route and result.status == "ok"):
        if route.without_model_s:
            lines.append(f"{route.name}: {seconds(route.without_model_s)} from spawn to result")
        elif route.why_not_without_model:
            lines.append(f"{route.name}: not timed, since {route.why_not_without_model}")
    if lines:
        layout.heading(out, "A script that builds no model, and only calls the package")
    for line in lines:
        layout.paragraph(out, line, indent=2, hang=2)


def _served(result: Result) -> str:
    assert result.route
    if result.route.covers_all is False:
        return f"only {len(result.served_shapes)}"
    return result.route.covers or "-"


def _ready_times(result: Result) -> list[float]:
    starts = (each.warm for each in result.samples if each.warm)
    return list(filter(None, (start.answer_s for start in starts)))


def _winner(out: Console, ranked: list[Result]) -> None:
    route, best = ranked[0].route, _ready_times(ranked[0])
    assert route
    beats_eager = route.against_eager is None or route.against_eager <= 1
    layout.heading(out, f"{'Fastest' if beats_eager else 'Nearest to eager'}: {route.name}")
    close = [
        other.route.name
        for other in ranked[1:]
        if other.route and min(_ready_times(other)) <= max(max(best), 1.05 * min(best))
    ]
    notes = [f"The starts do not tell it from {', '.join(close)}."] if close else []
    if not beats_eager:
        notes.insert(0, "No route started faster than eager.")
    recipe(out, route, notes)


def recipe(out: Console, route: Route, before: Sequence[str] = ()) -> None:
    """With what a user must know of it, after the sentences in `before`."""
    notes = list(before)
    if route.covers_all is False:
        notes.append(f"Of the shapes it serves only {route.covers}.")
    if route.private_api:
        notes.append(f"It uses private API, which may change: {', '.join(route.private_api)}.")
    if route.why_no_recipe:
        notes.append(f"Its recipe is not shown: in a fresh process, {route.why_no_recipe}")
    if route.recipe:
        notes.append(
            f"The artifact and this recipe are in {route.saved}"
            if route.saved
            else "Add --save DIR to keep the artifact."
        )
    layout.paragraph(out, " ".join(notes), indent=2)
    out.print()
    for line in (route.recipe or "").splitlines():
        out.print(f"    {plain(line)}".rstrip(), soft_wrap=True)
