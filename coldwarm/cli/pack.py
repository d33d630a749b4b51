from typing import Any

import click

from coldwarm.cli import options
from coldwarm.cli.exec import ExecCommand

OPTIONS = [
    options.value(
        "--save",
        "DIR",
        "Write the caches, and their script `run`, to this new folder.",
        required=True,
    ),
    options.repeated(
        "--cure",
        "NAME[:K=V]",
        "Also apply this cure, or this setting of yours. Repeat a NAME to set more.",
    ),
]


@click.command("pack", cls=ExecCommand)
@click.argument("words", nargs=-1, metavar="-- COMMAND...")
@options.using(
    OPTIONS, options.CHECKS, options.COMMAND, options.MEASURING, without=options.TIMELINE
)
def command(words: tuple[str, ...], **params: Any) -> int:
    """Fill a command's compile caches, prove by a second start that they hit, and save them.

    It times nothing, needs no privilege, and makes three starts at most, so it suits a RUN line of
    a Dockerfile. The exit status is 3 unless a start from the saved folder hits.

    \b
    Examples:
      coldwarm pack --save /opt/tuned -- python infer.py
      /opt/tuned/run python infer.py
      coldwarm pack --save /opt/tuned --ready-url http://127.0.0.1:8000/health \\
          --request http://127.0.0.1:8000/embed --data @input.json -- python serve.py
    """
    from coldwarm import api
    from coldwarm.cli.measuring import measure

    return measure(api.pack, words, **params)
