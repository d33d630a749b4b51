"""The one way to take a sample: fill a cache, treat it, and start warm on it.

`run`, `exec`, the drills and the routes all make their starts here.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from coldwarm.evidence.model import Evidence
from coldwarm.evidence.record import record
from coldwarm.experiments import reference
from coldwarm.experiments.explain import explain
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.ledger import Ledger
from coldwarm.experiments.reference import Reference
from coldwarm.experiments.session import Session
from coldwarm.experiments.starts import plan_start
from coldwarm.experiments.variants import Extras, Treatment, Variant
from coldwarm.judge import findings, key_diff, outputs, verdict
from coldwarm.judge.attempts import Attempt
from coldwarm.judge.misses import Explanation
from coldwarm.judge.verdict import Case
from coldwarm.launch import environment, harm
from coldwarm.launch.plan import StartPlan
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Running
from coldwarm.results.model import Check, Sample

STEADY_SAMPLES = 3
PLAIN = Extras()


@dataclass(frozen=True)
class Filled:
    """A cache that warm starts can meet."""

    sandbox: Sandbox
    cold: Attempt | None  # None where no start fills it, as for a package
    outputs: Path | None = None  # the cold start's
    saved: Path | None = None  # a copy of it as it was filled, which a treatment needs
    read_only: bool = False


class Sampler:
    """The starts of one job."""

    def __init__(self, session: Session, job: Job) -> None:
        self.session, self.job = session, job
        self.ledger = Ledger(job, session.settings)
        self.first: Evidence | None = None  # the untimed first start
        self.reference: Reference | None = None
        self.peer: Reference | None = None  # of another implementation, for same_output
        self._explanation: Explanation | None = None

    def vary(self, variant: Variant) -> "Sampler":
        """With a result of its own, and outputs that are held to the same references."""
        new = Sampler(self.session, variant.of(self.job))
        new.first, new.reference = self.first, self.reference
        new.ledger.draft.device = self.ledger.draft.device
        new.ledger.draft.versions = dict(self.ledger.draft.versions)
        return new

    def say(self, text: str) -> None:
        self.session.progress(f"{self.job.id}: {text}")

    def prepare(self, shared: Reference | None) -> None:
        """Take a scenario's reference, or make a command's untimed first start."""
        if shared:
            self.reference, self.first = shared, shared.evidence
        else:
            self.say("first process (untimed)")
            with self.session.sandbox(f"{self.job.id}-first") as sandbox:
                self.first = self.warm(Filled(sandbox, None), "first").evidence
        self.ledger.note("untimed first", self.first)

    def take_sample(self, number: int) -> None:
        """A plain one, as `run` and `exec` take it."""
        settings, of = self.session.settings, f"start {number} of {self.session.settings.runs}"
        extras = Extras(steady=number <= STEADY_SAMPLES)
        with self.session.sandbox(f"{self.job.id}-{number}") as sandbox:
            self.say(f"cold {of}")
            filled = self.fill(sandbox, "cold", extras, may_discard=number == 1)
            self.complete(filled, dataclasses.replace(extras, profile=number == 1), of)
            if filled.outputs:
                filled.outputs.unlink(missing_ok=True)
        if settings.baseline and self.ledger.going:
            with self.session.sandbox(f"{self.job.id}-{number}-baseline") as sandbox:
                self.say(f"baseline {of}")
                off = Extras(env=environment.switched_off(sandbox.caches.values()))
                baseline = self.warm(Filled(sandbox, None), "baseline", off)
            self.ledger.draft.samples[-1].baseline = baseline.start
            self.ledger.note("baseline", baseline.evidence)

    def complete(self, filled: Filled, extras: Extras, which: str) -> Attempt | None:
        """Start warm on the cache as it is, and enter the sample with all its findings."""
        cold, ledger = filled.cold, self.ledger
        assert cold
        sample = Sample(cold=cold.start)
        if cold.evidence.error:
            ledger.add(sample, {"cold": cold})
            return None
        written = cold.evidence.covered_writes()
        sample.cache_bytes = sum(file.size for file in written if file.role != "scratch")
        self.say(f"warm {which}")
        warm = self.warm(filled, "warm", extras)
        sample.warm, sample.verdict = warm.start, warm.verdict
        ledger.add(sample, {"cold": cold, "warm": warm})
        for further in range(2, self.session.settings.warm_runs + 1):
            if ledger.going:
                self.say(f"warm{further} {which}")
                later = self.warm(filled, f"warm{further}")
                sample.later_warm.append(later.start)
                sample.later_verdicts += [later.verdict] if later.verdict else []
                ledger.note("later warm", later.evidence, later.checks)
        if warm.verdict:
            self._find(filled.sandbox, cold.evidence, warm)
        return warm

    def fill(
        self,
        sandbox: Sandbox,
        label: str,
        extras: Extras = PLAIN,
        *,
        may_discard: bool = True,
        meanwhile: Callable[[Running], None] | None = None,
    ) -> Filled:
        """Empty the sandbox and start cold; again, if that had to fill the page cache too."""
        sandbox.clear()
        empty, saved = Filled(sandbox, None), sandbox.control / f"{label}.pickle"
        plan = self._plan(empty, label, extras, save=saved)
        (evidence,) = self.session.start(sandbox, plan, meanwhile=meanwhile)
        if may_discard and self.was_unprimed(evidence):
            self.say("discarded, since it waited for disk or bytecode")
            return self.fill(sandbox, label, extras, may_discard=False)
        return Filled(sandbox, self._judge(empty, evidence), saved)

    def save(self, filled: Filled) -> Filled:
        folder = self.session.workspace.new_folder()
        filled.sandbox.save(folder)
        return dataclasses.replace(filled, saved=folder)

    @contextlib.contextmanager
    def treated(self, filled: Filled, treatment: Treatment) -> Iterator[Filled]:
        with contextlib.ExitStack() as stack:
            sandbox = filled.sandbox
            sandbox.clear()
            if treatment.moved:
                sandbox = stack.enter_context(self.session.sandbox(self.job.id))
            if filled.saved:
                sandbox.restore(filled.saved, treatment.keep)
            harm.cut_short(sandbox.root / file.path for file in treatment.cut)
            harm.freeze(sandbox.root / name for name in treatment.read_only)
            yield dataclasses.replace(filled, sandbox=sandbox, read_only=bool(treatment.read_only))

    def warm(self, filled: Filled, label: str, extras: Extras = PLAIN) -> Attempt:
        """One start on the sandbox as it is, judged and checked."""
        (evidence,) = self.session.start(filled.sandbox, self._plan(filled, label, extras))
        return self._judge(filled, evidence)

    def together(self, filled: Filled, count: int) -> list[Attempt]:
        """Several starts at once on the emptied sandbox, held to the cold start's outputs."""
        filled.sandbox.clear()
        plans = [
            dataclasses.replace(self._plan(filled, f"rank{n}", PLAIN), slot=n)
            for n in range(1, count + 1)
        ]
        return [self._judge(filled, each) for each in self.session.start(filled.sandbox, *plans)]

    def was_unprimed(self, evidence: Evidence) -> bool:
        job = self.job
        return isinstance(job, ScenarioJob) and reference.was_unprimed(self.session, job, evidence)

    def _plan(
        self, filled: Filled, label: str, extras: Extras, save: Path | None = None
    ) -> StartPlan:
        job, settings, sandbox = self.job, self.session.settings, filled.sandbox
        self.ledger.draft.env = environment.recorded(job.changes(sandbox, settings, {}), sandbox)
        compare = {"cold": str(filled.outputs)} if filled.outputs else {}
        if self.reference and self.reference.usable and not job.eager:
            compare["eager"] = str(self.reference.outputs)
        if self.peer:
            compare[self.peer.job.id] = str(self.peer.outputs)
        plan = plan_start(
            job,
            settings,
            sandbox,
            label,
            extras,
            {"save": str(save) if save else None, "compare": compare},
            earlier=filter(None, [self.first, filled.cold and filled.cold.evidence]),
        )
        return dataclasses.replace(plan, bound_by_permissions=filled.read_only)

    def _judge(self, filled: Filled, evidence: Evidence) -> Attempt:
        cold = filled.cold.evidence if filled.cold else None
        checks = [self._confirmed(Check(**each)) for each in evidence.answers.checks or ()]
        if cold and self.first and evidence.digests and not evidence.error:
            checks.append(outputs.check(evidence.digests, cold.digests, self.first.digests))
        start = record(evidence)
        if evidence.ready is None or not (evidence.is_command or self._called_all(evidence, cold)):
            return Attempt(evidence, start, None, checks)
        found = verdict.judge(Case(cold, evidence, self.job.eager, self.first))
        for call in start.shapes if filled.cold or filled.saved else ():
            call.verdict = verdict.judge_shape(evidence, call.name, found)
        return Attempt(evidence, start, found, checks)

    def _called_all(self, evidence: Evidence, cold: Evidence | None) -> bool:
        return len(evidence.calls) >= len(cold.calls) if cold else not evidence.error

    def _confirmed(self, check: Check) -> Check:
        peer = self.peer if self.peer and check.against == self.peer.job.id else None
        for source in filter(None, (self.reference, peer)):
            check = reference.confirmed(self.session, source, check)
        return check

    def _find(self, sandbox: Sandbox, cold: Evidence, warm: Attempt) -> None:
        changed = warm.verdict in ("miss", "partial") and key_diff.changed_pairs(
            cold, warm.evidence
        )
        if changed and self.session.settings.explain and self._explanation is None:
            self._explanation = explain(self.session, self.job, sandbox)
        case = Case(cold, warm.evidence, self.job.eager, self.first)
        self.ledger.draft.rests_on = verdict.rests_on(cold, warm.evidence)
        self.ledger.add_findings(findings.for_sample(case, self._explanation))
