"""The untimed first process of a scenario's job, and the checks that rest on its outputs."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from coldwarm.evidence.model import Evidence
from coldwarm.experiments.plan import PACKAGES
from coldwarm.launch.jobs import ScenarioJob
from coldwarm.launch.start import Bench, start
from coldwarm.launch.workspace import bytecode_folder
from coldwarm.results.model import Check

# Less is the scenario's own modules, which have no bytecode on their first run anywhere.
BYTECODE_WORTH_SUPPLYING_S = 0.15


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
    return job.scenario.path, job.framework, job.builder, job.params, env


def bytecode_s(evidence: Evidence) -> float:
    """What compiling Python source cost the start, up to its result."""
    spans = [span for span in evidence.spans if span.part == "bytecode"]
    return sum(s.t - s.began for s in spans if evidence.ready is None or s.t <= evidence.ready)


def supply_bytecode(bench: Bench, job: ScenarioJob) -> None:
    folder = bytecode_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "CACHEDIR.TAG").write_text("Signature: 8a477f597d28d172789f06886806bc55\n")
    except OSError:
        folder = bench.workspace.root / "bytecode"  # no home to keep it in
        folder.mkdir(exist_ok=True)
    job.interpreter.bytecode = folder


def make(bench: Bench, job: ScenarioJob, *, prime: bool) -> Reference:
    """With `prime`, the process also loads the compiler's modules."""
    interpreter = job.interpreter
    if not interpreter.has_bytecode[PACKAGES[job.framework]] and not interpreter.bytecode:
        supply_bytecode(bench, job)
    outputs = bench.workspace.new_folder() / "eager.pickle"
    request = {"task": "reference", "save": str(outputs), "prime": prime}
    while True:
        bench.progress(f"{job.id}: first process and eager outputs (untimed)")
        with bench.sandbox(f"{job.id}-first") as sandbox:
            evidence = start(bench, job, sandbox, "first", request=request)
        lacking = bytecode_s(evidence) >= BYTECODE_WORTH_SUPPLYING_S
        if evidence.error or interpreter.bytecode or not lacking:
            return Reference(job, evidence, outputs)
        supply_bytecode(bench, job)


def confirmed(bench: Bench, reference: Reference, check: Check) -> Check:
    """A mismatch counts only if eager code gives the same answer twice under one seed."""
    if check.outcome != "different" or not reference.usable:
        return check
    if reference.repeats is None:
        job, outputs = reference.job, str(reference.outputs)
        bench.progress(f"{job.id}: confirming a mismatch (untimed)")
        request = {"task": "reference", "compare": {"cold": outputs, "eager": outputs}}
        with bench.sandbox() as sandbox:
            answers = start(bench, job, sandbox, "again", request=request).answers
        again = msgspec.convert(answers.get("checks", []), list[Check])
        reference.repeats = {each.against: each.outcome == "same" for each in again}
    if reference.repeats.get("cold" if check.against == "cold" else "eager", True):
        return check
    detail = "even eager code gives another answer in each process, under the same seed"
    return Check(against=check.against, outcome="unchecked", detail=detail)
