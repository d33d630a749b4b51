"""Find, among the keys of one layer, the one that a new key of the same function replaces."""

import re
from collections import Counter
from collections.abc import Sequence

from coldwarm import registry
from coldwarm.protocol.events import Lookup

LEAST_LIKENESS = 0.5  # Graphs with fewer calls in common are different functions.
CALL = re.compile(r"(?<![\w.])\w++(?:\.\w++)++(?=\()")


class Candidates:
    """The keys that one side holds in one layer. Earlier ones win a tie."""

    def __init__(self, layer: str, held: Sequence[Lookup]) -> None:
        self._code, self._held = registry.layer(layer).code, held
        self._calls = [self._calls_in(each) for each in held]
        hashes = [_hashes(each) for each in held]
        common = frozenset.intersection(*hashes) if hashes else frozenset()
        self._hashes = [each - common for each in hashes]  # What all have cannot rank them.

    def nearest(self, new: Lookup) -> Lookup | None:
        """Return the key of the same function in which the fewest components differ."""
        calls, hashes = self._calls_in(new), _hashes(new)
        ranked = []
        for index, old in enumerate(self._held):
            likeness = _likeness(calls, self._calls[index])
            if likeness >= LEAST_LIKENESS or (new.name and new.name == old.name):
                own = self._hashes[index]
                distance = len(own) - 2 * len(own & hashes)
                ranked.append((-likeness, distance, new.name != old.name, index))
        return self._held[min(ranked)[-1]] if ranked else None

    def _calls_in(self, lookup: Lookup) -> Counter[str] | None:
        code = lookup.components.get(self._code)
        return Counter(CALL.findall(code[1])) if code else None


def _hashes(lookup: Lookup) -> frozenset[tuple[str, str]]:
    return frozenset((name, digest) for name, (digest, _) in lookup.components.items())


def _likeness(one: Counter[str] | None, other: Counter[str] | None) -> float:
    if one is None or other is None:
        return 0
    return 1 if one == other else (one & other).total() / (one | other).total()
