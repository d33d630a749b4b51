"""Build every route, start from each in turn, and hand over the winner."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from coldwarm import registry
from coldwarm.experiments.jobs import Job, ScenarioJob
from coldwarm.experiments.routes import recipes
from coldwarm.experiments.routes.route_run import Built, RouteRun
from coldwarm.experiments.runner import compiled_only, prepare, refuse_absent_device
from coldwarm.experiments.sampling import Sampler
from coldwarm.experiments.session import Session
from coldwarm.experiments.variants import Variant
from coldwarm.judge import routes
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.workspace import remove
from coldwarm.plugin import Route
from coldwarm.results.model import Result
from coldwarm.wording import listed

FLOOR = Route("eager", None, "nothing")
FOR_ALL = (FLOOR, Route("folder", "fill", "documented"), Route("everything", "fill", "all"))


def known_routes() -> dict[str, Route]:
    """One of each name, in the order in which they are tried."""
    own = (route for each in registry.frameworks().values() for route in each.routes)
    ordered = sorted(own, key=lambda route: (route.build == "export", not route.private_api))
    return {route.name: route for route in (*FOR_ALL, *ordered)}


class Routing:
    def __init__(
        self, session: Session, jobs: Sequence[ScenarioJob], names: Sequence[str], save: Path | None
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
    """The routes of one implementation."""

    def __init__(
        self, session: Session, job: ScenarioJob, names: Sequence[str], save: Path | None
    ) -> None:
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
        self.runs = [self._run_of(name) for name in self.names]
        with self.session.sandbox(f"{self.job.id}-routes") as sandbox:
            # In rounds, so that a drift of the machine falls on all routes alike.
            for number in range(1, self.session.settings.runs + 1):
                for run in self.runs:
                    if number == 1 and run.sampler.ledger.going and run.spec.build:
                        run.take(self._build_for(run, sandbox))
                    if run.sampler.ledger.going:
                        run.take_sample(sandbox, number)
                        yield
            self.results()  # which ranks them
            for run in self.runs:
                if run.route.rank == 1:
                    recipes.hand_over(run, sandbox, self.target)
        for _, built in self._builds:
            assert built.filled.saved
            remove(built.filled.saved)
        yield

    def _run_of(self, name: str) -> RouteRun:
        frameworks = registry.frameworks()
        own = {route.name: route for route in (*FOR_ALL, *frameworks[self.job.framework].routes)}
        spec = own.get(name) or known_routes()[name]
        sampler = self.sampler.vary(Variant(name, env={**self._portable(), **spec.env}))
        if name not in own:
            able = [k for k, each in frameworks.items() if any(r.name == name for r in each.routes)]
            sampler.ledger.skip(f"Only {listed(able)} can take this route.")
        return RouteRun(spec, sampler)

    def _portable(self) -> dict[str, str]:
        """A folder that is shipped should work at any path, unless the user has chosen."""
        chosen = self.job.asked_env(self.session.settings)
        rows = (cache for cache in registry.caches() if cache.framework == self.job.framework)
        return {k: v for cache in rows for k, v in cache.portable.items() if k not in chosen}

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
