"""The samples of one job, and the result that they make."""

import os
import re
from typing import Any

import msgspec

from coldwarm import redact
from coldwarm.evidence.model import Evidence
from coldwarm.evidence.record import record
from coldwarm.experiments import reference
from coldwarm.experiments.commands import words_hash
from coldwarm.experiments.explain import explain
from coldwarm.experiments.plan import INSTALL, not_installed
from coldwarm.experiments.reference import Reference
from coldwarm.judge import checks, findings, key_diff, steady, summary, verdict
from coldwarm.judge.misses import Explanation
from coldwarm.launch import environment
from coldwarm.launch.gather import rewritten_outputs
from coldwarm.launch.jobs import CommandJob, Job, ScenarioJob
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Bench, changes_for, start
from coldwarm.results.findings import Finding
from coldwarm.results.model import Check, Result, Sample, Start, Verdict

STEADY_SAMPLES = 3
# A first sample that spent more than this on the disk or on bytecode is done again.
UNPRIMED_BYTES = 32 << 20
UNPRIMED_SHARE = 0.01


class Measurement:
    def __init__(self, bench: Bench, job: Job) -> None:
        self.bench, self.job = bench, job
        self.reference: Reference | None = None
        self.peer: Reference | None = None  # of another implementation, for same_output
        self.no_device = False
        self._result = blank_result(job)
        self._findings: list[Finding] = []
        self._checks: list[Check] = []
        self._explanation: Explanation | None = None
        self._supplied_bytecode_s: float | None = None
        self._leaks = False
        self._first_start: Evidence | None = None

    @property
    def going(self) -> bool:
        return self._result.status == "ok"

    def use(self, shared: Reference) -> None:
        self.reference = shared
        self._note(shared.evidence, "untimed first")
        if why := shared.evidence.answers.get("eager_error"):
            detail = f"it does not run uncompiled ({why})"
            self._checks.append(Check(against="eager", outcome="unchecked", detail=detail))

    def prime_command(self) -> None:
        self.bench.progress(f"{self.job.id}: first process (untimed)")
        with self.bench.sandbox(f"{self.job.id}-first") as sandbox:
            self._first_start = start(self.bench, self.job, sandbox, "first")
        self._note(self._first_start, "untimed first")

    def take_sample(self, number: int) -> None:
        if not self._sample(number, may_discard=number == 1):
            self.bench.progress(f"{self.job.id}: discarded, since it waited for disk or bytecode")
            self._sample(number, may_discard=False)
        if self.bench.settings.baseline and self.going:
            with self.bench.sandbox(f"{self.job.id}-{number}-baseline") as sandbox:
                off = environment.switched_off(sandbox.caches.values())
                evidence = self._start(sandbox, "baseline", number, env=off)
            self._result.samples[-1].baseline = record(evidence)
            self._note(evidence, "baseline")

    def _sample(self, number: int, may_discard: bool) -> bool:
        """False where the sample turned out to be the one that filled the page cache."""
        bench, job = self.bench, self.job
        with bench.sandbox(f"{job.id}-{number}") as sandbox:
            self._result.env = environment.recorded(
                changes_for(job, sandbox, bench.settings), sandbox
            )
            outputs = sandbox.control / "cold.pickle"
            request = self._request(number) | {"save": str(outputs)}
            cold = self._start(sandbox, "cold", number, request=request)
            if may_discard and self._was_unprimed(cold):
                return False
            sample = Sample(cold=record(cold))
            if cold.error:
                self._result.samples.append(sample)
                self._note(cold, "cold")
                return True
            sample.cache_bytes = sum(f.size for f in cold.covered_writes() if f.role != "scratch")
            request = self._request(number, cold=str(outputs))
            if number == 1:
                request["profile_name"] = re.sub(r"[^\w.-]+", "-", job.id)
            warm = self._start(sandbox, "warm", number, request=request)
            sample.warm, sample.verdict = self.judged(cold, warm)
            self._result.samples.append(sample)
            self._note(cold, "cold")
            self._note(warm, "warm")
            for further in range(2, bench.settings.warm_runs + 1):
                if self.going:
                    self._warm_again(sandbox, sample, cold, further, number)
            if sample.verdict:
                self._find(sandbox, cold, warm, sample)
            outputs.unlink(missing_ok=True)
        return True

    def _warm_again(
        self, sandbox: Sandbox, sample: Sample, cold: Evidence, further: int, number: int
    ) -> None:
        request = self._request(number, cold=str(sandbox.control / "cold.pickle"))
        warm = self._start(sandbox, f"warm{further}", number, request=request | {"steady": None})
        stored, found = self.judged(cold, warm)
        sample.later_warm.append(stored)
        sample.later_verdicts += [found] if found else []
        self._note(warm, "later warm")

    def _start(self, sandbox: Sandbox, label: str, number: int, **options: Any) -> Evidence:
        self.bench.progress(f"{self.job.id}: {label} start {number} of {self.bench.settings.runs}")
        return start(self.bench, self.job, sandbox, label, **options)

    def _request(self, number: int, cold: str | None = None) -> dict[str, Any]:
        compare = {"cold": cold} if cold else {}
        if self.reference and self.reference.usable and not self.job.eager:
            compare["eager"] = str(self.reference.outputs)
        if self.peer:
            compare[self.peer.job.id] = str(self.peer.outputs)
        options = self.bench.settings.steady
        wanted = options.enabled and number <= STEADY_SAMPLES
        return {"compare": compare, "steady": msgspec.to_builtins(options) if wanted else None}

    def _was_unprimed(self, cold: Evidence) -> bool:
        job = self.job
        if cold.error or cold.ready is None or not isinstance(job, ScenarioJob):
            return False
        spent = reference.bytecode_s(cold)
        if not job.interpreter.bytecode and spent >= reference.BYTECODE_WORTH_SUPPLYING_S:
            reference.supply_bytecode(self.bench, job)
            reference.make(self.bench, job, prime=True)
            return True
        wrote_bytecode = spent > max(UNPRIMED_SHARE * (cold.ready - cold.spawned), 0.02)
        return cold.disk_read_bytes > UNPRIMED_BYTES or bool(
            job.interpreter.bytecode and wrote_bytecode
        )

    def judged(self, cold: Evidence, warm: Evidence) -> tuple[Start, Verdict | None]:
        """The warm start as it is stored, and its verdict; none if it gave no result."""
        stored = record(warm)
        if warm.ready is None or len(warm.calls) < len(cold.calls):
            return stored, None
        found = verdict.judge(cold, warm, eager=self.job.eager)
        for call in stored.shapes:
            call.verdict = verdict.judge_shape(warm, call.name, found)
        return stored, found

    def _find(self, sandbox: Sandbox, cold: Evidence, warm: Evidence, sample: Sample) -> None:
        assert sample.verdict
        bench, job = self.bench, self.job
        first, self._first_start = self._first_start, None
        reference_start = self.reference.evidence if self.reference else first
        leaks = _escaped(reference_start, cold) or _escaped(cold, warm)
        self._result.rests_on = verdict.rests_on(cold, warm)
        self._leaks |= bool(leaks)
        if self._leaks and not verdict.work(warm).loaded:
            sample.verdict = "unproven"
            self._add(leaks)
            return
        changed = sample.verdict in ("miss", "partial") and key_diff.changed_pairs(cold, warm)
        if changed and bench.settings.explain and self._explanation is None:
            self._explanation = explain(bench, job, sandbox)
        given = {**os.environ, **bench.settings.env, **job.env}.get("JAX_COMPILATION_CACHE_DIR")
        lent = str(sandbox.root / "jax") if isinstance(job, CommandJob) and not given else None
        case = findings.Case(cold, warm, sample.verdict, job.eager, lent, self._explanation)
        self._add(findings.for_sample(case))

    def _add(self, found: list[Finding]) -> None:
        """Later samples add only new kinds, since their wording differs in times and names."""
        known = {finding.code for finding in self._findings}
        env = {**os.environ, **self.bench.settings.env, **self.job.env}
        for finding in found:
            if finding.code not in known:
                finding.message = redact.text(finding.message, env)
                finding.lines = [redact.text(line, env) for line in finding.lines]
                self._findings.append(finding)

    def _note(self, evidence: Evidence, which: str) -> None:
        """Take in a start's facts, its checks and its failure."""
        result, answers = self._result, evidence.answers
        result.device = answers.get("device", result.device)
        result.versions |= answers.get("versions", {})
        result.note = answers.get("note", result.note)
        if which == "warm":
            self._supplied_bytecode_s = answers.get("bytecode_cost_s")
        for check in msgspec.convert(answers.get("checks", []), list[Check]):
            for source in (self.reference, self.peer if "/" in check.against else None):
                check = reference.confirmed(self.bench, source, check) if source else check
            self._checks.append(check)
            if check.outcome == "different" and self.going:
                result.status, result.reason = (
                    "wrong-output",
                    f"The {which} start's output is wrong.",
                )
        if evidence.error and result.status in ("ok", "wrong-output"):
            self._fail(evidence, which)

    def _fail(self, evidence: Evidence, which: str) -> None:
        result, job, failure = self._result, self.job, evidence.failure
        result.status, result.reason = (
            evidence.status,
            f"The {which} start failed: {evidence.error}",
        )
        if failure and failure.module in INSTALL and isinstance(job, ScenarioJob):
            result.status = "skipped"
            result.reason = not_installed(failure.module, job.interpreter.path)
        elif failure and failure.kind != "error":
            result.reason = evidence.error
            self.no_device = failure.kind == "no-device"

    def result(self) -> Result:
        """The result so far."""
        result = msgspec.structs.replace(self._result, samples=list(self._result.samples))
        if self.going and not result.samples:
            result.status, result.reason = "skipped", "The run ended before its first sample."
        summary.summarize(result)
        result.checks = checks.merge(self._checks) if result.samples else []
        if result.status in ("error", "timeout"):  # the failure says why nothing was checked
            result.checks = [check for check in result.checks if check.outcome != "unchecked"]
        result.saving = summary.largest_saving(result)
        result.findings = [
            *checks.output_findings(result.checks),
            *self._findings,
            *checks.settling_findings(result),
            *checks.bytecode_findings(result, self._supplied_bytecode_s),
            *steady.findings(result),
        ]
        return result


def _escaped(first: Evidence | None, later: Evidence) -> list[Finding]:
    return list(findings.escaped_builds(first, later, rewritten_outputs(first))) if first else []


def blank_result(job: Job) -> Result:
    result = Result(id=job.id, eager=job.eager)
    if job.skipped:
        result.status, result.reason = "skipped", job.skipped
    if isinstance(job, ScenarioJob):
        result.framework, result.source_hash = job.framework, job.scenario.source_hash
    elif isinstance(job, CommandJob):
        result.command = redact.command(job.argv, os.environ)
        result.source_hash = words_hash(job.argv)
    return result
