"""A measurement whose starts a drill or a route arranges."""

import copy
import dataclasses
import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from coldwarm.evidence.model import Evidence
from coldwarm.evidence.record import record
from coldwarm.experiments import reference, runner
from coldwarm.experiments.deployment import command_output, stash
from coldwarm.experiments.deployment.command_output import CommandOutput, Digests
from coldwarm.experiments.measurement import Measurement, blank_result
from coldwarm.judge.attempts import Attempt
from coldwarm.launch import environment
from coldwarm.launch.jobs import CommandJob, Job
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Bench, Launch, changes_for
from coldwarm.results.findings import Finding
from coldwarm.results.model import Check, Sample

Spawner = Callable[[Callable[[], Launch]], Launch]


class Fill(NamedTuple):
    """A cold start, and what later starts' outputs are held to."""

    evidence: Evidence
    outputs: Path
    digests: Digests


class Stage(Measurement):
    def __init__(self, bench: Bench, job: Job, output: CommandOutput | None = None) -> None:
        super().__init__(bench, job)
        self.output = output or CommandOutput()
        self._first_digests: Digests = {}

    def prepare(self) -> None:
        runner.prepare(self.bench, [self])

    def prime_command(self) -> None:
        self.bench.progress(f"{self.job.id}: first process (untimed)")
        with self.bench.sandbox(f"{self.job.id}-first") as sandbox:
            self._first_start, self._first_digests = self._run(sandbox, "first")
        self._note(self._first_start, "untimed first")

    def branch(self, name: str, env: dict[str, str] | None = None, **settings: Any) -> "Stage":
        """The same job and reference, with a result of its own under `id@name`."""
        job = dataclasses.replace(self.job, id=f"{self.job.id.partition('@')[0]}@{name}")
        bench = copy.copy(self.bench)
        bench.settings = msgspec.structs.replace(bench.settings, **settings)
        if env:
            bench.settings.env, job.env = bench.settings.env | env, job.env | env
        new = Stage(bench, job, self.output)
        new.reference, new._first_digests = self.reference, self._first_digests
        new._result = blank_result(job)
        new._result.device, new._result.versions = self._result.device, {**self._result.versions}
        return new

    def fill(self, sandbox: Sandbox, label: str, request: dict[str, Any] | None = None) -> Fill:
        """Empty the sandbox and start cold; again, if that also had to fill the page cache."""
        self.bench.progress(f"{self.job.id}: filling the cache")
        outputs = sandbox.control / f"{label}.pickle"
        request = self._request(1) | {"steady": None, "save": str(outputs)} | (request or {})
        for last in (False, True):
            stash.empty(sandbox)
            evidence, digests = self._run(sandbox, label, request=request)
            if last or not self._was_unprimed(evidence):
                break
        return Fill(evidence, outputs, digests)

    def attempt(
        self,
        sandbox: Sandbox,
        label: str,
        fill: Fill | None,
        number: int = 1,
        request: dict[str, Any] | None = None,
        **options: Any,
    ) -> Attempt:
        """One start on the sandbox as it is, judged and checked."""
        request = self._request(number, fill and str(fill.outputs)) | (request or {})
        evidence, digests = self._run(sandbox, label, request=request, **options)
        return self.judge(evidence, fill, digests)

    def launch(self, sandbox: Sandbox, label: str, fill: Fill, **options: Any) -> Launch:
        request = self._request(1, str(fill.outputs))
        return Launch(self.bench, self.job, sandbox, label, request=request, **options)

    def judge(self, evidence: Evidence, fill: Fill | None, digests: Digests) -> Attempt:
        found = msgspec.convert(evidence.answers.get("checks", []), list[Check])
        if self.reference:
            found = [reference.confirmed(self.bench, self.reference, check) for check in found]
        if fill and digests and not evidence.error:
            found.append(command_output.check(digests, fill.digests, self._first_digests))
        evidence.answers["checks"] = msgspec.to_builtins(found)
        stored, verdict = self.judged(fill.evidence, evidence) if fill else (record(evidence), None)
        return Attempt(evidence, stored, verdict, found)

    def _run(
        self, sandbox: Sandbox, label: str, spawner: Spawner = operator.call, **options: Any
    ) -> tuple[Evidence, Digests]:
        bench, job = self.bench, self.job
        self._result.env = environment.recorded(changes_for(job, sandbox, bench.settings), sandbox)
        stamps = self.output.stamps(sandbox)
        options["digest"] = self.output.stdout
        with spawner(lambda: Launch(bench, job, sandbox, label, **options)) as launch:
            evidence = launch.wait()
        is_command = isinstance(job, CommandJob)
        return evidence, self.output.digests(evidence, sandbox, stamps) if is_command else {}

    def was_unprimed(self, attempt: Attempt) -> bool:
        return self._was_unprimed(attempt.evidence)

    def enter(self, sample: Sample, starts: dict[str, Evidence], found: list[Finding]) -> None:
        """Add a sample to the result, with the checks and failures of its named starts."""
        self._result.samples.append(sample)
        for which, evidence in starts.items():
            self._note(evidence, which)
        self._add(found)

    def enter_plain(self, sandbox: Sandbox, cold: Evidence, warm: Attempt | None) -> None:
        """Add an ordinary sample, with all the findings that `run` would give it."""
        sample = Sample(cold=record(cold))
        if warm is None:
            self.enter(sample, {"cold": cold}, [])
            return
        sample.warm, sample.verdict = warm.start, warm.verdict
        sample.cache_bytes = sum(f.size for f in cold.covered_writes() if f.role != "scratch")
        self.enter(sample, {"cold": cold, "warm": warm.evidence}, [])
        if sample.verdict:
            self._find(sandbox, cold, warm.evidence, sample)

    @property
    def skipped(self) -> bool:
        return self._result.status == "skipped"

    def skip(self, reason: str) -> None:
        if not self._result.samples:
            self._result.status, self._result.reason = "skipped", reason
