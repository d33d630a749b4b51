from pathlib import Path
from typing import Any

import click

from coldwarm.cli import options, reading


@click.command("report")
@click.argument("source", type=options.PATH)
@click.option("--html", required=True, type=options.PATH, metavar="FILE", help="The page to write.")
@options.using(reading.HISTORY)
def command(source: Path, html: Path, **params: Any) -> None:
    """Write one page that works offline, from a result file or a store.

    For a store, the page shows the newest run, what `check` says of it, and every series over time.

    \b
    Examples:
      coldwarm report result.json --html report.html
      coldwarm report nightly/ --html report.html
    """
    from coldwarm.report.html import page
    from coldwarm.results import outputs

    reading.check_output(html, outputs.HTML, source)
    reading.emit(page.render(*reading.open_source(source, **params)), html)
