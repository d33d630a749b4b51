"""What a start did after it was ready, and what its end cut short."""

import math
import os
from collections.abc import Callable, Iterator

from coldwarm.evidence.model import Evidence
from coldwarm.protocol.parts import COMPILER_PARTS
from coldwarm.results.findings import Finding
from coldwarm.timeline import workers
from coldwarm.timeline.model import union_s
from coldwarm.value_text import listed, seconds


def compiled_after_ready(cold: Evidence, warm: Evidence) -> Iterator[Finding]:
    if not (cold.served and cold.ready):
        return
    is_late = _lateness(cold)
    late = [each for each in cold.lookups if is_late(each.pid, each.t) and each.outcome != "hit"]
    graphs = [note for note in cold.covered_notes("graph") if is_late(note.pid, note.t)]
    builds = [build for build in cold.builds if is_late(build.pid, build.began)]
    if not (late or graphs or builds):
        return
    names = [*(each.name for each in late), *(each.name for each in graphs)]
    names = names or [os.path.basename(build.source) for build in builds]
    yield Finding(
        code="compiled-after-ready",
        message=f"The server was ready before it had compiled {listed(names)}. That took "
        f"{seconds(_compiling_after_ready_s(cold))} more when cold, and "
        f"{seconds(_compiling_after_ready_s(warm))} when warm.",
        advice="Run each kind of request once before the server says that it is ready, or its "
        "first users wait that long.",
    )


def _lateness(start: Evidence) -> Callable[[int, float], bool]:
    """Return a test of whether a process's work came after ready.

    A worker that still loads gets no requests, so it and its children are late only from then on.
    """
    ready = {each.pid: each.ready or math.inf for each in workers.of_start(start)}
    for process in start.tree:  # A parent comes before its children.
        if process.parent in ready:
            ready.setdefault(process.pid, ready[process.parent])
    return lambda pid, moment: moment > max(start.ready or 0.0, ready.get(pid, 0.0))


def _compiling_after_ready_s(start: Evidence) -> float:
    """Return how long the start compiled after it was ready. Overlapping work counts once."""
    is_late = _lateness(start)
    work = [(span.pid, span.began, span.t) for span in start.spans if span.part in COMPILER_PARTS]
    work += [(build.pid, build.began, build.ended) for build in start.builds]
    return union_s(((a, b) for pid, a, b in work if is_late(pid, b)), start.ready or 0.0)


def cut_short(cold: Evidence) -> Iterator[Finding]:
    """Report work that the end of the cold start cut short, since its cache may then be lost."""
    ending, faults, advice = cold.ending, [], []
    if cold.forced:
        faults.append("The server did not stop when asked, and was killed.")
        advice.append("Make it exit on SIGTERM.")
    if ending.raised:
        faults.append(f"The server raised while it was stopping: {ending.raised.rstrip('.')}.")
        advice.append("Mend its shutdown.")
    if ending.busy or ending.writing:
        deeds = [f"{_programs(ending.busy)} was computing"] if ending.busy else []
        deeds += [f"it was writing {listed(ending.writing)}"] if ending.writing else []
        faults.append(f"The server was stopped while still at work: {' and '.join(deeds)}.")
        advice.append("Give it a --request, or a --ready-* that holds only when that work is done.")
    if ending.cut_off and not cold.forced:
        faults.append(f"{_programs(ending.cut_off)} outlived the command, and was ended.")
        advice.append("Have the command wait for what it starts.")
    if faults:
        message = " ".join([*faults, "A cache that was still to be written is lost."])
        yield Finding(code="killed", message=message, advice=" ".join(advice))


def _programs(commands: tuple[tuple[str, ...], ...]) -> str:
    """Name these commands by their first two words, since further arguments may be long."""
    names = (" ".join(os.path.basename(word) for word in argv[:2]) for argv in commands)
    return listed(names, nothing="a process")
