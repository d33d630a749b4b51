"""Make one job's starts, and have each judged and its output checked."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from coldwarm.evidence.model import Evidence
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.outside.finder import OutsideCaches
from coldwarm.experiments.reference import Reference
from coldwarm.experiments.session import Session
from coldwarm.experiments.starts import StartOptions, plan_start
from coldwarm.experiments.variants import Variant
from coldwarm.judge import outputs, verdict
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.judge.noise import judge_noise
from coldwarm.judge.record import record
from coldwarm.judge.verdict import Case
from coldwarm.launch import environment, versions
from coldwarm.launch.plan import StartPlan
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Launch
from coldwarm.protocol.requests import Outputs
from coldwarm.results.model import Check

EDITED = "its scenario file was changed during the run, so the samples would be of two programs"
MOST_RETAKES = 2  # for each runner, whatever their causes
PLAIN = StartOptions()


@dataclass(frozen=True)
class CacheState:
    """The sandbox that a start meets, and what the judge should expect of that start."""

    sandbox: Sandbox
    cold: JudgedStart | None = None  # the start that filled the sandbox, if one did
    keys: set[str] = field(default_factory=set)  # stored in it so far
    given: tuple[str, ...] = ()  # its folders that hold copies of the user's own caches
    outputs: Path | None = None  # the file with the outputs that a scenario must give
    same_as: Sequence[Evidence] = ()  # a command must give their outputs; by default the cold one's
    like: Evidence | None = None  # for a start on an image's own caches, one on empty caches


@dataclass
class Preparation:
    """What the untimed starts have shown of a job. All of the job's runners share one."""

    outside: OutsideCaches
    first: Evidence | None = None  # a scenario's eager process, or a command's extra cold start
    reference: Reference | None = None  # a scenario's eager outputs
    peer: Reference | None = None  # another implementation's outputs, for same_output
    versions: dict[str, str] = field(default_factory=dict)
    device: str | None = None

    def learn(self, start: Evidence) -> None:
        self.device = start.answers.device or self.device
        self.versions |= start.answers.versions or {}
        if start.is_command and not self.versions:
            self.versions = versions.of_command(start)


class Runner:
    """Makes the starts of one job. Arms say which starts to make, and the loop says when."""

    def __init__(self, session: Session, job: Job, known: Preparation | None = None) -> None:
        self.session, self.job = session, job
        self.known = known or Preparation(OutsideCaches(session, job))
        self.retakes_left = MOST_RETAKES
        self.checks_cold_outputs = True  # later cold starts are checked through their warm ones
        self.recorded_env: environment.Changes = {}

    def vary(self, variant: Variant) -> "Runner":
        """Return a runner for a variant of this job, whose outputs must match the same ones."""
        return Runner(self.session, variant.of(self.job), self.known)

    def say(self, text: str) -> None:
        self.session.progress(f"{self.job.id}: {text}")

    @contextlib.contextmanager
    def sandbox(self, suffix: object) -> Iterator[Sandbox]:
        with self.session.sandbox(f"{self.job.id}-{suffix}") as sandbox:
            self.known.outside.apply_to(sandbox)
            yield sandbox

    def fill(
        self,
        sandbox: Sandbox,
        label: str,
        options: StartOptions = PLAIN,
        meanwhile: Callable[[Launch], None] | None = None,
    ) -> tuple[JudgedStart, CacheState]:
        """Empty the sandbox and make a cold start. Return it, and the state that it leaves."""
        self.known.outside.apply_to(sandbox)
        sandbox.clear()
        empty, saved = CacheState(sandbox), sandbox.control / f"{label}.pickle"
        plan = self._plan(empty, label, dataclasses.replace(options, is_cold=True), saved)
        cold = self.judge(
            empty, self._enter(empty, self.session.start(sandbox, plan, meanwhile)), False
        )
        return cold, dataclasses.replace(empty, cold=cold, outputs=saved)

    def start(self, cache: CacheState, label: str, options: StartOptions = PLAIN) -> JudgedStart:
        """Make one start on the sandbox as it is."""
        return self.start_together(cache, {label: options})[0]

    def start_together(
        self, cache: CacheState, starts: dict[str, StartOptions]
    ) -> list[JudgedStart]:
        """Make several starts at once on one sandbox. They are given by their labels."""
        plans = [(cache.sandbox, self._plan(cache, *each)) for each in starts.items()]
        ended = self.session.start_together(plans)
        return [self.judge(cache, self._enter(cache, evidence)) for evidence in ended]

    def case(self, cache: CacheState, start: Evidence) -> Case:
        """Return all that the verdict on a start rests on."""
        cold, uncovered = cache.cold and cache.cold.evidence, tuple(self.known.outside.uncovered)
        first, like = self.known.first, cache.like
        return Case(cold, start, self.job.eager, first, uncovered, cache.given, like)

    def _plan(
        self, cache: CacheState, label: str, options: StartOptions, save: Path | None = None
    ) -> StartPlan:
        session, job, known, sandbox = self.session, self.job, self.known, cache.sandbox
        changes = job.changes(sandbox, session.settings, session.host.environ, {})
        self.recorded_env = environment.recorded(changes, sandbox, session.host.environ)
        compare = {"cold": str(cache.outputs)} if cache.outputs else {}
        has_eager = known.reference and known.reference.usable and not job.eager
        if known.reference and has_eager and (self.checks_cold_outputs or not save):
            compare["eager"] = str(known.reference.outputs)
        if known.peer and self.checks_cold_outputs and not job.variant:
            compare[known.peer.job.id] = str(known.peer.outputs)
        asked = Outputs(save=str(save) if save else None, compare=compare)
        earlier = filter(None, [known.first, cache.cold and cache.cold.evidence])
        return plan_start(session, job, sandbox, label, options, asked, earlier)

    def _enter(self, cache: CacheState, evidence: Evidence) -> Evidence:
        """Note what a start has stored, and tell its evidence what it could have loaded."""
        if self.job.was_edited():
            evidence = dataclasses.replace(evidence, status="error", error=EDITED, ready=None)
        evidence = dataclasses.replace(evidence, inherited_keys=frozenset(cache.keys))
        cache.keys.update(evidence.keys_on_disk)
        self.known.learn(evidence)
        return evidence

    def judge(self, cache: CacheState, evidence: Evidence, by_shape: bool = True) -> JudgedStart:
        """Check a start's outputs, and have the judge give its verdict from what is known now."""
        cold = cache.cold and cache.cold.evidence
        checks = [self._confirmed(Check(**each)) for each in evidence.answers.checks or ()]
        if same_as := cache.same_as or [*filter(None, [cold])]:
            checks += outputs.of_command(evidence, [*same_as, *filter(None, [self.known.first])])
        start = record(evidence)
        ended = (evidence.served and evidence.served.first_response) or evidence.ready
        if ended is not None and self.session.settings.when_busy != "ignore":
            start.noise = judge_noise(evidence.load, evidence.spawned, ended)
        is_whole = len(evidence.calls) >= len(cold.calls) if cold else not evidence.error
        can_judge = evidence.ready is not None and (evidence.is_command or is_whole)
        found = verdict.judge(self.case(cache, evidence)) if can_judge else None
        for call in start.shapes if by_shape else ():
            call.verdict = found and verdict.judge_shape(evidence, call.name, found)
        return JudgedStart(evidence, start, found, checks)

    def _confirmed(self, check: Check) -> Check:
        peer = self.known.peer
        for source in (
            self.known.reference,
            peer if peer and check.against == peer.job.id else None,
        ):
            check = source.confirm(self.session, check) if source else check
        return check
