"""One run, arranged for the page's templates."""

from dataclasses import dataclass

from coldwarm.report import ladder, ranking, result_text
from coldwarm.report.answer import answer
from coldwarm.report.html import waterfall
from coldwarm.report.result_text import grouped, phase_name, warm_word
from coldwarm.results.model import Result, Run, Times
from coldwarm.value_text import seconds, size

Palettes = dict[str, dict[str, int]]  # The colour of each key, for "phases" and for "parts".
COLOURS = 10
PHASE_ORDER = ("interpreter", "import", "device", "build", "compile_call", "first_call")


@dataclass
class BarSegment:
    name: str
    seconds: float
    percent: float
    colour: int


@dataclass
class StackedBar:
    label: str
    total_s: float
    splits: dict[str, list[BarSegment]]  # A start is split once by "phases" and once by "parts".


@dataclass
class Card:
    name: str
    result: Result
    bars: list[StackedBar]
    figures: dict[str, str]
    timeline: waterfall.Waterfall | None


@dataclass
class ScenarioView:
    name: str
    answer: list[str]
    goal: str
    cards: list[Card]
    legends: dict[str, list[tuple[str, int]]]
    longest_call_s: float  # All bars of the steady state share this scale.
    methods: list[str]


def scenarios(run: Run) -> list[ScenarioView]:
    """Arrange the results that are no drill, no route and no part of a ladder."""
    plain = (
        r for r in run.results if r.made_by not in ("tune", "pack") and not (r.drill or r.route)
    )
    starts = [times for result in run.results for times in _starts(result).values()]
    phases = [*(f"{phase}_s" for phase in PHASE_ORDER), *(key for t in starts for key in t.phases)]
    palettes = {
        "phases": {key: index % COLOURS for index, key in enumerate(dict.fromkeys(phases))},
        "parts": waterfall.part_colours(key for times in starts for key in times.parts),
    }
    return [_scenario(own, palettes) for own in grouped(plain, lambda r: r.scenario).values()]


def deployments(run: Run) -> dict[str, list[Result]]:
    """Return the drills and the routes of each implementation, by their heading."""
    results = (r for r in run.results if r.made_by != "tune" and (r.drill or r.route))
    groups = grouped(
        results, lambda r: f"{'Drills' if r.drill else 'Routes'} of {r.scenario}/{r.name}"
    )
    return {heading: sorted(own, key=result_text.route_order) for heading, own in groups.items()}


def ladders(run: Run) -> list[ladder.Ladder]:
    tuned = (result for result in run.results if result.made_by == "tune")
    packed = [ladder.of_pack(result) for result in run.results if result.made_by == "pack"]
    return [*map(ladder.ladder, grouped(tuned, lambda r: (r.scenario, r.name)).values()), *packed]


def deployment_figures(result: Result) -> dict[str, str]:
    figures = result_text.deployment_figures(result) | {"output": result_text.output(result)}
    if drill := result.drill:
        figures = {"what happened": drill.outcome or "-"} | figures
    if route := result.route:
        figures = {"rank": str(route.rank or "-")} | figures
        figures["without building the model"] = seconds(route.without_model_s)
        figures["shapes"] = route.covers or "-"
        figures["private API"] = ", ".join(route.private_api) or "-"
    return figures


def _scenario(results: list[Result], palettes: Palettes) -> ScenarioView:
    starts = [times for result in results for times in _starts(result).values()]
    longest_s = max((times.ready_s or 0 for times in starts), default=0) or 1
    cards = [
        Card(
            name=result_text.name_of(result) or result.id,
            result=result,
            bars=[_bar(label, t, longest_s, palettes) for label, t in _starts(result).items()],
            figures=_figures(result),
            timeline=waterfall.waterfall(result),
        )
        for result in results
    ]
    legends = {
        split: [
            (phase_name(key), colour)
            for key, colour in palette.items()
            if any(getattr(times, split).get(key) for times in starts)
        ]
        for split, palette in palettes.items()
    }
    steadies = [shape.steady for result in results for shape in result.shapes if shape.steady]
    call_s = max((max(s.wall_s or 0, s.device_s or 0) for s in steadies), default=0) or 1
    methods = {f"{s.method}, L2 {s.l2 or 'unknown'}" for s in steadies if s.device_s and s.method}
    conclusion, goal = answer(results), result_text.goal(results)
    said = [conclusion.text, *ranking.compile_costs(results), conclusion.advice]
    return ScenarioView(results[0].scenario, said, goal, cards, legends, call_s, sorted(methods))


def _starts(result: Result) -> dict[str, Times]:
    named = {"no cache": result.baseline, "cold": result.cold, warm_word(result): result.warm}
    return {label: times for label, times in named.items() if times and times.ready_s is not None}


def _bar(label: str, times: Times, longest_s: float, palettes: Palettes) -> StackedBar:
    total_s = times.ready_s or 0
    percent, splits = 100 * total_s / longest_s, {}
    for split, palette in palettes.items():
        spent = {key: s for key in palette if (s := getattr(times, split).get(key, 0)) > 0}
        # Medians need not add up to the median total, but the bar must end there.
        scale = percent / (sum(spent.values()) or 1)
        segments = [BarSegment(phase_name(k), s, s * scale, palette[k]) for k, s in spent.items()]
        splits[split] = segments or [BarSegment("not split", total_s, percent, COLOURS)]
    return StackedBar(label, total_s, splits)


def _figures(result: Result) -> dict[str, str]:
    """Return a card's figures by their titles. The template leaves out those that are unknown."""
    cold, warm = result.cold or Times(), result.warm or Times()
    figures = {
        "compile + first run": seconds(None if result.eager else cold.first_run_s),
        "first run" if result.eager else "cache load + run": seconds(warm.first_run_s),
        **result_text.gains(result),
    }
    for key, title in {"first_response_s": "first response", **result_text.PEAKS}.items():
        if any(pair := [getattr(cold, key), getattr(warm, key)]):
            as_text = seconds if key.endswith("_s") else size
            figures[f"{title}, cold / warm"] = " / ".join(map(as_text, pair))
    return figures
