from pathlib import Path
from typing import Any

import click

from coldwarm.cli import options, steady_options
from coldwarm.cli.rehearse import Rehearse

EXAMPLES = """\b
Examples:
  coldwarm tune --check-stdout --save tuned -- python infer.py
  tuned/run python infer.py
  coldwarm tune --ready-url http://127.0.0.1:8000/health \\
      --request http://127.0.0.1:8000/embed --data @input.json -- python serve.py
  coldwarm tune model.py --only torch --time-limit 300 --no-aot
  coldwarm tune --check-stdout --cure precompile --cure few:OMP_NUM_THREADS=2 -- python infer.py
"""
OPTIONS = [
    click.option(
        "--save",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="Write what to ship into this new folder. DIR/run COMMAND... needs no coldwarm.",
    ),
    click.option("--check-stdout", is_flag=True, help="A command's output is what it prints."),
    click.option(
        "--check-file", multiple=True, metavar="FILE", help="A command's output is this file."
    ),
    click.option(
        "--time-limit",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help="For all but the packages. Default: ten cold starts, and 200 at least.",
    ),
    click.option(
        "--cure",
        multiple=True,
        metavar="NAME[:K=V]",
        help="Also try this risky cure, or this setting of yours. Repeat a NAME to set more.",
    ),
    click.option(
        "--aot/--no-aot",
        default=True,
        help="Build and time an ahead-of-time package too (the default), or do not.",
    ),
    options.count_option("--runs", "Starts from what was saved. Default: 3."),
]


@click.command("tune", cls=Rehearse, epilog=EXAMPLES)
@click.argument("scenarios", nargs=-1, metavar="SCENARIO... | -- COMMAND...")
@options.using(
    OPTIONS,
    options.COMMAND,
    options.MEASURING,
    steady_options.OF_REQUESTS,
    without=options.TIMELINE,
)
def command(scenarios: tuple[str, ...], **params: Any) -> int:
    """Make an unchanged program start faster, with only the cures that are measured to help.

    Ctrl-C keeps the best so far.
    """
    from coldwarm import api
    from coldwarm.cli.measuring import measure

    return measure(api.tune, *scenarios, **params)
