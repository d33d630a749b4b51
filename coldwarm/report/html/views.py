"""One run, arranged for the page."""

from dataclasses import dataclass

from coldwarm.report import ladder, words
from coldwarm.report.answer import answer
from coldwarm.report.html import waterfall
from coldwarm.results.model import Result, Run, Shape, Times
from coldwarm.value_text import seconds, size

_COLOURS = 10
_MEMORIES = {
    "tree": "memory of all processes",
    "host": "memory of the largest process",
    "device": "device memory",
}
_PHASE_ORDER = (
    "interpreter_s",
    "import_s",
    "device_s",
    "build_s",
    "compile_call_s",
    "first_call_s",
)


@dataclass
class Piece:
    name: str
    seconds: float
    percent: float
    colour: int


@dataclass
class Bar:
    label: str
    total_s: float
    splits: dict[str, list[Piece]]  # "phases" and "parts"


@dataclass
class Card:
    name: str
    result: Result
    bars: list[Bar]
    figures: list[tuple[str, str]]
    timeline: waterfall.Waterfall | None


@dataclass
class ShapeRow:
    name: str
    cells: list[Shape | None]  # one for each of ScenarioView.timed
    longest_s: float  # of the whole table, so that any two bars can be compared


@dataclass
class ScenarioView:
    name: str
    answer: str
    goal: str  # where the clock stops
    cards: list[Card]
    legends: dict[str, list[tuple[str, int]]]
    timed: list[Card]
    shapes: list[ShapeRow]
    methods: list[str]


@dataclass
class DeploymentRow:
    name: str
    result: Result
    ready_s: float | None
    percent: float
    facts: list[tuple[str, str]]


@dataclass
class Deployment:
    kind: str  # "Drills" or "Routes"
    of: str
    rows: list[DeploymentRow]


def scenarios(run: Run) -> list[ScenarioView]:
    groups: dict[str, list[Result]] = {}
    for result in run.results:
        if not result.variant:
            groups.setdefault(result.scenario, []).append(result)
    starts = [times for result in run.results for _, times in _starts(result)]
    colours = {
        "phases": _colours([*_PHASE_ORDER, *(key for times in starts for key in times.phases)]),
        "parts": waterfall.part_colours(key for times in starts for key in times.parts),
    }
    return [_scenario(name, results, colours) for name, results in groups.items()]


def deployments(run: Run) -> list[Deployment]:
    groups: dict[tuple[str, str], list[Result]] = {}
    tuned = {each.of for each in ladder.ladders(run)}
    for result in run.results:
        if (about := result.drill or result.route) and about.of not in tuned:
            groups.setdefault(("Drills" if result.drill else "Routes", about.of), []).append(result)
    views = []
    for (kind, of), results in groups.items():
        if kind == "Routes":
            results.sort(key=words.route_order)
        times = [result.warm.ready_s if result.warm else None for result in results]
        longest = max(filter(None, times), default=1)
        rows = [
            DeploymentRow(
                name=result.variant,
                result=result,
                ready_s=ready_s,
                percent=100 * (ready_s or 0) / longest,
                facts=[(name, text) for name, text in _facts(result).items() if text != "-"],
            )
            for result, ready_s in zip(results, times, strict=True)
        ]
        views.append(Deployment(kind, of, rows))
    return views


def _facts(result: Result) -> dict[str, str]:
    facts: dict[str, str] = {}
    if drill := result.drill:
        facts["what happened"] = drill.outcome or "-"
        facts["against a plain warm start"] = words.times(drill.cost)
        facts["the next start"] = words.healing(drill.heals)
    if route := result.route:
        steady = result.shapes[0].steady if result.shapes else None
        facts["rank"] = str(route.rank or "-")
        facts["against eager"] = words.times(route.against_eager)
        facts["build"] = seconds(route.build_s)
        facts["size"] = size(route.size_bytes)
        facts["steady state"] = seconds(steady.wall_s if steady else None)
        facts["without building the model"] = seconds(route.without_model_s)
        facts["shapes"] = route.covers or "-"
        facts["private API"] = ", ".join(route.private_api) or "-"
    return facts | {"output": words.output(result)}


def _scenario(name: str, results: list[Result], colours: dict[str, dict[str, int]]) -> ScenarioView:
    starts = [times for result in results for _, times in _starts(result)]
    longest = max((times.ready_s or 0 for times in starts), default=0) or 1
    cards = [
        Card(
            name=result.name or result.id,
            result=result,
            bars=[_bar(label, times, longest, colours) for label, times in _starts(result)],
            figures=_figures(result),
            timeline=waterfall.waterfall(result),
        )
        for result in results
    ]
    legends = {
        split: [
            (words.phase_name(key), colour)
            for key, colour in table.items()
            if any(getattr(times, split).get(key) for times in starts)
        ]
        for split, table in colours.items()
    }
    timed = [card for card in cards if card.result.shapes]
    steadies = [shape.steady for card in timed for shape in card.result.shapes if shape.steady]
    methods = {f"{s.method}, L2 {s.l2 or 'unknown'}" for s in steadies if s.device_s and s.method}
    goal = "the first result"
    if all(result.command for result in results):
        goal = "ready" if any(times.exit_s != times.ready_s for times in starts) else "exit"
    told, rows = answer(results).text, _shape_rows(timed)
    return ScenarioView(name, told, goal, cards, legends, timed, rows, sorted(methods))


def _starts(result: Result) -> list[tuple[str, Times]]:
    named = (("no cache", result.baseline), ("cold", result.cold), ("warm", result.warm))
    return [(label, times) for label, times in named if times and times.ready_s is not None]


def _colours(keys: list[str]) -> dict[str, int]:
    return {key: index % _COLOURS for index, key in enumerate(dict.fromkeys(keys))}


def _bar(label: str, times: Times, longest: float, colours: dict[str, dict[str, int]]) -> Bar:
    total = times.ready_s or 0
    splits = {}
    for split, table in colours.items():
        spent = {key: s for key in table if (s := getattr(times, split).get(key, 0)) > 0}
        # Medians need not add up to the median total, and the bar must end at that.
        scale = 100 * total / longest / (sum(spent.values()) or 1)
        pieces = [Piece(words.phase_name(k), s, s * scale, table[k]) for k, s in spent.items()]
        splits[split] = pieces or [Piece("not split", total, 100 * total / longest, _COLOURS)]
    return Bar(label, total, splits)


def _figures(result: Result) -> list[tuple[str, str]]:
    cold, warm = result.cold or Times(), result.warm or Times()
    figures = []
    if cold.first_run_s is not None and not result.eager:
        figures.append(("compile + first run", seconds(cold.first_run_s)))
    if warm.first_run_s is not None:
        title = "first run" if result.eager else "cache load + run"
        figures.append((title, seconds(warm.first_run_s)))
    if speedup := words.speedup(result):
        spread = f" ({speedup.low:.2f}-{speedup.high:.2f})" if speedup.low < speedup.high else ""
        figures.append(("speed-up", f"{speedup.median:.2f}x{spread}"))
    if result.cache_bytes:
        figures.append(("cache", size(result.cache_bytes)))
    responses = [times.first_response_s for times in (cold, warm)]
    if any(responses):
        figures.append(("first response, cold / warm", " / ".join(map(seconds, responses))))
    for kind, title in _MEMORIES.items():
        peaks = [getattr(times, f"peak_{kind}_bytes") for times in (cold, warm)]
        if any(peaks):
            figures.append((f"{title}, cold / warm", " / ".join(map(size, peaks))))
    if even := result.break_even:
        calls = ("never" if n is None else f"{n:,}" for n in (even.cold_calls, even.warm_calls))
        figures.append(("calls to beat eager, cold / warm", " / ".join(calls)))
    return figures


def _shape_rows(cards: list[Card]) -> list[ShapeRow]:
    tables = [{shape.name: shape for shape in card.result.shapes} for card in cards]
    steadies = [shape.steady for table in tables for shape in table.values() if shape.steady]
    longest = max((max(s.wall_s or 0, s.device_s or 0) for s in steadies), default=0) or 1
    names = dict.fromkeys(name for table in tables for name in table)
    return [ShapeRow(name, [table.get(name) for table in tables], longest) for name in names]
