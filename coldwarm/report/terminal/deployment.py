"""The results of `rehearse` and `routes` in the terminal."""

from collections.abc import Iterator, Sequence

from coldwarm.report import ranking, result_text
from coldwarm.report.result_text import deployment_figures, grouped, healing, outcome, output
from coldwarm.report.terminal import findings
from coldwarm.report.terminal.layout import Element, Heading, Line, Paragraph, Table
from coldwarm.results.deployment import Drill, Route
from coldwarm.results.model import Result, Run, Times
from coldwarm.value_text import seconds

Row = dict[str, str]  # A row holds its cells by their headers.
UNRANKED = (
    "No route has a rank or a recipe, since no output was checked. Give --check-stdout, "
    "--check-file FILE, or a server's --request."
)


def drills(results: list[Result], run: Run) -> Iterator[Element]:
    plain = results[0]
    if len(results) == 1 and not plain.samples:
        yield _not_started(plain)
        return
    drilled = [(result, result.drill) for result in results if result.drill]
    rows = [
        {"": "cold", "spawn to\nresult": seconds((plain.cold or Times()).ready_s)},
        _drill_row(plain, "plain warm", outcome(plain)),
        *(_drill_row(each, drill.name, drill.outcome or each.status) for each, drill in drilled),
    ]
    yield from _titled_table(results, run, rows, left=4)
    yield from findings.uncut([plain])
    for result, drill in drilled:
        if result.status != "skipped":
            yield from _drill_story(drill, result.reason)
    if skipped := [result for result, _ in drilled if result.status == "skipped"]:
        yield Heading("Skipped")
        for reason, alike in grouped(skipped, lambda result: result.reason or "").items():
            yield Paragraph(f"{', '.join(result.variant for result in alike)}: {reason}", 2)


def routes(results: list[Result], run: Run) -> Iterator[Element]:
    if len(results) == 1 and not results[0].samples:
        yield _not_started(results[0])
        return
    results = sorted(results, key=result_text.route_order)
    routed = [(result, result.route) for result in results if result.route]
    goal = result_text.goal(results, with_requests=True)
    rows = [_route_row(result, route, goal) for result, route in routed]
    yield from _titled_table(results, run, rows, left=3 if results[0].command else 4)
    yield from _without_model([route for result, route in routed if result.status == "ok"])
    for facts in filter(None, map(result_text.snapshot_facts, results)):
        yield Heading("The snapshot")
        yield Paragraph(" ".join(facts), 2, hang=0)
    yield from findings.uncut(results)
    if ranked := [(result, route) for result, route in routed if route.rank]:
        (best, route), *others = ranked
        beats_eager = route.against_eager is None or route.against_eager <= 1
        notes = [] if beats_eager else ["No route started faster than eager."]
        if close := [each.name for result, each in others if ranking.about_as_soon(result, best)]:
            notes.append(f"Within the noise, it is no faster than {', '.join(close)}.")
        yield Heading(f"{'Fastest' if beats_eager else 'Nearest to eager'}: {route.name}")
        yield from recipe(route, notes)
    elif results[0].command and _ran_unchecked(results):
        yield Line()
        yield Paragraph(UNRANKED, hang=0)


def _ran_unchecked(results: list[Result]) -> bool:
    return any(each.samples for each in results) and not any(each.checks for each in results)


def recipe(route: Route, first_notes: Sequence[str] = ()) -> Iterator[Element]:
    """Yield what a user must know about the route, and then its recipe."""
    notes = list(first_notes)
    if route.covers_all is False:
        notes.append(f"Of the shapes, it serves only {route.covers}.")
    if route.private_api:
        notes.append(f"It uses private API, which may change: {', '.join(route.private_api)}.")
    if route.why_no_recipe:
        notes.append(f"Its recipe is not shown: in a fresh process, {route.why_no_recipe}")
    if route.recipe and route.saved:
        notes.append(f"The artifact and this recipe are in {route.saved}")
    elif route.recipe:
        notes.append("Add --save DIR to keep the artifact.")
    yield Paragraph(" ".join(notes), 2, hang=0)
    yield Line()
    yield from (Line(f"    {line}") for line in (route.recipe or "").splitlines())


def _not_started(result: Result) -> Paragraph:
    return Paragraph(f"{result.scenario}/{result.name} [{result.status}] {result.reason}")


def _titled_table(results: list[Result], run: Run, rows: list[Row], left: int) -> list[Element]:
    title = result_text.title(f"{results[0].scenario}/{results[0].name}", results, run)
    headers = list(rows[-1])
    cells = [[row.get(header, "") for header in headers] for row in rows]
    return [Paragraph(title, hang=0), Line(), Table(headers, cells, left)]


def _drill_row(result: Result, name: str, happened: str) -> Row:
    return {
        "": name,
        "what happened": happened,
        "verdict": result.verdict or "-",
        "output": output(result),
        "spawn to\nresult": seconds((result.warm or Times()).ready_s),
        **deployment_figures(result),
    }


def _drill_story(drill: Drill, reason: str | None) -> Iterator[Element]:
    yield Heading(drill.name)
    yield Paragraph(drill.summary or reason or "", 2, hang=0)
    for trial in drill.trials if len(drill.trials) > 1 else ():
        facts = (trial.outcome, seconds(trial.ready_s), healing(trial.heals))
        known = ", ".join(fact for fact in facts if fact != "-")
        yield Paragraph(f"- {trial.label}: {known}. {trial.detail}", 2)
    if drill.advice:
        yield Paragraph(f"-> {drill.advice}", 2, hang=3)


def _route_row(result: Result, route: Route, goal: str) -> Row:
    served = f"only {len(result.served_shapes)}" if route.covers_all is False else route.covers
    row = {
        "": f"{route.rank or ' '} {route.name}",
        "verdict": "floor" if result.eager and result.status == "ok" else outcome(result),
        "output": output(result),
        "shapes": served or "-",
        f"spawn to\n{goal}": seconds((result.warm or Times()).answer_s),
        **deployment_figures(result),
    }
    if result.command:
        del row["shapes"], row["load +\nrun"]
    return row


def _without_model(routes: list[Route]) -> Iterator[Element]:
    lines = []
    for route in routes:
        if route.without_model_s:
            lines.append(f"{route.name}: {seconds(route.without_model_s)} from spawn to result")
        elif route.why_not_without_model:
            lines.append(f"{route.name}: not timed, since {route.why_not_without_model}")
    if lines:
        yield Heading("A script that builds no model, and only calls the package")
    yield from (Paragraph(line, 2) for line in lines)
