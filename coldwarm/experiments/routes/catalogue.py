"""The routes that there are, and the run of one for a job."""

from collections.abc import Mapping

from coldwarm import registry
from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.routes.route_run import RouteRun
from coldwarm.experiments.routes.stand_ins import EagerRun, PackageRun
from coldwarm.experiments.sampling import Sampler
from coldwarm.experiments.variants import Variant
from coldwarm.judge.attempts import Attempt
from coldwarm.plugin import Route
from coldwarm.wording import listed

FLOOR = Route("eager", None, "nothing")
FOLDER = Route("folder", "fill", "documented")
FOR_ALL = (FLOOR, FOLDER, Route("everything", "fill", "all"))
NEEDS_A_CALL = "The program would have to save it itself. Write a scenario to try this route."


def known_routes() -> dict[str, Route]:
    """One of each name, in the order in which they are tried."""
    own = (route for each in registry.frameworks().values() for route in each.routes)
    ordered = sorted(own, key=lambda route: (route.build == "export", not route.private_api))
    return {route.name: route for route in (*FOR_ALL, *ordered)}


def frameworks_of(plain: Sampler) -> list[str]:
    if isinstance(plain.job, ScenarioJob):
        return [plain.job.framework]
    layers = [each.layer for each in plain.first.lookups] if plain.first else []
    return [each.name for each in registry.owners(layers) if each.framework]


def run_of(
    plain: Sampler, name: str, cold: Attempt | None, env: Mapping[str, str], called: str = ""
) -> RouteRun:
    """A command's outputs are held to `cold`. The result's id ends in `called`, or in `name`."""
    frameworks = registry.frameworks()
    theirs = [route for each in frameworks_of(plain) for route in frameworks[each].routes]
    own = {route.name: route for route in (*FOR_ALL, *theirs)}
    spec = own.get(name) or known_routes()[name]
    sampler = plain.vary(Variant(called or name, env={**env, **spec.env}))
    is_command = not isinstance(plain.job, ScenarioJob)
    if is_command and spec.build != "fill":
        return (PackageRun if spec.build else EagerRun)(spec, sampler, cold)
    if name not in own:
        able = [k for k, each in frameworks.items() if any(r.name == name for r in each.routes)]
        sampler.ledger.skip(f"Only {listed(able)} can take this route.")
    elif is_command and spec.builder:
        sampler.ledger.skip(NEEDS_A_CALL)
    return RouteRun(spec, sampler)
