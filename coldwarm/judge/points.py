"""One result boiled down to what a comparison needs, and what differs between two."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from coldwarm.judge import metrics
from coldwarm.judge.changes import Growth
from coldwarm.judge.metrics import Metric
from coldwarm.results.model import Machine, Result, Run, Status, Times, Verdict

STATUS = "status"
MEASURED = "measured"

_STATUS_LEVELS = {"ok": 0, "error": 1, "timeout": 1, "wrong-output": 2}
_VERDICT_LEVELS = {"hit": 0, "partial": 1, "miss": 2, "none": 2, "unproven": 2}
_GRAVE_FINDINGS = ("compiler-off", "cache-off", "recompile-limit")
_FIRST_RUN_PHASES = ("compile_call_s", "first_call_s")

Context = tuple[tuple[str, str], ...]


class Fact(NamedTuple):
    """Something that needs no statistics. A higher level is worse."""

    title: str
    level: int
    word: str
    why: str = ""


class Point(Struct, gc=False):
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


_fact = cache(Fact)


def point(run: Run, result: Result) -> Point:
    machine = run.machine_of(result)
    return Point(
        id=result.id,
        status=result.status,
        verdict=result.verdict,
        machine=_shared(machine_type(machine)),
        device=result.device and result.device.partition(":")[0],
        source_hash=result.source_hash,
        values=metrics.medians(result) if result.status == "ok" else {},
        facts=_facts(result),
        context=_shared_context(tuple(_context(run, result, machine))),
        cold=result.cold,
        warm=result.warm,
    )


def machine_type(machine: Machine) -> str:
    """Hosts of one type share a history. Drivers and kernels come and go within it."""
    cores = f"{machine.cores} cores" if machine.cores else None
    gpus = sorted({gpu.name for gpu in machine.gpus})
    words = [machine.cpu, machine.arch, machine.cpu_vector, cores, *gpus]
    return ", ".join(word for word in words if word) or "unknown machine"


def why_unlike(old: Point, new: Point) -> str | None:
    """Why two points belong to different series, if they do."""
    if old.machine != new.machine:
        return f"another machine type ({old.machine}, then {new.machine})"
    if old.device and new.device and old.device != new.device:
        return f"another device ({old.device}, then {new.device})"
    if old.source_hash and new.source_hash and old.source_hash != new.source_hash:
        return "a changed scenario"
    return None


def differences(old: Context, new: Context, skip: Sequence[str] = ()) -> list[str]:
    if old is new:
        return []
    before, after = dict(old), dict(new)
    return [
        f"{name} {before.get(name, '(unset)')} -> {after.get(name, '(unset)')}"
        for name in {**after, **before}
        if before.get(name) != after.get(name) and not name.startswith(tuple(skip))
    ]


def differences_despite_failure(old: Point, new: Point) -> list[str]:
    """A start that failed may not have reported its versions, which is no change in them."""
    if old.status == new.status == "ok":
        return differences(old.context, new.context)
    both = dict(old.context).keys() & dict(new.context).keys()
    before, after = (
        tuple((k, v) for k, v in point.context if k in both or k.startswith(("flag ", "label ")))
        for point in (old, new)
    )
    return differences(before, after)


def short_commit(commit: str | None) -> str | None:
    return commit and re.sub(r"^([0-9a-f]{12})[0-9a-f]+", r"\1", commit)


def growth(
    metric: Metric, old: Sequence[Point], new: Sequence[Point], grew: bool
) -> tuple[Growth | None, Growth | None]:
    """The phase and the kind of work that moved the most in the direction of a start's time."""
    state, _, name = metric.name.partition(".")
    if name not in ("first_run_s", "ready_s"):
        return None, None

    def largest(table: str, only: Sequence[str] = ()) -> Growth | None:
        before, after = (
            [getattr(getattr(p, state), table, {}) for p in points] for points in (old, new)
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
    why = reason or said.get("wrong-output", "")
    facts = {
        MEASURED: _fact("result", 0, "measured"),
        STATUS: _fact("status", _STATUS_LEVELS[result.status], result.status, why),
    }
    if result.status in ("error", "timeout"):
        return facts
    if result.verdict:
        level = _VERDICT_LEVELS[result.verdict]
        why = result.findings[0].message if level and result.findings else ""
        facts["verdict"] = _fact("verdict", level, result.verdict, why)
    for code in _GRAVE_FINDINGS:
        word = "found" if code in said else "absent"
        facts[code] = _fact(code, int(code in said), word, said.get(code, ""))
    for shape in result.shapes:
        if shape.recompiled is not None:
            word = "recompiles" if shape.recompiled else "no recompile"
            fact = _fact(f"shape {shape.name}", int(shape.recompiled), word)
            facts[_shared(f"recompiled[{shape.name}]")] = fact
        if shape.steady:
            error = shape.steady.error or ""
            title = f"steady state, {shape.name}"
            fact = _fact(title, int(bool(error)), "error" if error else "ok", error)
            facts[_shared(f"steady[{shape.name}]")] = fact
    return facts


def _context(run: Run, result: Result, machine: Machine) -> Iterable[tuple[str, str]]:
    named = {
        **result.versions,
        **machine.compilers,
        "driver": machine.driver,
        "system": machine.os,
        "coldwarm": run.coldwarm,
        **{f"flag {k}": "(removed)" if v is None else v for k, v in result.env.items()},
        "commit": short_commit(run.git_commit),
        "host": machine.hostname,
        **{f"label {key}": value for key, value in run.labels.items()},
    }
    return ((name, value) for name, value in named.items() if value is not None)


@cache
def _shared(text: str) -> str:
    return text


@cache
def _shared_context(context: Context) -> Context:
    return context
