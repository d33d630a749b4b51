"""coldwarm report"""

from pathlib import Path
from typing import Any

import click

from coldwarm.cli import reading


@click.command("report", short_help="Write a result or a store as one HTML page.")
@click.argument("source", type=reading.PATH)
@click.option("--html", required=True, type=reading.PATH, metavar="FILE", help="The page to write.")
@reading.history_options
def command(source: Path, html: Path, **options: Any) -> None:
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
    reading.emit(page.render(*reading.open_source(source, **options)), html)
