"""Build every route of one job, start from each in turn, and save the winner."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from coldwarm import registry
from coldwarm.experiments import loop
from coldwarm.experiments.arm import Arm
from coldwarm.experiments.jobs import Job
from coldwarm.experiments.preparation import prepare
from coldwarm.experiments.routes import judging, recipes
from coldwarm.experiments.routes.arms import RouteArm, Shared
from coldwarm.experiments.routes.catalogue import EAGER, FOLDER, arm_of, frameworks_of, known_routes
from coldwarm.experiments.runner import Runner
from coldwarm.experiments.saving.folder import check_free
from coldwarm.experiments.session import Session
from coldwarm.experiments.snapshot import recipe as snapshot_recipe
from coldwarm.experiments.snapshot.arm import OTHER_STARTS, SNAPSHOT, SnapshotArm
from coldwarm.results.model import Result, Sample


class RouteComparison:
    """The routes of one implementation or command."""

    def __init__(self, session: Session, job: Job, names: Sequence[str], save: Path | None) -> None:
        self.plain = Arm(Runner(session, job))
        chosen = {*names, EAGER.name} if names else known_routes().keys() - {SNAPSHOT.name}
        self._names = [name for name in known_routes() if name in chosen]
        self._target = save and save.absolute() / re.sub(r"[^\w.-]+", "-", job.id)
        if self._target:
            check_free(self._target)
        self._arms: list[RouteArm] = []
        self.planned_starts = 5 + len(self._names) * session.settings.runs
        self.planned_starts += OTHER_STARTS * (SNAPSHOT.name in chosen)

    def steps(self) -> Iterator[object]:
        plain, session = self.plain, self.plain.session
        prepare(session, [plain])
        with ExitStack() as resources:
            shared = Shared(resources.enter_context(plain.runner.sandbox("routes")))
            if plain.is_active and plain.job.command:
                # A command has no eager reference, so all routes must match this cold start.
                cold = shared.expected = shared.build_for(self._arm(FOLDER.name, shared)).start
                if cold.evidence.error:
                    plain.builder.add(Sample(cold=cold.start), {"cold": cold})
            if not plain.is_active:
                return
            self._arms = [self._arm(name, shared) for name in self._names]
            yield from loop.compare(self._arms, loop.after(session.settings.runs), resources)
            self.results()  # this ranks the routes
            for arm in self._arms:
                if arm.route.rank == 1 and isinstance(arm, SnapshotArm):
                    snapshot_recipe.hand_over(arm, plain.job, self._target)
                elif arm.route.rank == 1:
                    recipes.hand_over(arm, plain.job, self._target)
        yield plain

    def _arm(self, route: str, shared: Shared) -> RouteArm:
        """A shipped folder should hold everything and work at any path, unless the user chose."""
        runner, is_command = self.plain.runner, bool(self.plain.job.command)
        env: dict[str, str] = {}
        if not is_command or known_routes()[route].build == "fill":
            for cache in (e for e in registry.caches() if e.framework in frameworks_of(runner)):
                env |= cache.portable_for(runner.known.versions)
                if is_command:  # a scenario's starts have these in any case
                    env |= {k: v for k, v in cache.on.items() if isinstance(k, str) and v}
        chosen = runner.job.asked_env(runner.session.settings)
        return arm_of(runner, route, shared, {k: v for k, v in env.items() if k not in chosen})

    def results(self) -> list[Result]:
        if not self._arms:
            return [self.plain.result()]
        results = [arm.result() for arm in self._arms]
        judging.rank(results)
        return results
