"""`routes`: build every route, start from each in turn, and hand over the winner."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from coldwarm.errors import BadInput
from coldwarm.experiments.deployment import recipes, route, stash
from coldwarm.experiments.deployment.route import Built, Shipment
from coldwarm.experiments.deployment.route_table import BUILD_ENV, WAYS
from coldwarm.experiments.deployment.stage import Stage
from coldwarm.experiments.runner import refuse_absent_device
from coldwarm.judge import routes
from coldwarm.launch import caches
from coldwarm.launch.jobs import Job, ScenarioJob
from coldwarm.launch.sandbox import Sandbox
from coldwarm.launch.start import Bench
from coldwarm.launch.workspace import remove
from coldwarm.results.model import Result


class Routing:
    def __init__(
        self, bench: Bench, jobs: Sequence[ScenarioJob], names: Sequence[str], save: Path | None
    ) -> None:
        self.jobs: Sequence[Job] = compiled_only(jobs)
        self._races = [Race(bench, job, names, save) for job in jobs if job in self.jobs]

    def steps(self) -> Iterator[None]:
        for race in self._races:
            yield from race.steps()
        refuse_absent_device([race.stage for race in self._races])

    def results(self) -> list[Result]:
        return [result for race in self._races for result in race.results()]


def compiled_only(jobs: Sequence[Job]) -> list[Job]:
    compiled = [job for job in jobs if not job.eager]
    if not compiled:
        raise BadInput("Eager code has nothing to ship. Choose an implementation that compiles.")
    return compiled


class Race:
    """The routes of one implementation."""

    def __init__(
        self, bench: Bench, job: ScenarioJob, names: Sequence[str], save: Path | None
    ) -> None:
        self.bench, self.job = bench, job
        self.stage = Stage(bench, job)
        self.ways = [way for way in WAYS if not names or way.name in (*names, "eager")]
        self.target = save and recipes.free_folder(save, job)
        self.shipments: list[Shipment] = []

    def steps(self) -> Iterator[None]:
        self.stage.prepare()
        if not self.stage.going:
            return
        for way in self.ways:
            env = {**self._portable(), **BUILD_ENV.get(way.build or "", {})}
            self.shipments.append(Shipment(way, self.stage.branch(way.name, env)))
        builds: dict[str, Built] = {}
        with self.bench.sandbox(f"{self.job.id}-routes") as sandbox:
            # In rounds, so that a drift of the machine falls on all routes alike.
            for number in range(1, self.bench.settings.runs + 1):
                for shipment in self.shipments:
                    if number == 1 and shipment.stage.going:
                        self._supply(shipment, builds, sandbox)
                    if shipment.stage.going:
                        shipment.take_sample(sandbox, number)
                        yield
            stash.empty(sandbox)  # a recipe must not lean on the original
            self._hand_over()
        for built in builds.values():
            remove(built.folder)
        yield

    def _portable(self) -> dict[str, str]:
        """A folder that is shipped should work at any path, unless the user has chosen."""
        chosen = self.bench.settings.env | self.job.env
        rows = (cache for cache in caches.CACHES if cache.framework == self.job.framework)
        return {k: v for cache in rows for k, v in cache.portable.items() if k not in chosen}

    def _supply(self, shipment: Shipment, builds: dict[str, Built], sandbox: Sandbox) -> None:
        kind = shipment.way.build
        if kind is None:
            return
        if kind not in builds:
            bundles = any(each.way.name == "bundle" and each.stage.going for each in self.shipments)
            save = bundles or kind == "precompile"
            builds[kind] = route.build(shipment.stage, sandbox, kind, save=save)
        shipment.take(builds[kind])

    def _hand_over(self) -> None:
        self.results()
        for shipment in self.shipments:
            if shipment.route.rank == 1:
                recipes.hand_over(shipment, self.target)

    def results(self) -> list[Result]:
        if not self.shipments:
            return [self.stage.result()]
        results = [shipment.result() for shipment in self.shipments]
        routes.rank(results)
        return results
