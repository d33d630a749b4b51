"""A container that makes more threads than its CPU limit lets run."""

import math
from collections.abc import Iterator

from coldwarm.evidence.model import Evidence
from coldwarm.results.findings import Finding
from coldwarm.value_text import seconds


def findings(start: Evidence) -> Iterator[Finding]:
    limit, threads = start.load.quota_cores, max((p.threads for p in start.tree), default=0)
    if not (start.entered and limit and threads > math.ceil(limit)):
        return
    held_s = sum(piece.throttled_s or 0.0 for piece in start.load.slices)
    yield Finding(
        code="cpu-limit",
        message=f"The container's limit is {limit:g} CPU{'s' * (limit != 1)}, and one of its "
        f"processes had {threads} threads. Libraries size their pools by the machine's cores, "
        "which a limit does not change."
        + (f" The limit held its threads back for {seconds(held_s)}." if held_s else ""),
        advice=f"Size the pools to the limit, as with OMP_NUM_THREADS={math.ceil(limit)}, and fill "
        "the caches under that setting, since some keys hold it.",
    )
