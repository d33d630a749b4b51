"""The result of `watch`, as one list of blocks."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from coldwarm import registry
from coldwarm.report import result_text
from coldwarm.report.answer import answer
from coldwarm.report.terminal import breakdown, compiled, findings, proof
from coldwarm.report.terminal.layout import Block, Element, Line, Paragraph, Table
from coldwarm.results.model import Result, Run
from coldwarm.value_text import counted, seconds

MOST_FUNCTIONS = 10


def blocks(result: Result, run: Run) -> list[Block]:
    start = result.samples[0].warm if result.samples else None
    timed = [result] if result.warm else []
    did = f"Caches: {proof.activity(start.layers)}." if start and start.layers else ""
    return [
        Block([Paragraph(f"coldwarm: {answer([result]).text}", hang=0)]),
        Block([Paragraph(result_text.title("Watched", [result], run), hang=0)], brief=()),
        Block(_functions(result, None), _functions(result, MOST_FUNCTIONS)),
        Block([Paragraph(did)]),
        *findings.blocks([result]),
        Block(compiled.table(timed, timed), compiled.table(timed, timed, brief=True)),
        Block(breakdown.waits(timed, timed)),
        Block(breakdown.parts(timed), breakdown.parts_in_a_line(timed)),
    ]


def _functions(result: Result, most: int | None) -> Iterator[Element]:
    """List each function with its lookups. Those that did not hit come first, then the slowest."""
    lookups: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for group in result.cache_keys.groups if result.cache_keys else ():
        for key in group.keys:
            lookups[key.name or "(unnamed)"][key.outcome or "hit", group.layer] += 1
    graphs = result.timeline.graphs if result.timeline else ()
    times = {g.name: (t.tracing_ms, t.load_ms, t.compile_ms) for g in graphs if (t := g.warm)}
    names = sorted(lookups, key=lambda n: (_outcome(lookups[n]) == "hit", -sum(times.get(n, ()))))
    rows = [
        [
            name,
            _outcome(lookups[name]),
            _counts(lookups[name]),
            *(seconds(ms / 1000 if ms else None) for ms in times.get(name, (0, 0, 0)) if times),
        ]
        for name in names[:most]
    ]
    if rows:
        yield Line()
        timed = ["tracing", "cache load", "compile"] if times else []
        yield Table(["function", "", "lookups", *timed], rows, left=3)
    if rest := Counter(_outcome(lookups[name]) for name in names[len(rows) :]):
        kinds = ", ".join(f"{number} {word}" for word, number in rest.items())
        yield Paragraph(f"(-v has {counted(rest.total(), 'more function')}: {kinds})")


def _outcome(lookups: Counter[tuple[str, str]]) -> str:
    outcomes = {outcome for outcome, _ in lookups}
    if len(outcomes) == 1:
        return outcomes.pop()
    return "partial" if "hit" in outcomes else "miss"


def _counts(lookups: Counter[tuple[str, str]]) -> str:
    by_layer = defaultdict(list)
    for (outcome, layer), number in lookups.items():
        plural = {"hit": "hits", "off": "off"}.get(outcome, f"{outcome}es")
        by_layer[registry.layer_name(layer)].append(counted(number, outcome, plural))
    return "; ".join(f"{layer} {', '.join(counts)}" for layer, counts in by_layer.items())
