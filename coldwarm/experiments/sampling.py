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
from coldwarm.experiments import baseline, reference
from coldwarm.experiments.explain import explain
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.ledger import Ledger
from coldwarm.experiments.lookout import Lookout
from coldwarm.experiments.reference import Reference
from coldwarm.experiments.session import Session
from coldwarm.experiments.starts import plan_start
from coldwarm.experiments.variants import Extras, Treatment, Variant
from coldwarm.judge import findings, first_run, key_diff, outputs, verdict
from coldwarm.judge.attempts import Attempt
from coldwarm.judge.misses import Explanation
from coldwarm.judge.noise import judge_noise
from coldwarm.judge.responses import compare_responses
from coldwarm.judge.steady_findings import warm_may_be_slower
from coldwarm.judge.verdict import Case
from coldwarm.launch import environment, harm, versions
from coldwarm.launch.plan import StartPlan
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Running
from coldwarm.results.model import Check, Sample
from coldwarm.results.noise import Noise
from coldwarm.wording import from_home

STEADY_SAMPLES = 3
EDITED = "its scenario file was changed during the run, so the samples would be of two programs"
MOST_RETAKES = 2  # of one job's samples
PLAIN = Extras()


@dataclass(frozen=True)
class Filled:
    """A cache that warm starts can meet."""

    sandbox: Sandbox
    cold: Attempt | None  # None where no start fills it, as for a package
    outputs: Path | None = None  # the cold start's
    saved: Path | None = None  # a copy of it as it was filled, which a treatment needs
    read_only: bool = False
    keys: set[str] = dataclasses.field(default_factory=set)  # stored by the starts on it so far


def _lifetime_s(start: Evidence) -> float:
    return (start.exited or start.spawned) - start.spawned


class Sampler:
    """The starts of one job."""

    def __init__(self, session: Session, job: Job) -> None:
        self.session, self.job = session, job
        self.ledger = Ledger(job, session.settings)
        self.lookout = Lookout(session, job)
        self.first: Evidence | None = None  # the untimed first start
        self.reference: Reference | None = None
        self.peer: Reference | None = None  # of another implementation, for same_output
        self._explanation: Explanation | None = None
        self._retakes = MOST_RETAKES
        self._compiles_nothing = False
        self.sample_s = 0.0  # how long the next sample is likely to take, once that is known

    def vary(self, variant: Variant) -> "Sampler":
        """With a result of its own, and outputs that are held to the same references."""
        new = Sampler(self.session, variant.of(self.job))
        new.first, new.reference, new.lookout = self.first, self.reference, self.lookout
        new.ledger.draft.device = self.ledger.draft.device
        new.ledger.draft.versions = dict(self.ledger.draft.versions)
        return new

    def say(self, text: str) -> None:
        self.session.progress(f"{self.job.id}: {text}")

    @contextlib.contextmanager
    def sandbox(self, name: str) -> Iterator[Sandbox]:
        with self.session.sandbox(name) as sandbox:
            sandbox.cover(self.lookout.places)
            yield sandbox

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
        sandbox.cover(self.lookout.places)
        sandbox.clear()
        empty, saved = Filled(sandbox, None), sandbox.control / f"{label}.pickle"
        plan = self._plan(empty, label, extras, save=saved)
        (evidence,) = self.session.start(sandbox, plan, meanwhile=meanwhile)
        if may_discard and self.was_unprimed(evidence):
            self.say("discarded, since it waited for disk or bytecode")
            self.first = self.first or evidence
            return self.fill(sandbox, label, extras, may_discard=False)
        return Filled(sandbox, self._judge(empty, evidence), saved, keys=empty.keys)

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
                sandbox = stack.enter_context(self.sandbox(self.job.id))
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
        if isinstance(job, ScenarioJob):
            return reference.was_unprimed(self.session, job, evidence)
        return not (self.first or evidence.error) and first_run.waited_for_disk(evidence)

    def _plan(
        self, filled: Filled, label: str, extras: Extras, save: Path | None = None
    ) -> StartPlan:
        job, settings, sandbox = self.job, self.session.settings, filled.sandbox
        self.ledger.draft.env = environment.recorded(job.changes(sandbox, settings, {}), sandbox)
        self.ledger.draft.outside = self.lookout.as_stored()
        compare = {"cold": str(filled.outputs)} if filled.outputs else {}
        # After the first sample, a cold start is checked through the warm one that is held to it.
        is_first = not self.ledger.draft.samples
        if self.reference and self.reference.usable and not job.eager and (is_first or not save):
            compare["eager"] = str(self.reference.outputs)
        if self.peer and is_first:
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
        if self.job.was_edited():
            evidence = dataclasses.replace(evidence, status="error", error=EDITED, ready=None)
        evidence = dataclasses.replace(evidence, inherited_keys=frozenset(filled.keys))
        filled.keys.update(evidence.keys_on_disk)
        checks = [self._confirmed(Check(**each)) for each in evidence.answers.checks or ()]
        if cold and self.first and evidence.digests and not evidence.error:
            checks.append(outputs.check(evidence.digests, cold.digests, self.first.digests))
        if cold and evidence.served and evidence.served.responses and not evidence.error:
            colds = [each.served.responses for each in (cold, self.first) if each and each.served]
            checks.append(compare_responses(evidence.served.responses, colds).check)
        start = record(evidence)
        start.noise = self._noise(evidence)
        if evidence.ready is None or not (evidence.is_command or self._called_all(evidence, cold)):
            return Attempt(evidence, start, None, checks)
        found = verdict.judge(self._case(cold, evidence))
        for call in start.shapes if filled.cold or filled.saved else ():
            call.verdict = verdict.judge_shape(evidence, call.name, found)
        return Attempt(evidence, start, found, checks)

    def _noise(self, evidence: Evidence) -> Noise | None:
        ended = (evidence.served and evidence.served.first_response) or evidence.ready
        if ended is None or self.session.settings.when_busy == "ignore":
            return None
        return judge_noise(evidence.load, evidence.spawned, ended)

    def may_retake(self, *starts: Evidence) -> bool:
        """Whether other people's load spoiled one of these, and retakes are left."""
        settings = self.session.settings
        spoiled = any(noise and noise.spoiled for noise in map(self._noise, starts))
        # Without a lock, others are expected.
        if (
            not (spoiled and self._retakes and settings.when_busy == "retake")
            or settings.lock == "none"
        ):
            return False
        self._retakes -= 1
        self.say("discarded, since the machine was busy")
        return True

    def _case(self, cold: Evidence | None, warm: Evidence) -> Case:
        return Case(cold, warm, self.job.eager, self.first, tuple(self.lookout.uncovered))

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
        case = self._case(cold, warm.evidence)
        self.ledger.draft.rests_on = verdict.rests_on(cold, warm.evidence)
        self.ledger.add_findings(findings.for_sample(case, self._explanation))
