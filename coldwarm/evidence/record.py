"""A start's evidence as it is stored."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec

from coldwarm.evidence import layers, parts
from coldwarm.evidence.model import Evidence
from coldwarm.protocol import events
from coldwarm.results.model import Call, Process, Start
from coldwarm.results.steady import Steady


def record(evidence: Evidence) -> Start:
    answers, calls, served = evidence.answers, evidence.calls, evidence.served

    def since_spawn(t: float | None) -> float | None:
        return None if t is None else t - evidence.spawned

    return Start(
        status=evidence.status,
        error=evidence.error,
        exit_code=evidence.exit_code,
        first_run_s=calls[0].ended - calls[0].began if calls else None,
        ready_s=since_spawn(evidence.ready),
        first_response_s=since_spawn(served.first_response if served else None),
        serving=served.as_stored(evidence.spawned) if served else None,
        exit_s=since_spawn(evidence.exited),
        phases=parts.phases(evidence),
        parts=parts.parts(evidence),
        peak_host_bytes=answers.peak_host_bytes or evidence.peak_bytes,
        peak_tree_bytes=evidence.peak_tree_bytes,
        peak_device_bytes=answers.peak_device_bytes or evidence.peak_gpu_bytes,
        layers=layers.count(evidence),
        processes=_processes(evidence) if evidence.is_command else [],
        shapes=list(_calls(evidence)),
        graph_breaks=_count_notes(evidence, "graph-break"),
        autotune_runs=_count_notes(evidence, "autotune"),
    )


def _count_notes(evidence: Evidence, kind: events.NoteKind) -> int | None:
    watched = any(kind in each.notes for each in evidence.watchers)
    return len(evidence.covered_notes(kind)) if watched else None


def _calls(evidence: Evidence) -> Iterator[Call]:
    """A scenario's shapes, or a server's requests."""
    steady = msgspec.convert(evidence.answers.steady or {}, dict[str, Steady])
    timed = [(c.shape, c.ended - c.began, steady.get(c.shape)) for c in evidence.calls]
    responses = evidence.served.responses if evidence.served else ()
    timed += [(each.name, each.ended - each.began, each.steady) for each in responses]
    for index, (name, first_call_s, figures) in enumerate(timed):
        part = evidence.of_shape[name]
        counted = layers.count(part)
        compiled = part.covered_notes("graph") or any(not e.toolchain for e in counted.values())
        yield Call(
            name=name,
            first_call_s=first_call_s,
            recompiled=bool(compiled) and index > 0,
            layers=counted,
            steady=figures,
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


def _label(process: events.ProcessStarted) -> str:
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
