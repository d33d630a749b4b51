"""A start's evidence as it is stored."""

import os
import shlex
from collections import Counter, defaultdict

import msgspec

from coldwarm.evidence import layers, parts
from coldwarm.evidence.model import Evidence, within
from coldwarm.protocol import events
from coldwarm.results.model import Call, Process, Start
from coldwarm.results.steady import Steady


def record(evidence: Evidence) -> Start:
    answers, calls = evidence.answers, evidence.calls

    def since_spawn(t: float | None) -> float | None:
        return None if t is None else t - evidence.spawned

    return Start(
        status=evidence.status,
        error=evidence.error,
        exit_code=evidence.exit_code,
        first_run_s=calls[0].ended - calls[0].began if calls else None,
        ready_s=since_spawn(evidence.ready),
        exit_s=since_spawn(evidence.exited),
        phases=parts.phases(evidence),
        parts=parts.parts(evidence),
        peak_host_bytes=answers.peak_host_bytes or evidence.peak_bytes,
        peak_device_bytes=answers.peak_device_bytes,
        layers=layers.count(evidence),
        processes=_processes(evidence) if evidence.is_command else [],
        shapes=[_call(evidence, call) for call in calls],
        graph_breaks=_count_notes(evidence, "graph-break"),
        autotune_runs=_count_notes(evidence, "autotune"),
    )


def _count_notes(evidence: Evidence, kind: events.NoteKind) -> int | None:
    watched = any(kind in each.notes for each in evidence.watchers)
    return len(evidence.covered_notes(kind)) if watched else None


def _call(evidence: Evidence, call: events.FirstCall) -> Call:
    window = [evidence.shape_windows[call.shape]]
    counted = layers.count(evidence, window)
    compiled = any(
        note.kind == "graph" and within(window, note.t) for note in evidence.notes
    ) or any(not layer.toolchain for layer in counted.values())
    steady = (evidence.answers.steady or {}).get(call.shape)
    return Call(
        name=call.shape,
        first_call_s=call.ended - call.began,
        recompiled=compiled and call is not evidence.calls[0],
        layers=counted,
        steady=msgspec.convert(steady, Steady) if steady else None,
    )


def _processes(evidence: Evidence) -> list[Process]:
    """The processes that used a cache, under labels that are the same in every start."""
    lookups = defaultdict(list)
    for lookup in evidence.lookups:
        lookups[lookup.pid].append(lookup)
    found, seen = [], Counter[str]()
    for process in {process.pid: process for process in evidence.processes}.values():
        if process.pid in lookups:
            label = _label(process)
            seen[label] += 1
            label += f" #{seen[label]}" if seen[label] > 1 else ""
            counted = layers.count_lookups(evidence, lookups[process.pid])
            found.append(Process(label=label, layers=counted))
    return sorted(found, key=lambda process: process.label)


def _label(process: events.Process) -> str:
    """The script or module alone, since arguments may hold secrets."""
    words = process.argv[1:]
    name = next((word for word in words if not word.startswith("-")), "python")
    if "--multiprocessing-fork" in words:
        name = "multiprocessing child"
    elif "-c" in words[: words.index(name) if name in words else 0]:
        name = "python -c"
    else:
        name = shlex.quote(os.path.basename(name.rstrip("/")))
    return name if process.rank is None else f"{name} (rank {process.rank})"
