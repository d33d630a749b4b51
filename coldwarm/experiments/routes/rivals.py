"""The two starts to hold a tuned one against: with no compiler, and from a package.

`plain` is the job's prepared sampler, and a command's outputs are held to the cold start of
`filled`. `env` is set in every start. Each start empties the sandbox that it is given.
"""

from collections.abc import Mapping

from coldwarm.experiments.routes.catalogue import FLOOR, known_routes, run_of
from coldwarm.experiments.routes.route_run import RouteRun
from coldwarm.experiments.sampling import Sampler
from coldwarm.experiments.starter import Filled
from coldwarm.launch.sandbox import Sandbox

PACKAGE = "aot"


def eager(plain: Sampler, filled: Filled | None, env: Mapping[str, str] | None = None) -> RouteRun:
    return run_of(plain, FLOOR.name, filled.cold if filled else None, env or {})


def package(
    plain: Sampler, filled: Filled | None, sandbox: Sandbox, env: Mapping[str, str] | None = None
) -> RouteRun:
    """Built, with the first loader that works. Those that skip the most work come first."""
    names = [name for name, route in known_routes().items() if route.build == "export"]
    runs = [
        run_of(plain, name, filled.cold if filled else None, env or {}, PACKAGE) for name in names
    ]
    able = [run for run in runs if run.sampler.ledger.going]
    if not able:
        return runs[-1]
    built = able[0].build(sandbox, able[0].spec.builder)
    for run in able:
        run.take(built)
        if run is able[-1] or not run.sampler.ledger.going:
            break
        run.sampler.say(f"trying {run.spec.name} (untimed)")
        if not run.start(sandbox, 0).evidence.error:
            break
    return run
