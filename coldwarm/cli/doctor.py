from typing import Any

import click

from coldwarm.cli import options


@click.command("doctor")
@options.using(options.PLANNING, options.CONTAINER, without=options.ONLY)
def command(**params: Any) -> None:
    """Show what this machine can measure, and what would spoil a measurement.

    \b
    Examples:
      coldwarm doctor
      coldwarm doctor --image my-service
      coldwarm doctor --python paddle=~/envs/paddle/bin/python
    """
    from coldwarm.api import keywords
    from coldwarm.experiments.doctor import examine
    from coldwarm.experiments.session import Session
    from coldwarm.launch.workspace import workspace
    from coldwarm.report.terminal.layout import Table, print_elements

    image = params.pop("image")
    settings, _ = keywords.take(options.to_keywords(params))
    with workspace() as folder:
        rows = list(examine(Session(folder, settings), image))
    print_elements([Table(["", "what", "found"], rows, left=3)])
