"""Turn a start's evidence into the `Start` that a result file stores."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from coldwarm.evidence import layers
from coldwarm.evidence.model import Evidence
from coldwarm.protocol import events
from coldwarm.results.model import Call, Process, Start
from coldwarm.results.server import Serving
from coldwarm.results.steady import Steady
from coldwarm.timeline import parts, workers
from coldwarm.timeline.processes import labels, python_name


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
        serving=_serving(evidence),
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


def _serving(evidence: Evidence) -> Serving | None:
    if not (served := evidence.served):
        return None
    serving, found = served.as_stored(evidence.spawned), workers.of_start(evidence)
    if served.healthy and served.health_reply_s:
        # A port can be open long before anything takes its connections. That wait is the start's.
        pid = workers.answering(evidence, served.healthy)
        since = (served.healthy - each.t for each in evidence.accepting if each.pid == pid)
        serving.health_reply_s = min([served.health_reply_s, *(s for s in since if s > 0)])
    if ready := [each.ready - evidence.spawned for each in found if each.ready]:
        serving.workers, serving.first_worker_s = len(found), min(ready)
        serving.last_worker_s = max(ready) if len(ready) == len(found) else None
    return serving


def _count_notes(evidence: Evidence, kind: events.NoteKind) -> int | None:
    watched = any(kind in each.notes for each in evidence.watchers)
    return len(evidence.covered_notes(kind)) if watched else None


def _calls(evidence: Evidence) -> Iterator[Call]:
    """Yield a call for each of a scenario's shapes, or for each of a server's requests."""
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
    """Return the processes that used a cache, under labels that are the same in every start."""
    lookups = defaultdict(list)
    for lookup in evidence.lookups:
        lookups[lookup.pid].append(lookup)
    users = {each.pid: each for each in evidence.processes if each.pid in lookups}
    names = labels((python_name(each.argv), each.rank) for each in users.values())
    found = [
        Process(label=label, layers=layers.count_lookups(evidence, lookups[pid]))
        for pid, label in zip(users, names, strict=True)
    ]
    return sorted(found, key=lambda process: process.label)
