"""A scenario's untimed eager process, and the outputs from it that timed starts must match."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.session import Session
from coldwarm.experiments.starts import StartOptions, plan_start
from coldwarm.judge.bytecode import NOTABLE_BYTECODE_S
from coldwarm.judge.first_run import lasting_bytecode_s
from coldwarm.launch.plan import Worker
from coldwarm.launch.workspace import bytecode_folder
from coldwarm.protocol import requests
from coldwarm.results.model import Check
from coldwarm.value_text import listed


@dataclass
class Reference:
    """One eager process, and the file in which it saved its outputs."""

    job: ScenarioJob
    evidence: Evidence
    outputs: Path
    repeats: dict[str, bool] | None = None  # by kind of check; learnt only after a mismatch

    @property
    def usable(self) -> bool:
        return self.evidence.error is None and self.outputs.exists()

    def confirm(self, session: Session, check: Check) -> Check:
        """Let a mismatch count only if eager code gives the same answer twice under one seed."""
        if check.outcome != "different" or not self.usable:
            return check
        if self.repeats is None:
            session.progress(f"{self.job.id}: confirming a mismatch (untimed)")
            compare = dict.fromkeys(("cold", "eager"), str(self.outputs))
            (again,) = _run_eager(session, "again", {self.job: {"save": None, "compare": compare}})
            checks = again.answers.checks or []
            self.repeats = {each["against"]: each["outcome"] == "same" for each in checks}
        if self.repeats.get("cold" if check.against == "cold" else "eager", True):
            return check
        detail = "even eager code gives another answer in each process, under the same seed"
        return Check(against=check.against, outcome="unchecked", detail=detail)


def make(
    session: Session, jobs: Sequence[ScenarioJob], priming: Sequence[ScenarioJob]
) -> list[Reference]:
    """Run these jobs' eager processes side by side.

    Those in `priming` also import the compiler, which reads it from disk and writes its bytecode.
    """
    for job in jobs:
        if not job.interpreter.has_bytecode[registry.frameworks()[job.framework].package]:
            _supply_bytecode(session, job)
    session.progress(f"{listed(job.id for job in jobs)}: first process and eager outputs (untimed)")
    files = {job: session.workspace.new_folder() / "eager.pickle" for job in jobs}
    asked = {job: requests.Outputs(save=str(file), compare={}) for job, file in files.items()}
    found = []
    for job, evidence in zip(jobs, _run_eager(session, "first", asked, priming), strict=True):
        # It may have failed only because the others took its memory.
        if (evidence.error and len(jobs) > 1) or supplies_bytecode_now(session, job, evidence):
            found += make(session, [job], priming)
        else:
            found.append(Reference(job, evidence, files[job]))
    return found


def supplies_bytecode_now(session: Session, job: ScenarioJob, start: Evidence) -> bool:
    """Begin to supply bytecode, if this start compiled sources that the next would compile too."""
    if start.error or job.interpreter.bytecode or lasting_bytecode_s(start) < NOTABLE_BYTECODE_S:
        return False
    _supply_bytecode(session, job)
    return True


def _supply_bytecode(session: Session, job: ScenarioJob) -> None:
    folder = bytecode_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "CACHEDIR.TAG").write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
    except OSError:
        folder = session.workspace.root / "bytecode"  # there is no home to keep it in
        folder.mkdir(exist_ok=True)
    job.interpreter.bytecode = folder


def _run_eager(
    session: Session,
    label: str,
    asked: Mapping[ScenarioJob, requests.Outputs],
    priming: Sequence[ScenarioJob] = (),
) -> list[Evidence]:
    with contextlib.ExitStack() as stack:
        starts = []
        for job, outputs in asked.items():
            target = job.target(session.settings, session.host.environ)
            request = requests.ReferenceRequest(
                task="reference", target=target, outputs=outputs, prime=job in priming
            )
            sharing = registry.integration(job.framework).sharing if len(asked) > 1 else {}
            options = StartOptions(
                program=Worker(job.interpreter.path, request, job.framework),
                env={k: v for k, v in sharing.items() if k not in session.users_env(job)},
            )
            sandbox = stack.enter_context(session.sandbox(f"{job.id}-{label}"))
            starts.append((sandbox, plan_start(session, job, sandbox, label, options)))
        return session.start_together(starts)
