"""The one path from a start to its evidence."""

import contextlib
import json
import os
import re
import shutil
import signal
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from coldwarm import redact
from coldwarm.evidence.model import Evidence
from coldwarm.launch import caches, environment
from coldwarm.launch.caches import Variables
from coldwarm.launch.gather import gather
from coldwarm.launch.jobs import CommandJob, Interpreter, Job, ScenarioJob
from coldwarm.launch.process import Process, Report
from coldwarm.launch.sandbox import Sandbox, Snapshot
from coldwarm.launch.workspace import Workspace, copy_file, remove
from coldwarm.settings import Settings

NEARLY_FULL_BYTES = 1 << 20
# How a server may end when it is asked to; 1 is a wrapper's word for KeyboardInterrupt.
STOPPED = {0, 1, -signal.SIGINT, -signal.SIGTERM, 128 + signal.SIGINT, 128 + signal.SIGTERM}


@dataclass
class Bench:
    """What all starts of a run share."""

    workspace: Workspace
    settings: Settings
    progress: Callable[[str], None] = lambda text: None
    keep: Path | None = None
    primed: set[tuple[str, str]] = field(default_factory=set)  # interpreters and frameworks

    @contextlib.contextmanager
    def sandbox(self, name: str | None = None) -> Iterator[Sandbox]:
        """A new sandbox. One with a name is kept under it, where --keep asks for that."""
        folder = self.workspace.new_folder()
        try:
            yield Sandbox(folder, caches.with_variables(self.settings.cache_var))
        finally:
            if self.keep and name:
                kept = self.keep / re.sub(r"[^\w.@-]+", "-", name)[:200]
                kept = kept.with_name(f"{kept.name}-{folder.name}") if kept.exists() else kept
                shutil.move(folder, kept, copy_function=copy_file)
            remove(folder)


def changes_for(job: Job, sandbox: Sandbox, settings: Settings) -> environment.Changes:
    """Ours first, then the implementation's `env=`, then --env; a command's variant comes last."""
    changes = environment.moves(sandbox)
    asked = {**settings.env, **job.env}
    if isinstance(job, ScenarioJob):
        changes |= environment.switched_on(sandbox.caches.values(), job.framework)
        if job.interpreter.bytecode:
            changes["PYTHONPYCACHEPREFIX"] = str(job.interpreter.bytecode)
            changes["PYTHONDONTWRITEBYTECODE"] = None
        asked = {**job.env, **settings.env}
    elif isinstance(job, CommandJob) and job.ready_when:
        changes["PYTHONUNBUFFERED"] = "1"  # or the line would wait in a buffer
    return changes | {name: environment.fill(value, sandbox) for name, value in asked.items()}


class Launch:
    """A start that is running. Leaving the `with` block ends it.

    `request` goes to the worker, whose task is "start" unless it names another. `slot` names the
    control files: starts that follow one another share it, so that their environments are equal.
    """

    def __init__(
        self,
        bench: Bench,
        job: Job,
        sandbox: Sandbox,
        label: str,
        *,
        request: Mapping[str, Any] | None = None,
        env: Variables | None = None,
        slot: str = "start",
        before: Snapshot | None = None,
        digest: bool = False,
    ) -> None:
        self._bench, self._job, self._sandbox, self._label = bench, job, sandbox, label
        self._control = sandbox.control / slot
        self._control.with_suffix(".events").write_bytes(b"")
        self._env = environment.apply({**changes_for(job, sandbox, bench.settings), **(env or {})})
        self._env |= {
            "COLDWARM_EVENTS": str(self._control.with_suffix(".events")),
            "CCACHE_STATSLOG": str(self._control.with_suffix(".ccache")),
            "PYTHONPATH": os.pathsep.join(
                filter(None, [str(bench.workspace.library), self._env.get("PYTHONPATH")])
            ),
        }
        server: dict[str, Any] = {}
        if isinstance(job, CommandJob):
            argv = [environment.fill(word, sandbox) for word in job.argv]
            server = {"ready_when": job.ready_when, "ready_port": job.ready_port}
        else:
            assert isinstance(job, ScenarioJob)
            argv = self._ask_worker(job, request or {})
        self._before = sandbox.arm() if before is None else before
        self.process = Process(
            argv,
            self._env,
            log=sandbox.control / label,
            timeout=bench.settings.timeout,
            digest=digest,
            wrappers=("ccache", "sccache"),
            pools=("/_inductor/compile_worker/",),
            **server,
        )

    def _ask_worker(self, job: ScenarioJob, request: Mapping[str, Any]) -> list[str]:
        path = self._control.with_suffix(".request")
        defaults = {
            "task": "start",
            "path": str(job.scenario.path),
            "name": job.name,
            "device": self._bench.settings.device,
            "bytecode": job.interpreter.bytecode and str(job.interpreter.bytecode),
        }
        path.write_text(json.dumps({**defaults, **request}))
        return worker_command(job.interpreter, self._bench.workspace, path)

    def __enter__(self) -> "Launch":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.__exit__()

    def wait(self) -> Evidence:
        report = self.process.wait()
        evidence = Evidence(
            is_command=isinstance(self._job, CommandJob),
            spawned=report.spawned,
            exited=report.exited,
            exit_code=report.code,
            forced=report.forced,
            peak_bytes=report.peak_bytes,
            disk_read_bytes=report.disk_read_bytes,
            stdout_hash=report.stdout_hash,
            outside=environment.escapes(self._env, self._sandbox),
            compilers_off=environment.compilers_off(self._env),
        )
        gather(evidence, report, self._sandbox, self._before, self._control)
        if not self._bench.workspace.records_reads:
            evidence.read = None
        for suffix in (".events", ".ccache"):
            with contextlib.suppress(FileNotFoundError):
                self._control.with_suffix(suffix).rename(
                    self._sandbox.control / f"{self._label}{suffix}"
                )
        self._conclude(evidence, report)
        return evidence

    def _conclude(self, evidence: Evidence, report: Report) -> None:
        job = self._job
        serves = isinstance(job, CommandJob) and bool(job.ready_when or job.ready_port)
        if evidence.calls:
            evidence.ready = evidence.calls[0].ended
        elif evidence.is_command and not report.timed_out:
            evidence.ready = report.ready if serves else None if report.code else report.exited
        problem = _problem(evidence, report, serves, self._bench.settings.timeout)
        free = shutil.disk_usage(self._sandbox.root).free
        if free < NEARLY_FULL_BYTES or "No space left on device" in report.tails.get("stderr", ""):
            problem = (
                f"the disk is full at {self._bench.workspace.root.parent}; free some space, "
                "or point TMPDIR at a larger disk"
            )
        if problem:
            skipped = evidence.failure and evidence.failure.kind == "skip"
            evidence.status = "skipped" if skipped else "timeout" if report.timed_out else "error"
            evidence.error = redact.text(problem, self._env)


def worker_command(interpreter: Interpreter, workspace: Workspace, request: Path) -> list[str]:
    # By path, not with -m, which would let a folder named coldwarm in the cwd take its place.
    return [interpreter.path, str(workspace.library / "coldwarm_worker.py"), str(request)]


def start(bench: Bench, job: Job, sandbox: Sandbox, label: str, **options: Any) -> Evidence:
    with Launch(bench, job, sandbox, label, **options) as launch:
        return launch.wait()


def _problem(evidence: Evidence, report: Report, serves: bool, timeout: float) -> str | None:
    if report.refused:
        return report.refused
    if evidence.failure:
        return evidence.failure.message
    when = _moment(evidence)
    if report.timed_out:
        waited = "was not ready" if serves else "did not end"
        return f"it {waited} within {timeout:g} s{when}; raise --timeout if it is only slow"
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
    reached = {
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
