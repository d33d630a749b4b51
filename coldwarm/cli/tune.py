from typing import Any

import click

from coldwarm.cli import options

OPTIONS = [
    options.value("--save", "DIR", "Write what to ship, and its script `run`, to this new folder."),
    options.choice("--goal", ["warm", "cold"], "The start to shorten. Default: warm."),
    options.duration(
        "--time-limit",
        "The limit on the search for cures. Default: ten cold starts, and 200 at least.",
    ),
    options.repeated(
        "--cure",
        "NAME[:K=V]",
        "Also try this risky cure, or this setting of yours. Repeat a NAME to set more.",
    ),
    options.switch("--aot/--no-aot", "Build and time an ahead-of-time package too. Default: on."),
    options.switch(
        "--code-changes/--no-code-changes",
        "Measure changes of code too, such as compiling each block. Default: on.",
    ),
    options.duration(
        "--code-time-limit", "The limit on those. Default: six cold starts, and 300 at least."
    ),
    options.count("--runs", "The number of starts from what was saved. Default: 3."),
]


@click.command("tune", cls=options.ScenariosOrCommand)
@options.using(
    OPTIONS, options.SCENARIOS_OR_COMMAND, options.STEADY_REQUESTS, without=options.TIMELINE
)
def command(scenarios: tuple[str, ...], **params: Any) -> int:
    """Make an unchanged program start faster, with only the cures that are measured to help.

    Ctrl-C keeps the best so far.

    \b
    Examples:
      coldwarm tune --check-stdout --save tuned -- python infer.py
      tuned/run python infer.py
      coldwarm tune --ready-url http://127.0.0.1:8000/health \\
          --request http://127.0.0.1:8000/embed --data @input.json -- python serve.py
      coldwarm tune --goal cold -- python train.py
      coldwarm tune model.py --only torch --time-limit 300 --no-aot
      coldwarm tune --check-stdout --cure precompile --cure few:OMP_NUM_THREADS=2 -- python infer.py
    """
    from coldwarm import api
    from coldwarm.cli.measuring import measure

    return measure(api.tune, *scenarios, **params)
