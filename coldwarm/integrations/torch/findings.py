"""The findings that come from Dynamo's notes, and the diagnosis of a stale lock."""

from collections import Counter
from collections.abc import Iterator

from coldwarm.evidence.model import Evidence
from coldwarm.results.findings import Finding
from coldwarm.value_text import counted, listed

MARK = "torch._dynamo.mark_dynamic({argument}, {dimension}){likewise}"
ON_RECOMPILE = {
    "dynamic size": f"Call {MARK} before the first call, so that the first graph takes any size.",
    "size": f"Call {MARK} before the first call. To keep shapes static, as for CUDA graphs, pad "
    "{subject} to {buckets}, and mask the padding.",
    "size 0 or 1": "Sizes 0 and 1 of {subject} get a graph of their own, even if marked dynamic. "
    f"Warm up with a size of 2 first, marked with {MARK}. Pad smaller inputs to 2, and mask "
    "the padding.",
    "number": "Make {subject} a tensor, as with torch.tensor({argument}), unless the code branches "
    "on it or takes it for a size.",
    "weight shape": "Layers of different sizes cannot share a graph, so compile the model that "
    "holds them, or accept one graph for each size.",
    "nothing": "Dynamo lost its graphs of {function}: look for a call of torch.compiler.reset().",
}
BREAKS = "Each break adds a graph to trace and load."


def recompile_limit(cold: Evidence, warm: Evidence) -> Iterator[Finding]:
    if notes := warm.covered_notes("recompile-limit"):
        yield Finding(
            code="recompile-limit",
            message=f"{listed(note.name for note in notes)} reached Dynamo's recompile limit, and "
            f"runs eager on new inputs. The last guard that failed: {notes[0].text}.",
            advice="Remove the cause of the recompiles, or raise "
            "torch._dynamo.config.recompile_limit (cache_size_limit in torch 2.6).",
        )


def graph_breaks(cold: Evidence, warm: Evidence) -> Iterator[Finding]:
    notes = warm.covered_notes("graph-break")
    if not notes:
        return
    causes = Counter((note.where, note.text.rstrip(".")) for note in notes).most_common()
    (where, reason), _ = causes[0]
    advice = f"{BREAKS} TORCH_LOGS=graph_breaks explains each."
    if where and reason.endswith("print()"):
        advice = f"{BREAKS} Remove the print at {where}, or move it out of the compiled code."
    elif reason.startswith("a branch"):
        advice = f"{BREAKS} Write the branch at {where} with torch.where or torch.cond."
    elif where:
        advice = f"Rewrite {where}, or move it out of the compiled code. {advice}"
    yield Finding(
        code="graph-breaks",
        message=f"Dynamo made {counted(len(notes), 'graph break')} in "
        f"{listed(note.name for note in notes)}{', most often' * (len(causes) > 1)}"
        f"{f' at {where}' if where else ''}, for: {reason}.",
        advice=advice,
        lines=[f"{n} at {at or 'an unknown line'}: {why}" for (at, why), n in causes[1:]],
    )


def stale_lock(failed: Evidence) -> str | None:
    locks = [file.path for file in failed.loaded if file.path.endswith("/lock")]
    if failed.status != "timeout" or not locks:
        return None
    return (
        f"It was waiting for the file {locks[0]}, a lock that an earlier start left when it died "
        "in an extension's build. torch never removes such a lock: delete it before each start"
    )
