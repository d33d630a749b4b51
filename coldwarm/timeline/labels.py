"""Put the costs that a start waited for into words, and say which of them grew."""

from collections.abc import Sequence

from coldwarm.results.timeline import Top
from coldwarm.timeline.attribution import THE_REST
from coldwarm.value_text import seconds

PHRASES = {
    "container": "start of the container by {}",
    "interpreter": "start of Python for {}",
    "imports": "import of {}",
    "compiler_imports": "the compiler's import of {}",
    "bytecode": "missing bytecode of {}",
    "device": "device start-up: {}",
    "build": "builder: {}",
    "weights": "weight loading: {}",
    "tracing": "tracing of {}",
    "cache_load": "cache load for {}",
    "toolchain": "toolchain set-up: {}",
    "compile": "compiling: {}",
    "autotune": "autotuning of {}",
    "graph_capture": "capture of {}",
    "first_run": "first run: {}",
    "program": "the program: {}",
    "children": "child process: {}",
    "waiting": "waiting for {}",
    "exit": "exit of {}",
}
BY_PACKAGE = ("imports", "compiler_imports", "bytecode")
LEAST_GROWTH_S = 0.05
LEAST_GROWTH_SHARE = 0.15  # A growth is named only from this share of the largest on.


def phrase(part: str, name: str) -> str:
    if not name:
        return f"many short costs, mostly {part.replace('_', ' ')}"
    return PHRASES.get(part, "{}").format(name)


def things(tops: Sequence[Top]) -> list[Top]:
    """Return the entries without the last one, which only makes them add up."""
    return [each for each in tops if (each.part, each.name) != ("other", THE_REST)]


def grew(before: Sequence[Top], after: Sequence[Top], most: int = 3) -> list[str]:
    """Return texts such as "import of scipy, +800 ms", largest first, if both lists are known."""
    if not (before and after):
        return []
    old = {(each.part, each.name): each.spent_s for each in things(before)}
    # What a shortened list does not name may have been as large as its smallest entry.
    rest_s = sum(each.spent_s for each in before) - sum(old.values())
    unlisted_s = min([rest_s, *old.values()])
    sampled = [any(each.sampled is True for each in tops) for tops in (before, after)]
    # A function that is renamed or moved keeps its time, whereas a package is what it is called.
    gone = {key: old[key] for key in old.keys() - {(each.part, each.name) for each in after}}
    growths = []
    for each in things(after):
        if sampled[0] != sampled[1] and (each.sampled is True or _is_unnamed(each, before)):
            continue  # The same time may only have changed its name.
        was_s = old.get((each.part, each.name))
        twins = [key for key in gone if key[0] == each.part and each.part not in BY_PACKAGE]
        if was_s is None and twins:
            was_s = gone.pop(max(twins, key=lambda key: gone[key]))
        growth_s = each.spent_s - (unlisted_s if was_s is None else was_s)
        bound = " or more" if was_s is None and unlisted_s >= LEAST_GROWTH_S else ""
        label = " (by stack samples)" if each.sampled is True else ""
        text = f"{phrase(each.part, each.name)}, +{seconds(growth_s)}{bound}{label}"
        growths.append((growth_s, text))
    growths.sort(reverse=True)
    least_s = max(LEAST_GROWTH_S, LEAST_GROWTH_SHARE * growths[0][0]) if growths else 0
    return [text for growth_s, text in growths[:most] if growth_s >= least_s]


def _is_unnamed(top: Top, other: Sequence[Top]) -> bool:
    return any(each.sampled is True and each.part == top.part for each in other)
