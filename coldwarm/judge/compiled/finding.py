"""The finding `recompiled`, whose advice follows from what differed between the graphs."""

import re
from collections.abc import Iterator, Mapping

from coldwarm import registry
from coldwarm.evidence.model import Evidence, in_windows
from coldwarm.judge.compiled.buckets import buckets
from coldwarm.judge.compiled.table import Function, functions
from coldwarm.judge.compiled.variations import Variation
from coldwarm.protocol.events import Graph
from coldwarm.results.findings import Finding
from coldwarm.value_text import listed, seconds

# A library may well need a few graphs of one helper. Its user can mend only sizes, and a new jit.
MOST_GRAPHS_OF_A_LIBRARY = 4
MOST_FUNCTIONS, MOST_PHRASES, LONGEST_PHRASE = 3, 3, 120  # The table has the rest.
NUMBER = re.compile(r"-?[\d.]+(e[-+]?\d+)?")
ADVICE = {  # `Integration.on_recompile` describes the keys, and overrides these.
    "size": "Pad {subject} to {buckets}, and mask the padding.",
    "type": "Convert {subject} to one type before the call.",
    "ndim": "Give {argument} the same number of dimensions in every call.",
    "presence": "Pass {subject} in every call, or in none.",
    "object": "Pass the same object as {subject} in every call.",
    "static": "Keep {subject} the same in every call.",
    "other": "Keep the {trait} of {subject} the same in every call.",
}


def recompiled(cold: Evidence | None, warm: Evidence) -> Iterator[Finding]:
    """Yield one finding for the functions that a warm start traced more often than it should."""
    found = {k: f for k, f in (functions(warm) or {}).items() if _is_alarming(f, warm)}
    if not found:
        return
    colds = (functions(cold) if cold else None) or {}
    keys = sorted(found, key=lambda key: -(found[key].seconds or 0))
    told = [_sentence(found[key], colds.get(key), warm) for key in keys[:MOST_FUNCTIONS]]
    if others := [found[key].name for key in keys[MOST_FUNCTIONS:]]:
        told.append(f"Also traced again: {listed(others)}.")
    advice = (text for key in keys[:MOST_FUNCTIONS] for text in _advice(found[key]))
    yield Finding(
        code="recompiled",
        message=" ".join(told),
        advice=" ".join(["Each graph costs every start, even on a hit.", *dict.fromkeys(advice)]),
        cost_s=sum((f.seconds or 0) * (1 - 1 / len(f.graphs)) for f in found.values()),
        lines=[
            f"{found[key].name}: {guard}" for key in keys for guard in _later_guards(found[key])
        ],
    )


def _later_guards(function: Function) -> list[str]:
    """Return the guards after the first, but for those that differ only in their numbers."""
    kinds: dict[str, str] = {}
    for guard in function.guards:
        kinds.setdefault(re.sub(r"\d+", "", guard), guard)
    return list(kinds.values())[1:]


def _is_alarming(function: Function, start: Evidence) -> bool:
    graphs = len(function.graphs)
    if function.guards:  # The tracer itself calls it a recompile.
        return graphs > 1
    # A scenario asks for its shapes, as a program does for the signatures that it declares.
    is_made_anew = any(each.trait == "function" for each in function.variations)
    asked = 0 if is_made_anew else sum(each.declared for each in function.signatures)
    if not start.is_command:
        asked = max(asked, len(_shapes_of(function.graphs, start)))
    if function.is_users:
        return graphs > max(asked, 1)
    can_mend = is_made_anew or any(each.dimension is not None for each in function.variations)
    return can_mend and graphs > max(asked, MOST_GRAPHS_OF_A_LIBRARY)


def _shapes_of(graphs: list[Graph], start: Evidence) -> list[str]:
    windows = start.shape_windows.items()
    return [name for name, window in windows if any(in_windows([window], g.t) for g in graphs)]


def _sentence(function: Function, cold: Function | None, warm: Evidence) -> str:
    called = "" if function.is_users else "called at "
    has_place = function.signatures and function.where
    label = f"{function.name} ({called}{function.where})" if has_place else function.name
    shapes = _shapes_of(function.graphs[1:], warm)
    starts = {" cold": cold, " warm" if cold else "": function}
    costs = [f"{seconds(f.seconds)}{start}" for start, f in starts.items() if f and f.seconds]
    phrases = list(map(_cut, function.varies))
    if len(phrases) > MOST_PHRASES + 1:
        phrases[MOST_PHRASES:] = [f"and {len(phrases) - MOST_PHRASES} more things"]
    text = f"{label} made {len(function.graphs)} graphs"
    text += f" (again at {listed(shapes)})" if shapes else ""
    text += f", in {' and '.join(costs)}" if costs else ""
    text += f". What differed: {'; '.join(phrases)}."
    if function.guards and function.guards[0] not in function.unexplained_guards:
        text += f" The first guard that failed: {function.guards[0]}."
    return text


def _cut(text: str) -> str:
    return text if len(text) <= LONGEST_PHRASE else f"{text[:LONGEST_PHRASE]}... (see -v)"


def _advice(function: Function) -> Iterator[str]:
    """Yield a sentence for each kind of difference. Arguments that varied alike share one."""
    tracer = function.signatures[0].tracer if function.signatures else None
    own = next((each.on_recompile for each in registry.integrations() if each.name == tracer), {})
    texts = {**ADVICE, **own}
    alike: dict[tuple[object, ...], list[Variation]] = {}
    # Where the weights differ, the inputs' sizes only follow them.
    weights = [each for each in function.variations if each.trait == "weight shape"]
    for each in weights or function.variations:
        sizes = each.sizes if each.dimension is not None else []
        alike.setdefault((_kind(each, texts), each.trait, *sizes), []).append(each)
    place = {"function": function.name, "where": function.where}
    for first, *others in list(alike.values())[:MOST_PHRASES]:
        yield texts[_kind(first, texts)].format(
            **place,
            subject=listed(each.subject for each in (first, *others)),
            argument=first.name,
            trait=first.trait,
            dimension=first.dimension,
            likewise=f" (and likewise for {listed(e.name for e in others)})" if others else "",
            buckets=_buckets(first.sizes) if first.dimension is not None else "",
        )
    if function.unexplained_guards:
        yield texts.get("guard", "Keep what that guard tests the same in every call.")
    elif not function.variations:
        yield texts.get("nothing", "Compile {function} once, and keep the result.").format(**place)


def _kind(variation: Variation, texts: Mapping[str, str]) -> str:
    if variation.dimension is not None:
        kinds = ["size 0 or 1"] * (variation.sizes[0] < 2)
        kinds += ["dynamic size"] * variation.became_dynamic + ["size"]
    else:
        is_number = all(NUMBER.fullmatch(str(value)) for value in variation.values)
        kinds = ["number"] * (variation.trait == "static" and is_number) + [variation.trait]
    return next((kind for kind in kinds if kind in texts), "other")


def _buckets(sizes: list[int]) -> str:
    chosen = buckets(sizes)
    *smaller, largest = map(str, chosen.sizes)
    edges = f"the next of {', '.join(smaller)} and {largest}" if smaller else largest
    return f"{edges}, which adds {chosen.padding:.0%} of padding to the sizes seen"
