from typing import Any

import click

from coldwarm.cli import options, steady_options

EXAMPLES = """\b
Examples:
  coldwarm run rmsnorm
  coldwarm run scenarios/ --runs 5 --json result.json
  coldwarm run model.py --only 'torch*' --env TORCHINDUCTOR_MAX_AUTOTUNE=1
  coldwarm run rmsnorm --python paddle=~/envs/paddle/bin/python --require-hit
"""


@click.command("run", epilog=EXAMPLES)
@click.argument("scenarios", nargs=-1, required=True, metavar="SCENARIO...")
@options.using(options.MEASURING, options.SAMPLING, steady_options.OPTIONS)
def command(scenarios: tuple[str, ...], **params: Any) -> int:
    """Measure scenarios in fresh processes, with empty compile caches and then with filled ones.

    SCENARIO is a file, a folder of them, or the name of a bundled one (see `coldwarm list`).
    """
    from coldwarm.cli.session import conduct
    from coldwarm.measure.plan import Planner, scenario_files
    from coldwarm.measure.runner import Runner
    from coldwarm.report import terminal

    settings = options.to_settings(params)
    files = scenario_files(scenarios)
    return conduct(settings, lambda bench: Runner(bench, Planner(bench).jobs(files)), terminal.show)
