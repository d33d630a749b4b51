"""The arms of `tune`. Each start is as in a new container: an empty sandbox at a new path."""

import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from coldwarm.experiments.arm import Arm, Turn
from coldwarm.experiments.runner import CacheState
from coldwarm.experiments.saving.folder import SavedFolder
from coldwarm.experiments.tuning.decision import StartTimes, times_of
from coldwarm.experiments.tuning.filling import Filler
from coldwarm.experiments.tuning.setups import AS_DEPLOYED, Setup
from coldwarm.judge.judged_start import JudgedStart
from coldwarm.launch.sandbox import Sandbox


class SetupArm(Arm):
    """Starts under one setup, with the hook. All setups share one runner, and so its retakes."""

    def __init__(
        self, filler: Filler, setup: Setup, deployed: "DeployedArm | None", words: str
    ) -> None:
        super().__init__(filler.runner)
        self.filler, self.setup, self.deployed, self.words = filler, setup, deployed, words

    @property
    def starts(self) -> list[JudgedStart]:
        return [turn.starts["warm"] for turn in self.turns]

    @property
    def times(self) -> list[StartTimes]:
        return [times_of(each) for each in self.starts if not (each.evidence.error or each.wrong)]

    def take(self, number: int, held: ExitStack) -> Turn:
        self.runner.say(f"start {len(self.turns) + 1} {self.words}")
        return Turn.of(self.start(held.enter_context(self.runner.sandbox("start"))))

    def start(self, sandbox: Sandbox) -> JudgedStart:
        assert self.deployed
        cache, shipped = self.deployed.expecting(sandbox), self.filler.shipped(self.setup)
        if shipped:
            restored = self.filler.filled(self.setup).restore(sandbox, shipped)
            cache = replace(cache, cold=restored.cold, keys=restored.keys)
        return self.runner.start(cache, "start", self.filler.options(self.setup, sandbox))


class DeployedArm(SetupArm):
    """The program as deployed. Every other start must give the outputs of its first one."""

    def __init__(self, filler: Filler) -> None:
        super().__init__(filler, AS_DEPLOYED, None, "as deployed")
        self.deployed = self
        self._outputs: Path = self.session.workspace.new_folder() / "outputs.pickle"
        self.filled: CacheState | None = None  # as its first start left it

    def prepare(self, resources: ExitStack) -> None:
        self._first_sandbox = resources.enter_context(self.runner.sandbox("as-is"))

    def expecting(self, sandbox: Sandbox) -> CacheState:
        """Return an empty sandbox's state, with the outputs that a start there must give."""
        outputs = self._outputs if self._outputs.exists() else None
        return CacheState(sandbox, outputs=outputs, same_as=[self.starts[0].evidence])

    def start(self, sandbox: Sandbox) -> JudgedStart:
        if self.turns:
            return super().start(sandbox)
        sandbox = self._first_sandbox  # It is kept for the warm start of the unchanged program.
        start, state = self.runner.fill(sandbox, "as-is", self.filler.options(self.setup, sandbox))
        self.filled = state
        if state.outputs and state.outputs.exists():
            shutil.copyfile(state.outputs, self._outputs)
        # Its check shows whether the outputs can be checked at all.
        return self.runner.judge(CacheState(sandbox, same_as=[start.evidence]), start.evidence)


class UnhookedArm(SetupArm):
    """Starts as users will make them: as deployed, or through a saved folder.

    Only a scenario's worker needs the hook. These starts give times and outputs, but no verdict.
    """

    def __init__(self, deployed: DeployedArm, folder: SavedFolder | None) -> None:
        words = "from what was saved" if folder else "as deployed, without the hook"
        super().__init__(deployed.filler, AS_DEPLOYED, deployed, words)
        self._folder = folder

    def start(self, sandbox: Sandbox) -> JudgedStart:
        assert self.deployed
        cache, options = self.deployed.expecting(sandbox), self.filler.options(AS_DEPLOYED, sandbox)
        options = replace(options, hooked=not self.job.command)
        found = (self._folder or self.runner).start(cache, "unhooked", options)
        found.start.layers, found.start.parts = {}, {} if self.job.command else found.start.parts
        for call in found.start.shapes:
            call.verdict = None
        return found._replace(verdict=None)
