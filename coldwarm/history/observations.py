"""One result boiled down to what a comparison needs, and what differs between two."""

import re
from collections.abc import Sequence
from functools import cache
from statistics import median
from typing import NamedTuple

from msgspec import Struct, json

from coldwarm.history import metrics
from coldwarm.history.changes import Growth
from coldwarm.history.metrics import Metric
from coldwarm.results.model import Machine, Result, Run, Status, Times, Verdict

STATUS = "status"
MEASURED = "measured"

_STATUS_LEVELS = {"ok": 0, "error": 1, "timeout": 1, "wrong-output": 2}
_VERDICT_LEVELS = {"hit": 0, "partial": 1, "miss": 2, "none": 2, "unproven": 2}
_GRAVE_FINDINGS = ("compiler-off", "cache-off", "recompile-limit")
_CAUSES = {"key-changed", "never-stored", "bypassed", "not-loaded", "rebuilt", "not-cold"}
_CAUSES |= {"no-evidence", *_GRAVE_FINDINGS}
_FIRST_RUN_PHASES = ("compile_call_s", "first_call_s")

Context = tuple[dict[str, str], ...]  # tables that many observations share


class Fact(NamedTuple):
    """Something that needs no statistics. A higher level is worse."""

    title: str
    level: int
    word: str
    why: str = ""


class Observation(Struct, gc=False):
    id: str
    status: Status
    verdict: Verdict | None
    machine: str
    device: str | None
    source_hash: str | None
    values: dict[Metric, float]
    facts: dict[str, Fact]  # what is unknown is left out
    context: Context  # what may explain a change
    cold: Times | None
    warm: Times | None


def observe(run: Run) -> dict[str, Observation]:
    """A long history holds the same few facts and flags thousands of times, so they are shared."""
    machines: dict[str | None, tuple[str, dict[str, str]]] = {}
    found = {}
    for result in run.results:
        if result.node not in machines:
            machine = run.machine_of(result)
            machines[result.node] = machine_type(machine), _about_run(run, machine)
        kind, about_run = machines[result.node]
        found[result.id] = Observation(
            id=result.id,
            status=result.status,
            verdict=result.verdict,
            machine=kind,
            device=result.device and result.device.partition(":")[0],
            source_hash=result.source_hash,
            values=metrics.medians(result) if result.status == "ok" else {},
            facts=_facts(result),
            context=(_about_result(json.encode((result.versions, result.env))), about_run),
            cold=result.cold,
            warm=result.warm,
        )
    return found


def machine_type(machine: Machine) -> str:
    """Hosts of one type share a history. Drivers and kernels come and go within it."""
    cores = f"{machine.cores} cores" if machine.cores else None
    gpus = sorted({gpu.name for gpu in machine.gpus})
    words = [machine.cpu, machine.arch, machine.cpu_vector, cores, *gpus]
    return ", ".join(word for word in words if word) or "unknown machine"


def why_unlike(old: Observation, new: Observation) -> str | None:
    """Why two observations belong to different series, if they do."""
    if old.machine != new.machine:
        return f"another machine type ({old.machine}, then {new.machine})"
    if old.device and new.device and old.device != new.device:
        return f"another device ({old.device}, then {new.device})"
    if old.source_hash and new.source_hash and old.source_hash != new.source_hash:
        return "a changed scenario"
    return None


def differences(old: Observation, new: Observation, skip: tuple[str, ...] = ()) -> list[str]:
    """What else changed between two observations, but for names that begin with one of `skip`."""
    # A start that failed may not have reported its versions or flags, which is no change in them.
    measured = old.status == new.status == "ok"
    return [
        f"{name} {before.get(name, '(unset)')} -> {after.get(name, '(unset)')}"
        for before, after in zip(old.context, new.context, strict=True)
        if before is not after and (measured or (before and after))
        for name in {**after, **before}
        if before.get(name) != after.get(name)
        and not name.startswith(skip)
        and (measured or (name in before and name in after) or name.startswith(("flag ", "label ")))
    ]


def short_commit(commit: str | None) -> str | None:
    return commit and re.sub(r"^([0-9a-f]{12})[0-9a-f]+", r"\1", commit)


def growth(
    metric: Metric, old: Sequence[Observation], new: Sequence[Observation], grew: bool
) -> tuple[Growth | None, Growth | None]:
    """The phase and the kind of work that moved the most in the direction of a start's time."""
    state, _, name = metric.name.partition(".")
    if name not in ("first_run_s", "ready_s"):
        return None, None

    def largest(table: str, only: Sequence[str] = ()) -> Growth | None:
        before, after = (
            [getattr(getattr(each, state), table, {}) for each in side] for side in (old, new)
        )
        if not (before and after and all(before) and all(after)):
            return None
        moves = [
            Growth(
                name=key,
                before_s=median(times.get(key, 0.0) for times in before),
                after_s=median(times.get(key, 0.0) for times in after),
            )
            for key in sorted({key for times in before + after for key in times})
            if not only or key in only
        ]
        sign = 1 if grew else -1
        moves = [move for move in moves if sign * (move.after_s - move.before_s) > 0]
        return max(moves, key=lambda move: abs(move.after_s - move.before_s), default=None)

    if name == "ready_s":
        return largest("phases"), largest("parts")
    # Parts span the whole start, so one that grew may lie outside the first run.
    phase = largest("phases", _FIRST_RUN_PHASES)
    return phase, largest("parts") if phase == largest("phases") else None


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
    )


@cache
def _shared_facts(
    status: Status,
    reason: str,
    verdict: Verdict | None,
    cause: str,
    grave: tuple[str | None, ...],
    shapes: tuple[tuple[str, bool | None, str | None], ...],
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
    return facts


@cache
def _about_result(encoded: bytes) -> dict[str, str]:
    versions, env = json.decode(encoded)
    return {**versions, **{f"flag {k}": "(removed)" if v is None else v for k, v in env.items()}}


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
