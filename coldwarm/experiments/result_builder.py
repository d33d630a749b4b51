"""Put together the result of one arm, as its samples come in."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from coldwarm import registry
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.planning import not_installed
from coldwarm.experiments.timelines import TimedStarts
from coldwarm.judge import bytecode, cpu_limit, lost_hook, result_findings, steady_findings, summary
from coldwarm.judge.compiled import table
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.protocol.events import Uncompiled
from coldwarm.results.findings import Finding
from coldwarm.results.model import Check, Result, Sample, Status


class ResultBuilder:
    """`draft` holds the samples and the facts. `result` adds all that follows from them."""

    def __init__(self, job: Job) -> None:
        self.draft = job.blank_result()
        self.no_device = False
        self.timed = TimedStarts()
        self._job = job
        self._findings: list[Finding] = []
        self._checks: list[Check] = []
        self._colds: list[table.Functions | None] = []
        self._warms: list[table.Functions | None] = []
        self._uncompiled: Counter[Uncompiled] = Counter()
        self._supplied_bytecode_s = 0.0

    @property
    def status(self) -> Status:
        return self.draft.status

    def skip(self, reason: str) -> None:
        """Mark the result as skipped, unless it has samples already."""
        if not self.draft.samples:
            self.draft.status, self.draft.reason = "skipped", reason

    def add(
        self, sample: Sample, starts: Mapping[str, JudgedStart], found: Iterable[Finding] = ()
    ) -> None:
        """Enter a sample. `starts` are keyed by the word that a message uses for each."""
        self.draft.samples.append(sample)
        for which, start in starts.items():
            self.note(which, start.evidence, start.checks)
            if start.start is sample.cold or start.start is sample.warm:
                self.count_graphs(start.evidence, is_cold=start.start is not sample.warm)
        self.add_findings(found)

    def count_graphs(self, start: Evidence, is_cold: bool = False) -> None:
        """Enter a start in the table `compiled`, unless it failed before it had made them all."""
        if start.ready is not None:
            (self._colds if is_cold else self._warms).append(table.functions(start))

    def add_findings(self, found: Iterable[Finding]) -> None:
        """Later samples add only new kinds, since their wording differs in times and names."""
        known = {finding.code for finding in self._findings}
        self._findings += [finding for finding in found if finding.code not in known]

    def note(self, which: str, evidence: Evidence, checks: Iterable[Check] = ()) -> None:
        """Take in a start's facts, its checks and its failure."""
        draft, answers = self.draft, evidence.answers
        draft.note = answers.note or draft.note
        self.add_findings(lost_hook.findings(evidence))
        self.add_findings(cpu_limit.findings(evidence))
        self._uncompiled = bytecode.costs(evidence)  # The last start to be noted is a warm one.
        if answers.bytecode_costs is not None:
            self._supplied_bytecode_s = sum(seconds for _, seconds in answers.bytecode_costs)
        if answers.eager_error:
            detail = f"it does not run uncompiled ({answers.eager_error})"
            self._checks.append(Check(against="eager", outcome="unchecked", detail=detail))
        for check in checks:
            self._checks.append(check)
            if check.outcome == "different" and self.status == "ok":
                draft.status, draft.reason = "wrong-output", f"The {which} start's output is wrong."
        if evidence.error and draft.status in ("ok", "wrong-output"):
            self._fail(which, evidence)

    def _fail(self, which: str, evidence: Evidence) -> None:
        draft, job, failure = self.draft, self._job, evidence.failure
        draft.status, draft.reason = evidence.status, f"The {which} start failed: {evidence.error}"
        missing = failure.module if failure else None
        if missing and missing in registry.packages() and isinstance(job, ScenarioJob):
            draft.status, draft.reason = "skipped", not_installed(missing, job.interpreter.path)
        elif failure and failure.kind != "error":
            draft.reason = evidence.error
            self.no_device = failure.kind == "no-device"

    def result(self) -> Result:
        """Return the result so far."""
        result = replace(self.draft, samples=list(self.draft.samples))
        if self.status == "ok" and not result.samples:
            result.status, result.reason = "skipped", "The run ended before its first sample."
        summary.summarize(result)
        result.checks = result_findings.merge(self._checks) if result.samples else []
        if result.status in ("error", "timeout"):  # the failure says why nothing was checked
            result.checks = [check for check in result.checks if check.outcome != "unchecked"]
        result.compiled = table.rows(self._colds, self._warms)
        self.timed.describe(result)
        result.saving = summary.largest_saving(result)
        # An image's finding says the same, with the line for its Dockerfile.
        is_told = any(each.code == "stale-bytecode" for each in self._findings)
        faults = Counter(
            {k: v for k, v in self._uncompiled.items() if not is_told or k[0] != "stale"}
        )
        result.findings = [
            *result_findings.output_findings(result.checks, bool(result.command)),
            *self._findings,
            *result_findings.busy_findings(result),
            *result_findings.settling_findings(result),
            *bytecode.findings(result, faults, self._supplied_bytecode_s),
            *steady_findings.findings(result),
        ]
        return result
