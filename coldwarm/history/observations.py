"""Each result, reduced to what a comparison needs."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct, json

from coldwarm.history import metrics
from coldwarm.history.changes import Change, gap
from coldwarm.history.metrics import Metric
from coldwarm.results.model import Machine, Result, Run, Status, Times, Verdict
from coldwarm.results.source import Stamp

STATUS = "status"
MEASURED = "measured"
SPOILED = "the machine was busy with other work"

_STATUS_LEVELS = {"ok": 0, "error": 1, "timeout": 1, "wrong-output": 2}
_VERDICT_LEVELS = {"hit": 0, "partial": 1, "miss": 2, "none": 2, "unproven": 2}
_GRAVE_FINDINGS = ("compiler-off", "cache-off", "recompile-limit")
_CAUSES = {
    "key-changed", "cache-empty", "never-stored", "bypassed", "not-loaded", "rebuilt", "not-cold",
}  # fmt: skip
_CAUSES |= {"not-in-image", "wrong-path", "unreadable", "no-evidence", *_GRAVE_FINDINGS}
_GraphCounts = tuple[tuple[str, int, str], ...]  # Each is a name, its graphs, and what varied.


class Fact(NamedTuple):
    """A state that is compared without statistics, such as a verdict. A higher level is worse."""

    title: str
    level: int
    word: str
    why: str = ""


class Observation(Struct, gc=False):
    """One result in one run. `versions`, `flags` and `about_run` may explain a change."""

    id: str
    status: Status
    verdict: Verdict | None
    machine: str
    device: str | None
    source_hash: str | None
    is_command: bool
    lineage: tuple[str, ...] | None  # A command keeps this when an edit changes its id.
    values: dict[Metric, float]
    spoiled: dict[Metric, float]  # These times are from a busy machine, and not among the values.
    busy: str | None
    facts: dict[str, Fact]  # A fact that is unknown is left out.
    versions: dict[str, str]
    flags: dict[str, str]
    about_run: dict[str, str]
    cold: Times | None
    warm: Times | None


@dataclass(eq=False)
class StoredRun:
    stamp: Stamp
    run: Run  # Its results have been removed, to save memory.
    observations: dict[str, Observation]


def observe(run: Run) -> dict[str, Observation]:
    """Observe each result. Equal facts and flags share one object, since histories repeat them."""
    machines: dict[str | None, tuple[str, dict[str, str]]] = {}
    found = {}
    for result in run.results:
        if result.node not in machines:
            machine = run.machine_of(result)
            machines[result.node] = machine_type(machine), _about_run(run, machine)
        kind, about_run = machines[result.node]
        image = {"image": result.image.id.removeprefix("sha256:")[:12]} if result.image else {}
        versions, flags = _about_result(json.encode((result.versions | image, result.env)))
        values = metrics.medians(result) if result.status == "ok" else {}
        load = busy(result)
        times = [] if load is None else [metric for metric in values if metric.unit == "s"]
        spoiled = {metric: values.pop(metric) for metric in times}
        found[result.id] = Observation(
            id=result.id,
            status=result.status,
            verdict=result.verdict,
            machine=kind,
            device=result.device and result.device.partition(":")[0],
            source_hash=result.source_hash,
            is_command=bool(result.command),
            lineage=_lineage(result),
            values=values,
            spoiled=spoiled,
            busy=load,
            facts=_facts(result),
            versions=versions,
            flags=flags,
            about_run=about_run,
            cold=result.cold,
            warm=result.warm,
        )
    return found


def machine_type(machine: Machine) -> str:
    """Name the hardware. Hosts of one type share a history, whatever their drivers and kernels."""
    cores = f"{machine.cores} cores" if machine.cores else None
    gpus = sorted({gpu.name for gpu in machine.gpus})
    words = [machine.cpu, machine.arch, machine.cpu_vector, cores, *gpus]
    return ", ".join(word for word in words if word) or "unknown machine"


def why_other_hardware(old: Observation, new: Observation) -> str | None:
    """Say how the hardware differs. If it does, not even the facts can be compared."""
    if old.machine != new.machine:
        return f"another machine type ({old.machine}, then {new.machine})"
    if old.device and new.device and old.device != new.device:
        return f"another device ({old.device}, then {new.device})"
    return None


def why_other_series(old: Observation, new: Observation) -> str | None:
    """Say why two observations belong to different series, if they do."""
    return why_other_hardware(old, new) or ("a changed scenario" if edited(old, new) else None)


def edited(old: Observation, new: Observation) -> bool:
    return bool(old.source_hash and new.source_hash and old.source_hash != new.source_hash)


def busy(result: Result) -> str | None:
    """Return what the result says of the load that spoiled its times, if any did."""
    return next((f.message for f in result.findings if f.code == "host-busy"), None)


def gaps(run: Run, seen: Mapping[str, Observation], title: str = "newest run") -> list[Change]:
    """Return what keeps a run from passing, whatever its figures are."""
    if not any(each.status != "skipped" for each in seen.values()):
        why = "every result in it was skipped" if seen else "it has no results"
        return [gap("empty", f"{why}, so there is nothing to judge", title)]
    if not run.complete:
        return [gap("complete", "it was interrupted, or lacks some of its shards", title)]
    return []


def short_commit(commit: str | None) -> str | None:
    return commit and re.sub(r"^([0-9a-f]{12})[0-9a-f]+", r"\1", commit)


def _lineage(result: Result) -> tuple[str, ...] | None:
    """Return the variant, scripts and modules of a command whose id is made of its words."""
    names = [os.path.basename(word) for word in result.command or ()]
    name, *slugs = (re.sub(r"[\W_]", "", "".join(each)) for each in (result.name, names, names[1:]))
    if not (names and any(slug and name.startswith(slug[:12]) for slug in slugs)):
        return None
    words = pairwise(["", *" ".join(result.command or ()).split()])
    scripts = (word for before, word in words if before == "-m" or word.endswith((".py", ".sh")))
    return result.variant, *sorted(set(map(os.path.basename, scripts)))


def _facts(result: Result) -> dict[str, Fact]:
    reason = (result.reason or "").strip()
    if result.status == "skipped":
        return {MEASURED: Fact("result", 1, "skipped", reason)}
    said: dict[str, str] = {f.code: f.message for f in reversed(result.findings)}
    causes = (finding.message for finding in result.findings if finding.code in _CAUSES)
    return _shared_facts(
        result.status,
        reason or said.get("wrong-output", ""),
        result.verdict,
        "" if result.verdict == "hit" else next(causes, ""),
        tuple(map(said.get, _GRAVE_FINDINGS)),
        tuple([(s.name, s.recompiled, s.steady and (s.steady.error or "")) for s in result.shapes]),
        _graph_counts(result),
    )


def _graph_counts(result: Result) -> _GraphCounts | None:
    if result.compiled is None:
        return None
    return tuple(
        sorted([(row.name, row.graphs, "; ".join(row.varies[:3])) for row in result.compiled])
    )


@cache
def _shared_facts(
    status: Status,
    reason: str,
    verdict: Verdict | None,
    cause: str,
    grave: tuple[str | None, ...],
    shapes: tuple[tuple[str, bool | None, str | None], ...],
    counts: _GraphCounts | None,
) -> dict[str, Fact]:
    failed = status in ("error", "timeout")
    facts = {
        MEASURED: Fact("result", 0, "ran" if failed else "measured"),
        STATUS: Fact("status", _STATUS_LEVELS[status], status, reason),
    }
    if failed:
        return facts
    if verdict:
        facts["verdict"] = Fact("verdict", _VERDICT_LEVELS[verdict], verdict, cause)
    for code, message in zip(_GRAVE_FINDINGS, grave, strict=True):
        found = message is not None
        facts[code] = Fact(code, int(found), "found" if found else "absent", message or "")
    for name, recompiled, error in shapes:
        if recompiled is not None:
            word = "recompiles" if recompiled else "no recompile"
            facts[f"recompiled[{name}]"] = Fact(f"shape {name}", int(recompiled), word)
        if error is not None:
            word = "error" if error else "ok"
            facts[f"steady[{name}]"] = Fact(f"steady state, {name}", int(bool(error)), word, error)
    if counts is not None:
        extra = sum(graphs - 1 for _, graphs, _ in counts)
        facts["recompiles"] = Fact("recompiles", extra, str(extra))
    for name, graphs, varies in counts or ():  # Of two with one name, the higher count comes last.
        facts[f"graphs[{name}]"] = Fact(f"graphs of {name}", graphs - 1, str(graphs), varies)
    return facts


@cache
def _about_result(encoded: bytes) -> tuple[dict[str, str], dict[str, str]]:
    versions, env = json.decode(encoded)
    return versions, {f"flag {k}": "(removed)" if v is None else v for k, v in env.items()}


def _about_run(run: Run, machine: Machine) -> dict[str, str]:
    named = {
        **machine.compilers,
        "driver": machine.driver,
        "system": machine.os,
        "coldwarm": run.coldwarm,
        "commit": short_commit(run.git_commit),
        "host": machine.hostname,
        **{f"label {key}": value for key, value in run.labels.items()},
    }
    return {name: value for name, value in named.items() if value is not None}
