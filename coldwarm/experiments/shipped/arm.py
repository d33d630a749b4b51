"""The arm whose start is a new container with nothing of coldwarm's in it but the hook."""

import dataclasses
import time
from collections.abc import Mapping
from contextlib import ExitStack

from msgspec.structs import replace

from coldwarm import registry
from coldwarm.evidence.accesses import within
from coldwarm.evidence.model import Evidence
from coldwarm.experiments.arm import STEADY_ROUNDS, Arm, Turn
from coldwarm.experiments.jobs import CommandJob, Job
from coldwarm.experiments.runner import CacheState, Runner
from coldwarm.experiments.sampling.arm import SampleArm
from coldwarm.experiments.shipped import writes
from coldwarm.experiments.shipped.inquiry import Inquiry
from coldwarm.experiments.starts import StartOptions
from coldwarm.judge import outputs
from coldwarm.launch import environment
from coldwarm.launch.container import files
from coldwarm.launch.container.engine import Container
from coldwarm.launch.container.host import ContainerHost
from coldwarm.launch.sandbox import Sandbox
from coldwarm.plugin import Values
from coldwarm.results.image import Written
from coldwarm.results.model import Result
from coldwarm.settings import Settings

VARIANT = "as-is"
ON_MOUNTS = "What a container writes to a volume or a tmpfs is not listed."


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class ShippedJob(CommandJob):
    """A command whose caches stay where the image has them."""

    def changes(
        self, sandbox: Sandbox, settings: Settings, inherited: Mapping[str, str], last: Values
    ) -> environment.Changes:
        asked = {k: environment.fill(v, sandbox) for k, v in self.asked_env(settings).items()}
        return environment.changes({**self.own_env(sandbox, inherited), **last}, asked, inherited)


class ShippedArm(Arm):
    """Makes one start in each round, after the plain arm, whose output it must give too."""

    def __init__(self, job: Job, plain: SampleArm) -> None:
        shipped = ShippedJob(**{**vars(job), "variant": VARIANT})
        super().__init__(Runner(plain.session, shipped, plain.runner.known))
        assert isinstance(self.session.host, ContainerHost)
        self._plain, self._host = plain, self.session.host
        self._written: list[Written] | None = None

    def _cold(self) -> Evidence | None:
        """Return a start of the plain arm, which shows what this program compiles."""
        colds = (
            turn.starts["cold"].evidence for turn in self._plain.turns if "cold" in turn.starts
        )
        return next((each for each in colds if not each.error), None)

    def take(self, number: int, held: ExitStack) -> Turn:
        session, cold = self.session, self._cold()
        self.runner.say(f"start {number} of {session.settings.runs}")
        # The runner's sandbox would cover the caches that the plain arm has found.
        sandbox = held.enter_context(session.sandbox(f"{self.job.id}-{number}"))
        cache = CacheState(sandbox, same_as=[cold] if cold else (), like=cold)
        new: list[files.NewFile] = []

        def look_into(container: Container) -> None:
            new.extend(files.written(container, [str(session.workspace.root)]))

        began, options = time.time(), StartOptions(steady=number <= STEADY_ROUNDS)
        start = self.runner.start(
            cache, VARIANT, dataclasses.replace(options, afterwards=look_into)
        )
        if not start.evidence.spawned:
            return Turn.of(start)
        homes = writes.homes(
            start.evidence, sandbox.caches, session.users_env(self.job), self._host
        )
        sorted_files = writes.sort(new, homes, sandbox, began)
        if cold and not self.runner.known.first and outputs.needs_second_cold(start.evidence, cold):
            self._plain.second_cold_start()
        evidence = writes.with_entries(start.evidence, sorted_files)
        evidence = dataclasses.replace(evidence, outside=self._hit_in_volumes(evidence, homes))
        start = self.runner.judge(cache, evidence)
        self._written = writes.summary(sorted_files)
        self.builder.draft.rests_on = ["counters"] * bool(start.evidence.lookups)
        self.builder.draft.rests_on += ["files", "child processes"]
        is_told = any(turn.sample.verdict == start.verdict for turn in self.turns)
        found = [] if is_told else list(Inquiry(self.runner, cache, start, homes).findings())
        return Turn.of(start, found)

    def _hit_in_volumes(self, start: Evidence, homes: writes.Homes) -> dict[str, str]:
        """Return the caches that hit in a folder which is no part of the image."""
        hit = {each.layer for each in start.lookups if each.outcome == "hit"}
        return {
            name: home
            for name, folders in homes.items()
            for home in folders
            if hit & registry.layers_in([name])
            and any(within(home, volume) for volume in self._host.local.volumes)
        }

    def record(self, turn: Turn) -> None:
        super().record(turn)
        if (start := turn.starts["warm"]).verdict:
            self.builder.timed.add(None, start.evidence, None)

    def result(self) -> Result:
        result = super().result()
        image = self._host.local
        unseen = [*image.facts.unseen, *[ON_MOUNTS] * image.has_mounts]
        result.outside, result.image = (
            None,
            replace(image.facts, written=self._written, unseen=unseen),
        )
        return result
