"""Name the cost to which a span's time is attributed."""

import sys

from coldwarm.protocol.events import Graph, Span
from coldwarm.timeline.model import Cost, LaneBar, ThreadLane

AWAITED = {
    "child": "a child",
    "thread": "another thread",
    "job": "a job",
    "pipe": "another process",
    "network": "the network",
    "lock": "a lock",
}
COLLECTING = Cost("gc", "garbage collection")
LONGEST_CHAIN = 3


def cost(
    span: Span, around: list[LaneBar], graph: Graph | None, lane: ThreadLane, background: Cost
) -> Cost:
    """Return a span's cost. `around` holds the bars that it lies in, from the innermost."""
    if span.kind == "import":
        return _import(span, around)
    if span.kind == "gc":
        return COLLECTING
    if span.part == "bytecode":
        importing = next((bar.cost for bar in around if _is_import(bar)), None)
        return importing._replace(part="bytecode") if importing else Cost("bytecode", "a module")
    place = span.function or lane.process.name
    if span.kind == "work":
        if graph:
            return Cost(span.part, graph.name, graph.where)
        outer = next((bar.cost for bar in around if bar.span and bar.span.kind == "work"), None)
        return outer._replace(part=span.part) if outer else Cost(span.part, place, span.where)
    if span.kind == "timer":
        return Cost(span.part, span.name, span.where)
    if around and span.kind not in ("network", "lock", "peer"):
        return around[0].cost
    if span.kind == "sleep":  # A sleep is the program's own choice, unless it polls.
        return Cost(background.part, f"sleep in {place}", span.where)
    if span.kind == "peer":
        return Cost("waiting", f"other ranks, in {span.name}", span.where)
    if span.kind == "child" and span.name:  # The pid of a shell is not known.
        return Cost("children", span.name, span.where)
    # An address can change from start to start, so it is no part of the name.
    where = ", from ".join(filter(None, [span.address, span.where]))
    if module := next((bar.span for bar in around if _is_import(bar)), None):
        place = f"the import of {module.name}"
    return Cost("waiting", f"{span.name or AWAITED[span.kind]}, in {place}", where)


def _is_import(bar: LaneBar) -> bool:
    return bar.span is not None and bar.span.kind == "import"


def _package(span: Span) -> str:
    return span.name.partition(".")[0]


def _import(span: Span, around: list[LaneBar]) -> Cost:
    """Return an import's cost. The user's modules count one by one, and a library's by package."""
    outer = [bar for bar in around if _is_import(bar)]
    package = _package(span)
    inside = outer[0].span if outer else None
    both_installed = inside and not (span.users or inside.users)
    if inside and both_installed and (_package(inside), inside.part) == (package, span.part):
        return outer[0].cost
    if both_installed and package in sys.stdlib_module_names:  # It counts for its importer.
        return outer[0].cost._replace(part=span.part)
    name = span.name if span.users else package
    # A compiler is often one corner of a package that the program imports anyway.
    if span.part == "compiler_imports" and not (span.users or span.origin):
        corner = ".".join(span.name.split(".")[:2])
        name = package if outer and outer[0].cost.name == package else corner
    chain = [span.where]
    if not span.where:
        between = []
        for bar in outer:
            assert bar.span
            between.append(bar.cost.name)
            if bar.span.where:
                chain = [bar.span.where]
                break
        chain += [each for each in dict.fromkeys(reversed(between)) if each != name][:LONGEST_CHAIN]
    if span.importer and not span.importer.startswith(f"{package}/"):
        if chain[1:] and span.importer.startswith(f"{chain[-1]}/"):
            chain.pop()
        chain.append(span.importer)
    return Cost(span.part, name, " > ".join(filter(None, chain)))
