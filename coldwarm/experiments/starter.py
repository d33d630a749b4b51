"""One job's single starts, each judged and checked: fill a cache, treat it, and start warm on it.

`run`, `exec`, the drills, the routes and `tune` all make their starts here.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from coldwarm.evidence.model import Evidence
from coldwarm.evidence.record import record
from coldwarm.experiments import reference
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.ledger import Ledger
from coldwarm.experiments.lookout import Lookout
from coldwarm.experiments.reference import Reference
from coldwarm.experiments.session import Session
from coldwarm.experiments.starts import plan_start
from coldwarm.experiments.variants import Extras, Treatment
from coldwarm.judge import first_run, outputs, verdict
from coldwarm.judge.attempts import Attempt
from coldwarm.judge.noise import judge_noise
from coldwarm.judge.responses import compare_responses
from coldwarm.judge.verdict import Case
from coldwarm.launch import environment, harm
from coldwarm.launch.plan import StartPlan
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Running
from coldwarm.results.model import Check
from coldwarm.results.noise import Noise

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


class Starter:
    def __init__(self, session: Session, job: Job) -> None:
        self.session, self.job = session, job
        self.ledger = Ledger(job, session.settings)
        self.lookout = Lookout(session, job)
        self.first: Evidence | None = None  # the untimed first start
        self.reference: Reference | None = None
        self.peer: Reference | None = None  # of another implementation, for same_output
        self._retakes = MOST_RETAKES

    def say(self, text: str) -> None:
        self.session.progress(f"{self.job.id}: {text}")

    @contextlib.contextmanager
    def sandbox(self, name: str) -> Iterator[Sandbox]:
        with self.session.sandbox(name) as sandbox:
            sandbox.cover(self.lookout.places)
            yield sandbox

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
