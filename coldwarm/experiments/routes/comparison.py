"""Build every route, start from each in turn, and hand over the winner."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from coldwarm import registry
from coldwarm.experiments.jobs import CommandJob, Job
from coldwarm.experiments.routes import recipes, remote
from coldwarm.experiments.routes.catalogue import FLOOR, FOLDER, frameworks_of, known_routes, run_of
from coldwarm.experiments.routes.route_run import Built, RouteRun
from coldwarm.experiments.runner import compiled_only, prepare, refuse_absent_device
from coldwarm.experiments.sampling import Sampler
from coldwarm.experiments.session import Session
from coldwarm.judge import routes
from coldwarm.judge.attempts import Attempt
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import remove
from coldwarm.plugin import Route
from coldwarm.results.model import Result, Sample


class Routing:
    def __init__(
        self, session: Session, jobs: Sequence[Job], names: Sequence[str], save: Path | None
    ) -> None:
        compiled = compiled_only(jobs)
        self.jobs: Sequence[Job] = compiled
        self._each = [RouteComparison(session, job, names, save) for job in compiled]

    def steps(self) -> Iterator[None]:
        for each in self._each:
            yield from each.steps()
        refuse_absent_device([each.sampler for each in self._each])

    def results(self) -> list[Result]:
        return [result for each in self._each for result in each.results()]


class RouteComparison:
    """The routes of one implementation or command."""

    def __init__(self, session: Session, job: Job, names: Sequence[str], save: Path | None) -> None:
        self.session, self.job = session, job
        self.sampler = Sampler(session, job)
        self.names = [n for n in known_routes() if not names or n in (*names, FLOOR.name)]
        self.target = save and recipes.free_folder(save, job)
        self.runs: list[RouteRun] = []
        self._builds: list[tuple[Route, Built]] = []

    def steps(self) -> Iterator[None]:
        prepare(self.session, [self.sampler])
        if not self.sampler.ledger.going:
            return
        with contextlib.ExitStack() as stack:
            sandbox = stack.enter_context(self.session.sandbox(f"{self.job.id}-routes"))
            cold = self._cold_start(sandbox) if isinstance(self.job, CommandJob) else None
            if not self.sampler.ledger.going:
                return
            self.runs = [run_of(self.sampler, name, cold, self._env()) for name in self.names]
            # In rounds, so that a drift of the machine falls on all routes alike.
            for number in range(1, self.session.settings.runs + 1):
                for run in self.runs:
                    if number == 1 and run.sampler.ledger.going and run.spec.remote:
                        self._serve(run, stack)
                    if number == 1 and run.sampler.ledger.going and run.spec.build:
                        run.take(self._build_for(run, sandbox))
                    if run.sampler.ledger.going:
                        run.take_sample(sandbox, number)
                        yield
                    if run.sampler.ledger.going:
                        run.time_without_model(sandbox)
            self.results()  # which ranks them
            for run in self.runs:
                if run.route.rank == 1:
                    recipes.hand_over(run, sandbox, self.target)
        for _, built in self._builds:
            assert built.filled.saved
            remove(built.filled.saved)
        yield

    def _cold_start(self, sandbox: Sandbox) -> Attempt:
        """A command has no eager reference, so every route's outputs are held to this start."""
        run = run_of(self.sampler, FOLDER.name, None, self._env())
        cold = self._build_for(run, sandbox).start
        if cold.evidence.error:
            self.sampler.ledger.add(Sample(cold=cold.start), {"cold": cold})
        return cold

    def _serve(self, run: RouteRun, stack: contextlib.ExitStack) -> None:
        try:
            run.server = stack.enter_context(remote.server(self.session.workspace.new_folder()))
            self.session.secrets.learn({"REDIS_PASSWORD": run.server.password})
        except remote.Unavailable as reason:
            run.sampler.ledger.skip(str(reason))

    def _env(self) -> dict[str, str]:
        """A shipped folder should hold everything and work at any path, unless the user chose."""
        chosen, used = self.job.asked_env(self.session.settings), frameworks_of(self.sampler)
        found: dict[str, str] = {}
        for cache in (each for each in registry.caches() if each.framework in used):
            found |= cache.portable
            if isinstance(self.job, CommandJob):  # a scenario's starts have these anyway
                found |= {k: v for k, v in cache.on.items() if isinstance(k, str) and v}
        return {name: value for name, value in found.items() if name not in chosen}

    def _build_for(self, run: RouteRun, sandbox: Sandbox) -> Built:
        def shares(other: Route) -> bool:
            return (other.build, other.env) == (run.spec.build, run.spec.env)

        if not any(shares(spec) for spec, _ in self._builds):
            going = (each.spec for each in self.runs if each.sampler.ledger.going)
            builder = next((spec.builder for spec in going if shares(spec) and spec.builder), "")
            self._builds.append((run.spec, run.build(sandbox, builder)))
        return next(built for spec, built in self._builds if shares(spec))

    def results(self) -> list[Result]:
        if not self.runs:
            return [self.sampler.ledger.result()]
        results = [run.result() for run in self.runs]
        routes.rank(results)
        return results
