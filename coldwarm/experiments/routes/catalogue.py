"""The routes that there are, and the arm of each for a job."""

import dataclasses
from collections.abc import Mapping

from coldwarm import registry
from coldwarm.experiments.jobs import ScenarioJob
from coldwarm.experiments.routes.arms import RouteArm, Shared
from coldwarm.experiments.routes.stand_ins import EagerArm, PackageArm
from coldwarm.experiments.runner import Runner
from coldwarm.experiments.snapshot.arm import SNAPSHOT, SnapshotArm
from coldwarm.experiments.variants import Variant
from coldwarm.plugin import Route
from coldwarm.value_text import listed

EAGER = Route("eager", None, "nothing")
FOLDER = Route("folder", "fill", "documented")
FOR_ALL = (EAGER, FOLDER, Route("everything", "fill", "all"))
NEEDS_A_CALL = "The program would have to save it itself. Write a scenario to try this route."


def known_routes() -> dict[str, Route]:
    """Return one route of each name, in the order in which they are tried."""
    own = (route for each in registry.frameworks().values() for route in each.routes)
    ordered = sorted(own, key=lambda route: (route.build == "export", not route.private_api))
    return {route.name: route for route in (*FOR_ALL, *ordered, SNAPSHOT)}


def frameworks_of(plain: Runner) -> list[str]:
    if isinstance(plain.job, ScenarioJob):
        return [plain.job.framework]
    layers = [each.layer for each in plain.known.first.lookups] if plain.known.first else []
    return [each.name for each in registry.owners(layers) if each.framework]


def arm_of(
    plain: Runner, name: str, shared: Shared, env: Mapping[str, str], called: str = ""
) -> RouteArm:
    """Return a route's arm, which is skipped if the job cannot take it. Its result's id ends in
    `called`, or else in `name`.
    """
    frameworks = registry.frameworks()
    theirs = [route for each in frameworks_of(plain) for route in frameworks[each].routes]
    own = {route.name: route for route in (*FOR_ALL, *theirs)}
    spec = own.get(name) or known_routes()[name]
    env = {**env, **spec.env}
    runner = plain.vary(Variant(called or name, env=env))
    arm: RouteArm
    if spec is SNAPSHOT:
        arm = SnapshotArm(runner, spec, shared)
    elif plain.job.command and spec.build:
        arm = (PackageArm if spec.build == "export" else RouteArm)(runner, spec, shared)
    elif plain.job.command:
        runner.job = dataclasses.replace(runner.job, eager=True)
        arm = EagerArm(runner, spec, shared)
    else:
        arm = RouteArm(runner, spec, shared)
    arm.env = env
    if type(arm) is RouteArm and name not in own:
        able = [k for k, each in frameworks.items() if any(r.name == name for r in each.routes)]
        arm.builder.skip(f"Only {listed(able)} can take this route.")
    elif type(arm) is RouteArm and plain.job.command and spec.builder:
        arm.builder.skip(NEEDS_A_CALL)
    else:
        shared.specs.append(spec)
    return arm
