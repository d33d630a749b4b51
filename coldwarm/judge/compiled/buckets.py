"""Choose the few sizes to which inputs could be padded."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

MOST_BUCKETS = 4
TOLERATED_PADDING = 0.25
MOST_CANDIDATES = 24  # Of more sizes than this, an even selection is tried as buckets.


class Buckets(NamedTuple):
    sizes: tuple[int, ...]
    padding: float  # Padding adds this share to the sum of the sizes that were seen.


def buckets(seen: Sequence[int]) -> Buckets:
    """Return the fewest buckets whose padding is tolerable, and always fewer than the sizes."""
    sizes = sorted(set(seen))
    total = sum(sizes) or 1
    step = -(-len(sizes) // MOST_CANDIDATES)

    def cut_at(ends: tuple[int, ...]) -> Buckets:
        """Each of `ends` is the number of sizes that fit in a bucket or in a smaller one."""
        spans = itertools.pairwise((0, *ends))
        padded = sum((end - start) * sizes[end - 1] for start, end in spans)
        return Buckets(tuple(sizes[end - 1] for end in ends), padded / total - 1)

    best = cut_at((len(sizes),))
    for cuts in range(1, min(MOST_BUCKETS, len(sizes) - 1)):
        if best.padding > TOLERATED_PADDING:
            choices = itertools.combinations(range(step, len(sizes), step), cuts)
            best = min((cut_at((*each, len(sizes))) for each in choices), key=lambda b: b.padding)
    return best
