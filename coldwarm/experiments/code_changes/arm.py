"""The arm of one change of code: a cold start, a warm one, and once a start that records calls."""

import dataclasses
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from coldwarm.errors import Skipped
from coldwarm.experiments.arm import Arm, Turn
from coldwarm.experiments.code_changes.records import Records
from coldwarm.experiments.routes.stand_ins import calling, copy_modules, running
from coldwarm.experiments.runner import CacheState
from coldwarm.experiments.starts import StartOptions
from coldwarm.experiments.tuning.arms import DeployedArm
from coldwarm.experiments.tuning.decision import StartTimes, times_of
from coldwarm.experiments.tuning.setups import AS_DEPLOYED
from coldwarm.experiments.variants import Variant
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.launch.sandbox import Sandbox
from coldwarm.plugin import CodeChange, Edit, Integration
from coldwarm.protocol.changes import ChangePlan
from coldwarm.results.model import Check, Sample

UNCHANGED = "unchanged"


class ChangeArm(Arm):
    """The program as deployed, with these changes. With none, it is what they are compared with."""

    def __init__(
        self,
        deployed: DeployedArm,
        integration: Integration,
        edits: Sequence[tuple[CodeChange, Edit]] = (),
        unchanged: "ChangeArm | None" = None,
    ) -> None:
        name = "+".join(change.name for change, _ in edits) or UNCHANGED
        super().__init__(deployed.runner.vary(Variant(name)))
        self.deployed, self.integration = deployed, integration
        self.edits, self.unchanged = edits, unchanged
        self.timeout_s: float | None = None
        self.records = Records(self.session.workspace.new_folder())

    def times(self, which: str) -> list[StartTimes]:
        """Later calls are left out, since a slower one is reported and does not reject a change."""
        return [times_of(turn.starts[which])._replace(steady={}) for turn in self.turns]

    def take(self, number: int, held: ExitStack) -> Turn:
        cache = self.deployed.filled
        if self.edits or self.turns or not (cache and cache.cold):
            self.runner.say(f"cold start {len(self.turns) + 1}")
            sandbox = held.enter_context(self.runner.sandbox(number))
            options = dataclasses.replace(self._options(sandbox), steady=False)
            cold, cache = self.runner.fill(sandbox, "cold", options)
            self._refuse_failed(cold)
        assert cache.cold
        self.runner.say(f"warm start {len(self.turns) + 1}")
        warm = self.runner.start(cache, "warm", self._options(cache.sandbox))
        self._refuse_failed(warm)
        if not self.turns:
            warm = warm._replace(checks=[*warm.checks, *self._record_calls(cache)])
        sample = Sample(cold=cache.cold.start, warm=warm.start, verdict=warm.verdict)
        return Turn(sample, {"cold": cache.cold, "warm": warm}, may_retake=False)

    def _options(self, sandbox: Sandbox, record: Path | None = None) -> StartOptions:
        usual = self.deployed.filler.options(AS_DEPLOYED, sandbox)
        options = dataclasses.replace(usual, is_cold=False, timeout=self.timeout_s)
        if not (self.edits or record):
            return options
        stand_ins, parent = self.integration.stand_ins, self.session.workspace.new_folder()
        assert stand_ins
        copy_modules(self.integration, stand_ins.changing, parent)
        plan = ChangePlan(
            edits=[dict(edit.plan) for _, edit in self.edits],
            record=str(record) if record else None,
            reference=str(self.unchanged.records.folder) if self.unchanged else None,
            measures=bool(self.job.command),  # A scenario has its own checks and steady state.
        )
        lines = calling(self.integration, stand_ins.change, parent, plan)
        return dataclasses.replace(options, prelude=running({stand_ins.after: lines}))

    def _refuse_failed(self, start: JudgedStart) -> None:
        evidence = start.evidence
        if evidence.status == "timeout" and self.timeout_s:
            raise Skipped(f"A start was stopped after {self.timeout_s:.0f} s.")
        if evidence.error:
            raise Skipped(f"A start failed: {evidence.error.splitlines()[0]}")
        if self.edits and not any(note.kind == "changed" for note in evidence.notes):
            raise Skipped("The program did not reach the compile call that was to be changed.")

    def _record_calls(self, cache: CacheState) -> list[Check]:
        """Return the checks of a command's output against that of the unchanged program."""
        if not self.job.command and self.edits:
            return []
        self.runner.say("recording the compiled calls (untimed)")
        options = self._options(cache.sandbox, self.records.folder)
        start = self.runner.start(cache, "calls", dataclasses.replace(options, steady=False))
        if start.evidence.error:
            raise Skipped(
                f"Its calls could not be recorded: {start.evidence.error.splitlines()[0]}"
            )
        self.records.read()
        if not (self.edits and cache.cold):
            return []
        calls = self.records.checks()
        if any(check.outcome != "unchecked" for check in calls):
            return calls
        # The program's own output is a last resort, since it may show any rounding.
        own = self.runner.judge(self.deployed.expecting(cache.sandbox), cache.cold.evidence).checks
        return [replace(check, against=UNCHANGED) for check in own] or calls
