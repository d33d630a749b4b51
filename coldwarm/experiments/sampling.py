"""The one way to take a sample: a cold start, the warm ones on its cache, and their findings."""

from coldwarm.evidence.model import Evidence
from coldwarm.experiments import baseline
from coldwarm.experiments.explain import explain
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.reference import Reference
from coldwarm.experiments.session import Session
from coldwarm.experiments.starter import PLAIN, Filled, Starter
from coldwarm.experiments.variants import Extras, Variant
from coldwarm.judge import findings, first_run, key_diff, verdict
from coldwarm.judge.attempts import Attempt
from coldwarm.judge.misses import Explanation
from coldwarm.judge.responses import compare_responses
from coldwarm.judge.steady_findings import warm_may_be_slower
from coldwarm.launch import environment, versions
from coldwarm.launch.sandbox import Sandbox
from coldwarm.results.model import Sample
from coldwarm.wording import from_home

STEADY_SAMPLES = 3


def _lifetime_s(start: Evidence) -> float:
    return (start.exited or start.spawned) - start.spawned


class Sampler(Starter):
    """The samples of one job."""

    def __init__(self, session: Session, job: Job) -> None:
        super().__init__(session, job)
        self._explanation: Explanation | None = None
        self._compiles_nothing = False
        self.sample_s = 0.0  # how long the next sample is likely to take, once that is known

    def vary(self, variant: Variant) -> "Sampler":
        """With a result of its own, and outputs that are held to the same references."""
        new = Sampler(self.session, variant.of(self.job))
        new.first, new.reference, new.lookout = self.first, self.reference, self.lookout
        new.ledger.draft.device = self.ledger.draft.device
        new.ledger.draft.versions = dict(self.ledger.draft.versions)
        return new

    def prepare(self, shared: Reference | None) -> None:
        """Take a scenario's reference, or make a command's untimed first start."""
        if shared:
            self.reference, self.first = shared, shared.evidence
        else:
            self.say("first process (untimed)")
            with self.session.sandbox(f"{self.job.id}-first") as sandbox:
                self.first = self.lookout.first_start(sandbox)
        self.ledger.note("untimed first", self.first)
        if self.first.is_command:
            self.ledger.draft.versions = versions.of_command(self.first)
            self.sample_s = 2 * _lifetime_s(self.first)

    def take_sample(self, number: int) -> None:
        """A plain one, as `run` and `exec` take it."""
        settings = self.session.settings
        if self._compiles_nothing:
            self._single_start(number)
            return
        with self.sandbox(f"{self.job.id}-{number}") as sandbox:
            filled, _ = self.sample(sandbox, number, steady=number <= STEADY_SAMPLES)
            if filled.outputs:
                filled.outputs.unlink(missing_ok=True)
        if settings.baseline and self.ledger.going and filled.cold:
            self._baseline(number, filled.cold.evidence)

    def _single_start(self, number: int) -> None:
        """With nothing in any cache, one start is both the cold and the warm one."""
        self.say(f"start {number} of {self.session.settings.runs}")
        with self.sandbox(f"{self.job.id}-{number}") as sandbox:
            empty, extras = Filled(sandbox, None), Extras(steady=number <= STEADY_SAMPLES)
            only = self.warm(empty, "warm", extras)
            while self.may_retake(only.evidence):
                only = self.warm(empty, "warm", extras)
        self.sample_s = _lifetime_s(only.evidence)
        sample = Sample(cold=only.start, warm=only.start, verdict=only.verdict, cache_bytes=0)
        self.ledger.add(sample, {"warm": only})
        if only.verdict and not self.job.variant:
            self.ledger.timed.add(only.evidence, only.evidence, self.lookout.sampled)

    def sample(
        self, sandbox: Sandbox, number: int, *, steady: bool = False, save: bool = False
    ) -> tuple[Filled, Attempt | None]:
        """Start cold and then warm, and enter that with its findings. `save` keeps the cache."""
        which = f"start {number} of {self.session.settings.runs}"
        # Later cold starts' steady state would only confirm that the warm one is no slower.
        samples = self.ledger.draft.samples
        cold_extras = Extras(steady=steady and (not samples or warm_may_be_slower(samples[0])))
        while True:
            self.say(f"cold {which}")
            filled = self.fill(sandbox, "cold", cold_extras, may_discard=number == 1)
            cold = filled.cold
            assert cold
            if cold.evidence.error:
                self.ledger.add(Sample(cold=cold.start), {"cold": cold})
                return filled, None
            filled = self.save(filled) if save else filled
            starts = self._warm_starts(filled, Extras(steady=steady, profile=number == 1), which)
            if starts[-1].error:
                break
            if self.lookout.look(sandbox, cold.evidence):
                self.say("discarded, since that cache was warm")
            elif why := self._why_first_run(cold.evidence, starts[0]):
                self.say(f"discarded, since the cold start had to {why}")
            elif not self.may_retake(cold.evidence, starts[0]):
                break
            self.first = self.first or cold.evidence
        self._learn_from(cold.evidence, starts[0])
        self.ledger.draft.outside = self.lookout.as_stored()
        self.sample_s = sum(map(_lifetime_s, (cold.evidence, *starts)))
        warm, *later = (self._judge(filled, evidence) for evidence in starts)
        written = cold.evidence.covered_writes()
        self._compiles_nothing = self._is_plain(cold.evidence, warm)
        sample = Sample(
            cold=cold.start,
            warm=warm.start,
            verdict=warm.verdict,
            later_warm=[each.start for each in later],
            later_verdicts=[each.verdict for each in later if each.verdict],
            cache_bytes=sum(file.size for file in written if file.role != "scratch"),
        )
        self.ledger.add(sample, {"cold": cold, "warm": warm})
        if warm.verdict and not self.job.variant:
            self.ledger.timed.add(cold.evidence, warm.evidence, self.lookout.sampled)
            self.session.timed[self.job.id] = self.ledger.timed
        for each in later:
            self.ledger.note("later warm", each.evidence, each.checks)
        for each in (warm, *later):
            if each.verdict:
                self._find(sandbox, cold.evidence, each)
        return filled, warm

    def _why_first_run(self, cold: Evidence, warm: Evidence) -> str | None:
        """What only a command's very first start pays for."""
        if self.first:
            return None
        if left := self.lookout.left_by_cold:
            return f"make {from_home(left[0])}"
        return "write bytecode" if first_run.wrote_bytecode(cold, warm) else None

    def _learn_from(self, cold: Evidence, warm: Evidence) -> None:
        """What a command's untimed first start would have told."""
        if cold.is_command and not self.ledger.draft.versions:
            self.ledger.draft.versions = versions.of_command(cold)
        if self.first or warm.error or not (cold.served and warm.served):
            return
        if compare_responses(warm.served.responses, [cold.served.responses]).needs_second_cold:
            self.say("another cold start, to see what differs anyway (untimed)")
            with self.sandbox(f"{self.job.id}-first") as sandbox:
                plan = self._plan(Filled(sandbox, None), "first", PLAIN)
                (self.first,) = self.session.start(sandbox, plan)

    def _is_plain(self, cold: Evidence, warm: Attempt) -> bool:
        settings = self.session.settings
        if cold.is_command or settings.baseline or settings.warm_runs > 1:
            return False
        return warm.verdict == "none" and not (cold.written or cold.builds or cold.lookups)

    def _warm_starts(self, filled: Filled, extras: Extras, which: str) -> list[Evidence]:
        starts: list[Evidence] = []
        for number in range(1, self.session.settings.warm_runs + 1):
            label = f"warm{number}" if starts else "warm"
            self.say(f"{label} {which}")
            starts += self.session.start(filled.sandbox, self._plan(filled, label, extras))
            if starts[-1].error:
                break
            extras = PLAIN
        return starts

    def _baseline(self, number: int, cold: Evidence) -> None:
        draft = self.ledger.draft
        with self.sandbox(f"{self.job.id}-{number}-baseline") as sandbox:
            draft.why_no_baseline = draft.why_no_baseline or baseline.why_none(
                cold, sandbox.caches, switched_off=False
            )
            if draft.why_no_baseline:
                return
            self.say(f"baseline start {number} of {self.session.settings.runs}")
            off = Extras(env=environment.switched_off(sandbox.caches.values()))
            start = self.warm(Filled(sandbox, None), "baseline", off)
            draft.why_no_baseline = baseline.why_none(start.evidence, sandbox.caches, True)
        draft.samples[-1].baseline = None if draft.why_no_baseline else start.start
        self.ledger.note("baseline", start.evidence)

    def _find(self, sandbox: Sandbox, cold: Evidence, warm: Attempt) -> None:
        changed = warm.verdict in ("miss", "partial") and key_diff.changed_pairs(
            cold, warm.evidence
        )
        if changed and self.session.settings.explain and self._explanation is None:
            self._explanation = explain(self.session, self.job, sandbox)
        case = self._case(cold, warm.evidence)
        self.ledger.draft.rests_on = verdict.rests_on(cold, warm.evidence)
        self.ledger.add_findings(findings.for_sample(case, self._explanation))
