"""The finding about Python source that each start compiles, with the command that cures it."""

import shlex
from collections import Counter
from collections.abc import Iterator

from coldwarm.evidence.accesses import within
from coldwarm.evidence.model import Evidence
from coldwarm.protocol.events import Uncompiled
from coldwarm.results.findings import Finding
from coldwarm.results.model import Result
from coldwarm.value_text import from_home, listed

# A smaller cost comes from the scenario's own modules, which have no bytecode on a first run.
NOTABLE_BYTECODE_S = 0.15
LEAST_SHARE = 0.05  # A folder is named from this share of the cost on.
FAULTS = {
    "missing": "Python finds no bytecode in {}",
    "optimized": "Python runs with -O or PYTHONOPTIMIZE, and finds no bytecode for that in {}",
    "stale": "The bytecode in {} is stale: it is checked by the times of the sources, which "
    "changed after it was written, as packing or copying can make them",
    "present": "The bytecode in {} was made from other sources, or is damaged",
    "zipped": "Python finds no bytecode that it can use in the archive {}",
}
ZIPPED = (
    "Before you pack the archive, run on its sources: python -m compileall -q -b "
    "--invalidation-mode checked-hash FOLDER. Python does not look at __pycache__ in an archive."
)


def costs(start: Evidence) -> Counter[Uncompiled]:
    """Return the seconds that each fault cost a start, or would have without coldwarm's help."""
    found: Counter[Uncompiled] = Counter()
    for span in start.spans:
        if span.uncompiled and span.pid not in start.helpers:
            found.update({span.uncompiled: span.t - span.began})
    for why, seconds in start.answers.bytecode_costs or ():
        found.update({why: seconds})
    return found


def findings(result: Result, faults: Counter[Uncompiled], supplied_s: float) -> Iterator[Finding]:
    """`faults` are a warm start's, and `supplied_s` is the cost of what coldwarm supplied."""
    paid_s = result.warm.parts.get("bytecode_s", 0.0) if result.warm else 0.0
    cost_s = max(supplied_s, paid_s)
    if cost_s < NOTABLE_BYTECODE_S or result.drill:  # The plain result reports it for a drill.
        return
    folders: dict[str, list[str]] = {}
    for (fault, folder), seconds in faults.most_common():
        if seconds >= LEAST_SHARE * faults.total():
            folders.setdefault(fault, []).append(folder)
    if not folders:
        return  # The program generates these modules, so no build could compile them.
    told = [FAULTS[fault].format(listed(map(from_home, own))) for fault, own in folders.items()]
    inside = "These figures include that time."
    if cost_s > paid_s:
        inside = "coldwarm supplied the bytecode, so these figures leave that time out."
    yield Finding(
        code="no-bytecode",
        message=f"{'. '.join(told)}. That costs each start {cost_s:.1f} s. {inside}",
        advice=_advice(folders),
        cost_s=paid_s,
    )


def _advice(folders: dict[str, list[str]]) -> str:
    plain = {folder for fault, own in folders.items() if fault != "zipped" for folder in own}
    outermost = sorted(f for f in plain if not any(within(f, other) for other in plain - {f}))
    words = ["python", "-m", "compileall", "-q", "-f", "--invalidation-mode", "checked-hash"]
    words += ["-o", "1", "-o", "2"] if "optimized" in folders else []
    command = f"Run this in the build, with the program's Python: {shlex.join(words + outermost)}"
    return " ".join([ZIPPED] * ("zipped" in folders) + [command] * bool(plain))
