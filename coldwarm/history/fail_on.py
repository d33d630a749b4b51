"""The gate --fail-on, which fails on a finding, and wherever that finding could not be seen."""

from collections.abc import Iterable, Iterator
from typing import get_args

from coldwarm.errors import BadInput, suggest
from coldwarm.history.budget import gated
from coldwarm.history.changes import WHOLE_RUN, Change
from coldwarm.results.compiled import NOTHING_SEEN, Compiled
from coldwarm.results.findings import Code
from coldwarm.results.model import Result, Run

OF_GRAPHS = ("recompiled", "recompile-limit", "graph-breaks", "repeated-blocks", "op-by-op")
OF_MISSES = ("key-changed", "cache-empty", "never-stored", "bypassed", "not-loaded", "rebuilt")
OF_COLD_STARTS = ("repeated-blocks", "op-by-op", "not-cold", "compiled-in-builder")
OF_COUNTERS = (
    *OF_GRAPHS, *OF_MISSES, "compiler-off", "cache-off", "autotuned-again", "repeated-work",
)  # fmt: skip
OF_ONE_START = (  # `watch` looks for no others.
    "recompiled", "recompile-limit", "graph-breaks", *OF_MISSES, "compiler-off", "cache-off",
    "no-evidence", "hook-lost", "unwatched", "no-bytecode", "repeated-work",
)  # fmt: skip
OF_STEADY_STATE = (
    "launch-bound", "not-timed", "compiled-again", "timers-disagree", "gpu-throttled",
    "gpu-shared", "unsettled", "warm-slower",
)  # fmt: skip


def parse(code: str) -> str:
    """Refuse a code that no finding has, since a gate on it could never fail."""
    if code not in (known := get_args(Code)):
        raise BadInput(f"--fail-on: there is no finding {code!r}. {suggest(code, known)}")
    return code


def judge(run: Run, codes: Iterable[str]) -> list[Change]:
    """Return one regression for each result that has such a finding, or that may hide one."""
    return [
        Change(
            id=result_id,
            subject=f"fail-on[{code}]",
            title=f"--fail-on {code}",
            outcome="broken",
            regression=True,
            detail=why,
        )
        for code in dict.fromkeys(codes)
        for result_id, why in _failures(run, code)
    ]


def _failures(run: Run, code: str) -> Iterator[tuple[str, str]]:
    subjects = {result.id for result in gated(run.results)}
    for result in run.results:
        if found := next((each for each in result.findings if each.code == code), None):
            yield result.id, found.message
        elif result.status != "ok" and (result.status != "skipped" or result.asked_for):
            yield result.id, f"not judged, since its status is {result.status}"
        elif result.id in subjects and (why := _why_unseen(result, code)):
            yield result.id, f"not judged, since {why}"
    if not (subjects or run.shard):  # A shard may rightly have nothing to measure.
        yield WHOLE_RUN, "not judged, since nothing was measured"


def _opaque_rows(result: Result) -> list[Compiled]:
    """Return the functions with more graphs than there are shapes, for no known reason."""
    rows = (row for row in result.compiled or () if row.varies == [NOTHING_SEEN])
    return [row for row in rows if row.graphs > len(result.shapes)]


def _why_unseen(result: Result, code: str) -> str | None:
    """Say why a result would lack this finding even if the program had the fault."""
    found = {each.code for each in result.findings}
    warms = [sample.warm for sample in result.samples if sample.warm]
    if result.made_by == "watch" and code not in OF_ONE_START:
        return "watch does not look for that. Use exec"
    if code in OF_COUNTERS and (blind := found & {"no-evidence", "hook-lost"}):
        return f"it has the finding {min(blind)}"
    if code in OF_GRAPHS and result.made_by in ("tune", "routes"):
        return f"{result.made_by} does not look for that. Use run or exec"
    if code in OF_GRAPHS and result.compiled is None:
        return "its graphs could not be counted"
    if code == "recompiled" and (rows := _opaque_rows(result)):
        return f"nothing shows why {rows[0].name} made {rows[0].graphs} graphs"
    if code in OF_COLD_STARTS and result.cold is None:
        return "that needs a cold start"
    if code == "cache-empty" and result.made_by != "watch":
        return "only watch looks for that"
    if (
        code in ("key-changed", "cache-empty")
        and result.made_by == "watch"
        and "never-stored" in found
    ):
        return "an entry that was not stored may have missed for that reason too"
    if code in OF_MISSES and result.verdict in (None, "unproven"):
        return "its verdict is unproven"
    if code in OF_STEADY_STATE and not any(shape.steady for shape in result.shapes):
        return "its steady state was not measured"
    if code == "wrong-output" and not any(each.outcome == "same" for each in result.checks):
        return "its output was not checked"
    if code == "host-busy" and not any(start.noise for start in warms):
        return "the machine's load was not watched"
    if code == "compiled-after-ready" and not (result.cold and result.cold.first_response_s):
        return "no cold start was sent a --request"
    if code == "temp-cache" and (
        result.made_by in ("tune", "routes") or not result.outside or result.outside.why_not_checked
    ):
        return "no warm start was searched for outside caches"
    if code == "settles-late" and not any(sample.later_warm for sample in result.samples):
        return "that needs --warm-runs 2 or more"
    return None
