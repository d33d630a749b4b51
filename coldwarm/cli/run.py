from typing import Any

import click

from coldwarm.cli import options


@click.command("run")
@click.argument("scenarios", nargs=-1, required=True, metavar="SCENARIO...")
@options.using(options.SAMPLING, options.AGAINST, options.MEASURING, options.STEADY)
@options.value("--shard", "I/N", "Measure only part I of N of the scenarios; see `merge`.")
@options.value("--ray", "ADDRESS", "Spread the scenarios over this Ray cluster.")
def command(scenarios: tuple[str, ...], **params: Any) -> int:
    """Measure scenarios in fresh processes, with empty compile caches and then with filled ones.

    SCENARIO is a file, a folder of them, or the name of a bundled one (see `coldwarm list`).

    \b
    Examples:
      coldwarm run rmsnorm
      coldwarm run scenarios/ --runs 5 --json result.json
      coldwarm run model.py --only 'torch*' --env TORCHINDUCTOR_MAX_AUTOTUNE=1
      coldwarm run rmsnorm --python paddle=~/envs/paddle/bin/python --require-hit
      coldwarm run model.py --against origin/main
      coldwarm run scenarios/ --shard 2/4 --json parts/2.json
    """
    from coldwarm import api
    from coldwarm.cli.measuring import measure

    return measure(api.run, *scenarios, **params)
