"""How a start ended: when it was ready, or what went wrong."""

import dataclasses
import re
import signal

from coldwarm import registry
from coldwarm.errors import CommandFailed
from coldwarm.evidence.model import Evidence
from coldwarm.launch.process import Report
from coldwarm.launch.server.output import last_lines
from coldwarm.protocol.events import Milestone

# A server may end with these when asked to. A wrapper may give 1 for a KeyboardInterrupt.
STOPPED = {0, 1, -signal.SIGINT, -signal.SIGTERM, 128 + signal.SIGINT, 128 + signal.SIGTERM}


def conclude(
    evidence: Evidence, report: Report, serves: bool, timeout: float, machine_fault: str | None
) -> Evidence:
    """Add the status, error and ready time. A `machine_fault` outranks the start's own error."""
    ready = None
    if evidence.calls:
        ready = evidence.calls[0].ended
    elif evidence.is_command and not report.timed_out:
        ready = report.ready if serves else None if report.code else report.exited
    problem = machine_fault or _problem(evidence, report, serves, timeout)
    if not problem:
        return dataclasses.replace(evidence, ready=ready)
    failed = dataclasses.replace(
        evidence, error=problem, status="timeout" if report.timed_out else "error"
    )
    causes = filter(None, (each.diagnose(failed) for each in registry.integrations()))
    if cause := next(causes, None):
        problem = f"{problem.rstrip('.')}. {cause}"
    elif report.timed_out and not (machine_fault or serves):
        problem += "; raise --timeout if it is only slow"
    skipped = evidence.failure and evidence.failure.kind == "skip"
    status = "skipped" if skipped else failed.status
    return dataclasses.replace(evidence, ready=ready, status=status, error=problem)


def raise_if_failed(report: Report, timeout: float) -> None:
    """Raise `CommandFailed` unless a helper command ended well."""
    if report.timed_out:
        raise CommandFailed(f"did not end within {timeout:g} s")
    if report.refused or report.code:
        ended = f"did not start: {report.refused}" if report.refused else how_it_ended(report.code)
        raise CommandFailed(": ".join(filter(None, [ended, _last_error_line(report)])))


def _problem(evidence: Evidence, report: Report, serves: bool, timeout: float) -> str | None:
    if report.refused:
        return report.refused
    if serves:
        return server_problem(report, timeout)
    if evidence.failure:
        return evidence.failure.message
    if report.timed_out:
        return f"it did not end within {timeout:g} s{_moment(evidence)}"
    if report.code == 0 and (evidence.is_command or "done" in evidence.marks):
        return None
    said = _last_error_line(report)
    return f"it {how_it_ended(report.code)}{_moment(evidence)}" + (f": {said}" if said else "")


def how_it_ended(code: int | None) -> str:
    if code is None:
        return "could not be ended"
    if code >= 0:
        return f"exited with status {code}"
    name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
    return f"was killed by {name}" + (" (out of memory?)" if name == "SIGKILL" else "")


def server_problem(report: Report, timeout: float) -> str | None:
    """Return why a server's start failed, with its last output. Secrets are not hidden."""
    served = report.served
    if served is None:
        return report.refused
    waiting = f" while coldwarm waited for {served.awaited}" if served.awaited else ""
    ended, tails = how_it_ended(report.code), report.tails
    if report.timed_out:
        late = "was not ready" if served.ready is None else "did not answer"
        problem = f"it {late} within {timeout:g} s{waiting}; raise --timeout if it is only slow"
    elif served.error and report.stopped:
        problem, tails = served.error, report.tails_before_stop
    elif served.answered is None:
        problem = f"it {ended}{' before it was ready,' if served.ready is None else ''}{waiting}"
    elif report.code == 1 and report.stopped and report.ending.raised:
        return f"it raised while it was stopping: {report.ending.raised}"
    elif report.code == 0 or (report.stopped and (report.forced or report.code in STOPPED)):
        return None
    else:
        problem = f"it {ended} {'while it was stopping' if report.stopped else 'once it was ready'}"
    if lines := last_lines(tails):
        return "\n  ".join([f"{problem}. Its last output:", *lines])
    return f"{problem}. It printed nothing."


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


def _last_error_line(report: Report) -> str:
    for stream in ("stderr", "stdout"):
        lines = [line.strip() for line in report.tails.get(stream, "").splitlines() if line.strip()]
        if lines:
            errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
            return (errors or lines)[-1]
    return ""
