from pathlib import Path
from typing import Any

import click

from coldwarm.cli import options, steady_options
from coldwarm.cli.rehearse import Rehearse

EXAMPLES = """\b
Routes:
  folder      the documented cache folder alone
  everything  all that the cold start wrote, its temp folder too
  bundle      torch.compiler.save_cache_artifacts()
  precompile  everything, filled under TORCH_CACHING_PRECOMPILE=1
  redis       nothing local, and Inductor's remote cache on a private redis-server
  aot         an AOTInductor package and its public loader; JAX's serialized executables
  aot-direct  the same package and torch's private loader
  eager       no compiler: the floor, which is always measured

\b
Examples:
  coldwarm routes rmsnorm --only torch
  coldwarm routes model.py --save artifacts/
  coldwarm routes model.py --route folder --route aot --runs 5 --json routes.json
  coldwarm routes --check-stdout --save artifacts/ -- python infer.py
"""


@click.command("routes", cls=Rehearse, epilog=EXAMPLES)
@click.argument("scenarios", nargs=-1, metavar="SCENARIO... | -- COMMAND...")
@click.option(
    "--route",
    multiple=True,
    metavar="NAME",
    help="Only these routes.",
)
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Save each winner's artifact and recipe in a new folder there.",
)
@click.option("--check-stdout", is_flag=True, help="A command's output is what it prints.")
@click.option(
    "--check-file", multiple=True, metavar="FILE", help="A command's output is this file."
)
@options.count_option("--runs", "Starts from each route, which is built once. Default: 3.")
@options.using(options.MEASURING, options.COMMAND, steady_options.OPTIONS)
def command(scenarios: tuple[str, ...], **params: Any) -> int:
    """Build each way to ship compiled work, start from it in an empty sandbox, and rank them."""
    from coldwarm import api
    from coldwarm.cli.measuring import measure

    return measure(api.routes, *scenarios, **params)
