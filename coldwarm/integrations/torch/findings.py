"""The findings that come from Dynamo's notes, and the diagnosis of a stale lock."""

import re
from collections import Counter
from collections.abc import Iterator

from coldwarm.evidence.model import Evidence, in_windows
from coldwarm.results.findings import Finding
from coldwarm.value_text import counted, listed

SIZE_GUARD = re.compile(r"size mismatch at index \d+\. expected (\d+), actual (\d+)")
SYMBOLIC_SIZE_GUARD = re.compile(r"\.size\(\)\[\d+\]|stride mismatch")


def _advice(guard: str) -> str:
    """Return the advice for a failed guard, which Dynamo gives only as text."""
    sizes = SIZE_GUARD.search(guard)
    if (sizes and min(map(int, sizes.groups())) < 2) or re.match(r"2 <= .*\.size\(\)", guard):
        return (
            "Sizes 0 and 1 get a graph of their own, even if marked dynamic. Warm up with a size "
            "of 2 first, marked with torch._dynamo.mark_dynamic, and pad smaller inputs to 2."
        )
    if sizes:
        return "Mark the sizes that vary with torch._dynamo.mark_dynamic before the first call."
    if SYMBOLIC_SIZE_GUARD.search(guard):
        return "The graph holds only for some sizes or layouts. Keep all inputs within that guard."
    return "Keep what that guard tests the same in every call; a number can go in as a tensor."


def recompiled(cold: Evidence, warm: Evidence) -> Iterator[Finding]:
    notes = warm.covered_notes("recompile")
    if not notes:
        return
    shapes = [
        shape
        for shape, window in warm.shape_windows.items()
        if any(in_windows([window], note.t) for note in notes)
    ]
    yield Finding(
        code="recompiled",
        message=f"Dynamo recompiled {listed(note.name for note in notes)} "
        f"{counted(len(notes), 'time')}{', at ' + listed(shapes) if shapes else ''}. "
        f"The guard that failed: {listed((note.text[:200] for note in notes), 2)}.",
        advice="Each graph is traced again in every start, even on a hit. "
        + " ".join(dict.fromkeys(_advice(note.text) for note in notes)),
    )


def recompile_limit(cold: Evidence, warm: Evidence) -> Iterator[Finding]:
    if notes := warm.covered_notes("recompile-limit"):
        yield Finding(
            code="recompile-limit",
            message=f"{listed(note.name for note in notes)} reached Dynamo's recompile limit, and "
            f"runs eager on new inputs. The last guard that failed: {notes[0].text[:200]}.",
            advice="Remove the cause of the recompiles, or raise "
            "torch._dynamo.config.recompile_limit (cache_size_limit in torch 2.6).",
        )


def graph_breaks(cold: Evidence, warm: Evidence) -> Iterator[Finding]:
    notes = warm.covered_notes("graph-break")
    if notes:
        reason, _ = Counter(note.text for note in notes).most_common(1)[0]
        yield Finding(
            code="graph-breaks",
            message=f"Dynamo made {counted(len(notes), 'graph break')} in "
            f"{listed(note.name for note in notes)}, most often for: {reason[:200].rstrip('.')}.",
            advice="Each break adds a graph to trace and load. TORCH_LOGS=graph_breaks lists them.",
        )


def stale_lock(failed: Evidence) -> str | None:
    locks = [file.path for file in failed.loaded if file.path.endswith("/lock")]
    if failed.status != "timeout" or not locks:
        return None
    return (
        f"It was waiting for the file {locks[0]}, a lock that an earlier start left when it died "
        "in an extension's build. torch never removes such a lock: delete it before each start"
    )
