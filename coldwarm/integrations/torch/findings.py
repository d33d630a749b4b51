"""What Dynamo's notes show."""

from collections import Counter
from collections.abc import Iterator

from coldwarm.evidence.model import Evidence, within
from coldwarm.results.findings import Finding
from coldwarm.wording import counted, listed


def recompiled(cold: Evidence, warm: Evidence) -> Iterator[Finding]:
    notes = warm.covered_notes("recompile")
    if not notes:
        return
    shapes = [
        shape
        for shape, window in warm.shape_windows.items()
        if any(within([window], note.t) for note in notes)
    ]
    yield Finding(
        code="recompiled",
        message=f"Dynamo recompiled {listed(note.name for note in notes)} "
        f"{counted(len(notes), 'time')}{', at ' + listed(shapes) if shapes else ''}. "
        f"The guard that failed: {listed((note.text[:200] for note in notes), 2)}.",
        advice="Each graph is traced again in every start, even on a hit. Mark the sizes that vary "
        "as dynamic, and pass other values as tensors; sizes 0 and 1 always get their own graph.",
    )


def recompile_limit(cold: Evidence, warm: Evidence) -> Iterator[Finding]:
    if notes := warm.covered_notes("recompile-limit"):
        yield Finding(
            code="recompile-limit",
            message=f"{listed(note.name for note in notes)} reached Dynamo's recompile limit, and "
            f"runs eager on new inputs. The last guard that failed: {notes[0].text[:200]}.",
            advice="Remove the cause of the recompiles, or raise "
            "torch._dynamo.config.recompile_limit.",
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
