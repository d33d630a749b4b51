"""How a start ended: when it was ready, or what went wrong."""

import dataclasses
import re

from coldwarm import registry
from coldwarm.errors import CommandFailed
from coldwarm.evidence.model import Evidence
from coldwarm.launch.process import Report, how_it_ended, server_problem
from coldwarm.protocol.events import Milestone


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
    elif report.timed_out and not (mishap or serves):
        problem += "; raise --timeout if it is only slow"
    skipped = evidence.failure and evidence.failure.kind == "skip"
    return dataclasses.replace(
        evidence,
        ready=ready,
        status="skipped" if skipped else failed.status,
        error=problem,
    )


def raise_if_failed(report: Report, timeout: float) -> None:
    """Check how a helper command ended."""
    if report.timed_out:
        raise CommandFailed(f"did not end within {timeout:g} s")
    if report.refused or report.code:
        ended = f"did not start: {report.refused}" if report.refused else how_it_ended(report.code)
        raise CommandFailed(": ".join(filter(None, [ended, _last_words(report)])))


def _problem(evidence: Evidence, report: Report, serves: bool, timeout: float) -> str | None:
    if report.refused:
        return report.refused
    if serves:
        return _server_problem(report, timeout)
    if evidence.failure:
        return evidence.failure.message
    if report.timed_out:
        return f"it did not end within {timeout:g} s{_moment(evidence)}"
    if report.code == 0 and (evidence.is_command or "done" in evidence.marks):
        return None
    said = _last_words(report)
    return f"it {how_it_ended(report.code)}{_moment(evidence)}" + (f": {said}" if said else "")


def _server_problem(report: Report, timeout: float) -> str | None:
    problem = server_problem(report, timeout)
    # Status 1 alone may be a wrapper's word for the interruption.
    if not problem and report.code == 1 and report.ending.raised:
        return f"it raised while it was stopping: {report.ending.raised}"
    return problem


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


def _last_words(report: Report) -> str:
    for stream in ("stderr", "stdout"):
        lines = [line.strip() for line in report.tails.get(stream, "").splitlines() if line.strip()]
        if lines:
            errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
            return (errors or lines)[-1]
    return ""
