"""The tree of a start's processes, from what the hook and the supervisor each saw of it."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from coldwarm.evidence.model import Evidence
from coldwarm.protocol import events
from coldwarm.protocol.resolution import LONGEST_LOOK_AWAY_S
from coldwarm.timeline import workers
from coldwarm.timeline.model import ProcessNode

OPTIONS_WITH_VALUE = ("-X", "-W", "--check-hash-based-pycs")
TRACKER = "resource tracker"
WORKER, SCENARIO = "coldwarm_worker.py", "the scenario"


def pool_wait_s(spans: Sequence[events.Span], helpers: Collection[int]) -> float:
    """Return how long the exit waited for a compiler's workers, which stop only once started."""
    ends = {(span.pid, span.tid): span.t for span in spans if span.kind == "end"}
    waits = (
        span.t - span.began
        for span in spans
        if span.kind == "child" and span.other in helpers and span.pid not in helpers
        if span.began >= ends.get((span.pid, span.tid), math.inf)
    )
    return max(waits, default=0.0)


def python_name(argv: Sequence[str]) -> str:
    """Return the name of the script or module alone, since arguments may hold secrets."""
    words = iter(argv[1:])
    for word in words:
        if word in OPTIONS_WITH_VALUE:
            next(words, None)
        elif not word.startswith("-"):
            return os.path.basename(word.rstrip("/")) or word
        elif word.startswith("-m") and word != "-m":
            return word[2:]
        elif word.startswith("-c") or (word[1:].isalpha() and word.endswith("c")):
            code = next(words, "")
            if code.startswith("from multiprocessing."):
                return TRACKER if "resource_tracker" in code[:50] else "multiprocessing child"
            return "python -c"
    return "python"


def python_options(argv: Sequence[str]) -> set[str]:
    """Return the letters of the interpreter's own options that take no value."""
    letters: set[str] = set()
    words = iter(argv[1:])
    for word in words:
        if word in OPTIONS_WITH_VALUE:
            next(words, None)
        elif not (found := re.match(r"-([^cmWX]*)(.?)", word)):
            break
        elif not word.startswith("--"):
            letters.update(found[1])
            if found[2] in ("c", "m"):
                break
    return letters


def processes(evidence: Evidence, end: float) -> list[ProcessNode]:
    """Return all processes of a start. The command's own is first, and the rest descend from it."""
    found: dict[int, ProcessNode] = {}
    parents: dict[int, int | None] = {}

    def meet(pid: int, parent: int | None, name: str, began: float) -> ProcessNode:
        process = found.setdefault(pid, ProcessNode(pid, name, name, began, began))
        parents[pid] = parents.get(pid) or parent
        return process

    # The hook's times are exact, so they come before those of the supervisor, which polls.
    for span in evidence.spans:
        if span.kind == "spawn" and span.other:
            meet(span.other, span.pid, span.name or "a process", span.began)
    for python in evidence.processes:
        if python.forked_by:
            meet(python.pid, python.ppid, "", python.t)
    for seen in evidence.tree:
        name = os.path.basename("".join(seen.argv[:1]).partition(" ")[0]) or "a process"
        meet(seen.pid, seen.parent, name, seen.began).ended = seen.ended or end
    for build in evidence.builds:
        process = meet(build.pid, None, build.program, build.began)
        process.ended = max(process.ended, build.ended)
    ranks = {}
    for python in evidence.processes:
        process = meet(python.pid, python.ppid, "", python.t)
        process.is_python, process.began = True, min(process.began, python.t)
        process.name = python_name(python.argv).replace(WORKER, SCENARIO)
        process.name += " (fork)" if python.forked_by else ""
        process.is_tracker = process.name == TRACKER
        ranks[python.pid] = python.rank
    _end_by_events(found, evidence, end)

    built = {build.pid for build in evidence.builds} - ranks.keys()
    orphans = [p for p in found.values() if parents[p.pid] not in found and p.pid not in built]
    root = min(orphans, key=lambda process: process.began, default=None)
    root = root or ProcessNode(-1, "the command", "", 0, 0)
    root.began, root.ended = evidence.spawned, evidence.exited or end
    if not evidence.is_command:
        root.name = SCENARIO
    tree = [root, *sorted((p for p in found.values() if p is not root), key=lambda p: p.began)]
    for process in tree[1:]:
        parent = found.get(parents[process.pid] or 0, root)
        # A pid can be used again, which must not make a cycle.
        process.parent = root if process in (parent, *parent.ancestors()) else parent
        process.began = max(process.began, evidence.spawned)
    serving = {w.pid for w in workers.among(evidence.processes, evidence.spans, evidence.accepting)}
    for process in tree[1:]:
        if process.pid in serving and process.parent:
            process.name = f"{process.parent.name} worker"
        family = (process, *process.ancestors())
        process.is_helper = any(each.pid in evidence.helpers for each in family)
        if process.is_helper and process.is_python:
            process.name = "compiler's helper"
    for process, label in zip(tree, labels((p.name, ranks.get(p.pid)) for p in tree), strict=True):
        process.label = label
    return tree


def _end_by_events(found: dict[int, ProcessNode], evidence: Evidence, end: float) -> None:
    seen = {each.pid for each in evidence.tree}
    last: dict[int, float] = defaultdict(float)
    awaited: dict[int | None, float] = {}
    happened: list[events.Event] = [*evidence.processes, *evidence.spans, *evidence.stacks]
    for event in happened:
        last[event.pid] = max(last[event.pid], event.t)
    for span in evidence.spans:
        if span.kind == "listen" and span.pid in found:
            found[span.pid].listens = True
        elif span.kind == "child" and span.unfinished:
            awaited.setdefault(span.other, end)
        elif span.kind == "child" and (
            span.t - span.began > 1e-3 or awaited.get(span.other) == end
        ):
            awaited[span.other] = span.t
    for pid, process in found.items():
        reaped = awaited.get(pid)
        if reaped and (pid not in seen or abs(reaped - process.ended) < 2 * LONGEST_LOOK_AWAY_S):
            process.ended = reaped
        process.ended = max(process.ended, last[pid], process.began)


def labels(processes: Iterable[tuple[str, str | None]]) -> Iterator[str]:
    """Yield a label of its own for each process, which is given as its name and its rank."""
    counts = Counter[str]()
    for name, rank in processes:
        label = name if rank is None else f"{name} (rank {rank})"
        counts[label] += 1
        yield label if counts[label] == 1 else f"{label} #{counts[label]}"
