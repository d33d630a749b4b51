from pathlib import Path
from typing import Any

import click

from coldwarm.cli import options

OPTIONS = [
    options.repeated("--route", "NAME", "Try only this route, and eager. Repeat for more."),
    options.value(
        "--save",
        "DIR",
        "Save each winner's artifact and recipe in a new folder there.",
        type=click.Path(file_okay=False, path_type=Path),
    ),
    options.count("--runs", "The number of starts from each route, once it is built. Default: 3."),
]


@click.command("routes", cls=options.ScenariosOrCommand)
@options.using(OPTIONS, options.SCENARIOS_OR_COMMAND, options.STEADY)
def command(scenarios: tuple[str, ...], **params: Any) -> int:
    """Build each way to ship compiled work, start from it in an empty sandbox, and rank them.

    \b
    Routes:
      folder      the documented cache folder alone
      everything  all that the cold start wrote, its temp folder too
      bundle      torch.compiler.save_cache_artifacts()
      precompile  everything, filled under TORCH_CACHING_PRECOMPILE=1
      redis       nothing local, and Inductor's remote cache on a private redis-server
      aot         an AOTInductor package and its public loader; JAX's serialized executables
      aot-direct  the same package and torch's private loader
      snapshot    an image of the ready process, restored with CRIU; only when named
      eager       no compiler: the floor, which is always measured

    \b
    Examples:
      coldwarm routes rmsnorm --only torch
      coldwarm routes model.py --save artifacts/
      coldwarm routes model.py --route folder --route aot --runs 5 --json routes.json
      coldwarm routes --check-stdout --save artifacts/ -- python infer.py
    """
    from coldwarm import api
    from coldwarm.cli.measuring import measure

    return measure(api.routes, *scenarios, **params)
