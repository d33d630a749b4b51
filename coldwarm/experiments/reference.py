"""The untimed first process of a scenario's job, and the checks that rest on its outputs."""

from dataclasses import dataclass
from pathlib import Path

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.session import Session
from coldwarm.judge.first_run import (
    bytecode_s,
    compiled_source,
    lasting_bytecode_s,
    waited_for_disk,
)
from coldwarm.judge.result_findings import NOTABLE_BYTECODE_S
from coldwarm.launch.plan import StartPlan, Worker
from coldwarm.launch.workspace import bytecode_folder
from coldwarm.protocol import requests
from coldwarm.results.model import Check


@dataclass
class Reference:
    job: ScenarioJob
    evidence: Evidence
    outputs: Path
    repeats: dict[str, bool] | None = None  # by kind of check; learnt only after a mismatch

    @property
    def usable(self) -> bool:
        return self.evidence.error is None and self.outputs.exists()


def sharing_key(job: ScenarioJob) -> tuple[object, ...]:
    """Variants that differ only in how they are compiled have one reference."""
    env = tuple(sorted(job.env.items()))
    return job.file.path, job.framework, job.interpreter.path, job.builder, job.params, env


def supply_bytecode(session: Session, job: ScenarioJob) -> None:
    folder = bytecode_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "CACHEDIR.TAG").write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
    except OSError:
        folder = session.workspace.root / "bytecode"  # no home to keep it in
        folder.mkdir(exist_ok=True)
    job.interpreter.bytecode = folder


def make(session: Session, job: ScenarioJob, *, prime: bool) -> Reference:
    """With `prime`, the process also loads the compiler's modules."""
    interpreter, package = job.interpreter, registry.frameworks()[job.framework].package
    if not interpreter.has_bytecode[package] and not interpreter.bytecode:
        supply_bytecode(session, job)
    outputs = session.workspace.new_folder() / "eager.pickle"
    while True:
        session.progress(f"{job.id}: first process and eager outputs (untimed)")
        evidence = _run_eager(session, job, "first", {"save": str(outputs), "compare": {}}, prime)
        if evidence.error or interpreter.bytecode or not _needs_bytecode(evidence):
            return Reference(job, evidence, outputs)
        supply_bytecode(session, job)


def was_unprimed(session: Session, job: ScenarioJob, start: Evidence) -> bool:
    """Whether the start paid for what the first process should have done. Mends that, if so."""
    if start.error or start.ready is None:
        return False
    if not job.interpreter.bytecode and _needs_bytecode(start):
        supply_bytecode(session, job)
        make(session, job, prime=True)
        return True
    is_stored = bool(job.interpreter.bytecode) or bytecode_s(start) >= NOTABLE_BYTECODE_S
    return waited_for_disk(start) or (is_stored and compiled_source(start))


def _needs_bytecode(start: Evidence) -> bool:
    """Supplying it compiles every module anew, which is waste where Python stores its own."""
    return lasting_bytecode_s(start) >= NOTABLE_BYTECODE_S


def confirmed(session: Session, reference: Reference, check: Check) -> Check:
    """A mismatch counts only if eager code gives the same answer twice under one seed."""
    if check.outcome != "different" or not reference.usable:
        return check
    if reference.repeats is None:
        job, compare = reference.job, dict.fromkeys(("cold", "eager"), str(reference.outputs))
        session.progress(f"{job.id}: confirming a mismatch (untimed)")
        again = _run_eager(session, job, "again", {"save": None, "compare": compare}, False)
        checks = again.answers.checks or []
        reference.repeats = {each["against"]: each["outcome"] == "same" for each in checks}
    if reference.repeats.get("cold" if check.against == "cold" else "eager", True):
        return check
    detail = "even eager code gives another answer in each process, under the same seed"
    return Check(against=check.against, outcome="unchecked", detail=detail)


def _run_eager(
    session: Session, job: ScenarioJob, label: str, outputs: requests.Outputs, prime: bool
) -> Evidence:
    settings = session.settings
    request: requests.Reference = {
        "task": "reference",
        "target": job.target(settings),
        "outputs": outputs,
        "prime": prime,
    }
    with session.sandbox(f"{job.id}-{label}") as sandbox:
        plan = StartPlan(
            label=label,
            program=Worker(job.interpreter.path, request, job.framework),
            env=job.changes(sandbox, settings, {}),
            timeout=settings.timeout_s,
        )
        return session.start(sandbox, plan)[0]
