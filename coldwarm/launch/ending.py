"""How a start ended: when it was ready, or what went wrong."""

import dataclasses
import re
import signal

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.launch.process import Report
from coldwarm.protocol.events import Milestone

# How a server may end when it is asked to; 1 is a wrapper's word for KeyboardInterrupt.
STOPPED = {0, 1, -signal.SIGINT, -signal.SIGTERM, 128 + signal.SIGINT, 128 + signal.SIGTERM}


def conclude(
    evidence: Evidence, report: Report, serves: bool, timeout: float, mishap: str | None
) -> Evidence:
    """`mishap` is a fault of the machine, which outranks the start's own."""
    ready = None
    if evidence.calls:
        ready = evidence.calls[0].ended
    elif evidence.is_command and not report.timed_out:
        ready = report.ready if serves else None if report.code else report.exited
    problem = mishap or _problem(evidence, report, serves, timeout)
    if not problem:
        return dataclasses.replace(evidence, ready=ready)
    failed = dataclasses.replace(
        evidence, error=problem, status="timeout" if report.timed_out else "error"
    )
    causes = filter(None, (each.diagnose(failed) for each in registry.integrations()))
    if cause := next(causes, None):
        problem = f"{problem.rstrip('.')}. {cause}"
    elif report.timed_out and not mishap:
        problem += "; raise --timeout if it is only slow"
    skipped = evidence.failure and evidence.failure.kind == "skip"
    return dataclasses.replace(
        evidence,
        ready=ready,
        status="skipped" if skipped else failed.status,
        error=problem,
    )


def _problem(evidence: Evidence, report: Report, serves: bool, timeout: float) -> str | None:
    if report.refused:
        return report.refused
    if evidence.failure:
        return evidence.failure.message
    when = _moment(evidence)
    if report.timed_out:
        waited = "was not ready" if serves else "did not end"
        return f"it {waited} within {timeout:g} s{when}"
    if report.stopped and (report.forced or report.code in STOPPED):
        return None
    finished = report.ready if serves else evidence.is_command or "done" in evidence.marks
    if report.code == 0 and finished:
        return None
    if serves:
        when = " while it was stopping" if report.stopped else " before it was ready"
    said = _last_words(report)
    return f"it {_ending(report.code)}{when}" + (f": {said}" if said else "")


def _moment(evidence: Evidence) -> str:
    if evidence.is_command:
        return ""
    if "done" in evidence.marks:
        return " at exit, after its result"
    if evidence.calls:
        return f" after the first call of {evidence.calls[-1].shape}"
    reached: dict[Milestone, str] = {
        "compile_call": " in the first call",
        "build": " in the compile call",
        "device": " in the builder",
        "import": " while opening the device",
        "interpreter": " while importing",
    }
    return next((text for mark, text in reached.items() if mark in evidence.marks), "")


def _ending(code: int | None) -> str:
    if code is None:
        return "could not be ended"
    if code >= 0:
        return f"exited with status {code}"
    name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
    return f"was killed by {name}" + (" (out of memory?)" if name == "SIGKILL" else "")


def _last_words(report: Report) -> str:
    for stream in ("stderr", "stdout"):
        lines = [line.strip() for line in report.tails.get(stream, "").splitlines() if line.strip()]
        if lines:
            errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
            return (errors or lines)[-1][:300]
    return ""
