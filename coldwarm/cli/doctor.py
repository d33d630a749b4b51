from typing import Any

import click

from coldwarm.cli import options

EXAMPLES = """\b
Examples:
  coldwarm doctor
  coldwarm doctor --python paddle=~/envs/paddle/bin/python
"""


@click.command("doctor", epilog=EXAMPLES)
@options.using(options.PLANNING[1:])
def command(**params: Any) -> None:
    """Show what this machine can measure, and what would spoil a measurement."""
    from coldwarm.api import keywords
    from coldwarm.experiments.doctor import examine
    from coldwarm.experiments.session import Session
    from coldwarm.launch.workspace import workspace
    from coldwarm.report import layout

    settings, _ = keywords.take(options.to_keywords(params))
    table = layout.table("", "what", "found", left=3)
    with workspace() as folder:
        for item in examine(Session(folder, settings)):
            layout.add_row(table, *item)
    layout.console().print(table)
