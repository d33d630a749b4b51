from pathlib import Path
from typing import Any

import click

from coldwarm.cli import options, reading

FORMATS = (
    *("markdown", "csv", "junit", "prometheus"),
    *("github-benchmark", "bencher", "pytorch-v3", "pyperf"),
)


@click.command("export")
@click.argument("source", type=options.PATH)
@click.option("--format", "form", required=True, type=click.Choice(FORMATS), help="For which tool.")
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help="Write it to this file.")
@click.option("--require-hit", is_flag=True, help="In junit, fail every verdict but hit.")
@options.using(reading.HISTORY)
def command(source: Path, form: str, output: Path | None, require_hit: bool, **params: Any) -> None:
    """Export a result file, or a store's newest run, to standard output or a file.

    Of a store, csv holds every run, and markdown, junit and prometheus add what `check` says.
    Of a result file that was made with --against, they add its judgement.

    \b
    Examples:
      coldwarm export result.json --format markdown >> "$GITHUB_STEP_SUMMARY"
      coldwarm export nightly/ --format prometheus -o textfiles/coldwarm.prom
      coldwarm export nightly/ --format csv -o history.csv
    """
    from coldwarm.history import against
    from coldwarm.report.exports import junit, markdown, prometheus, spreadsheet, trackers
    from coldwarm.results import outputs
    from coldwarm.results.source import scan

    file_formats = {
        "markdown": outputs.MARKDOWN,
        "csv": outputs.CSV,
        "junit": outputs.JUNIT,
        "prometheus": outputs.PROMETHEUS,
    }
    reading.check_output(output, file_formats.get(form, outputs.JSON), source)
    run, gate = reading.open_source(source, **params)
    for gap in gate.history.gaps if gate else []:
        reading.warn(f"The newest run is in doubt: {gap.detail}")
    judgement = None
    if form in ("markdown", "junit", "prometheus"):
        judgement = gate.judge() if gate else against.judge(run)
    if form == "csv" and gate:
        chosen = {stored.stamp.path for stored in gate.history.runs}
        runs = scan(source, lambda _: None)  # Damaged files were named when the store was opened.
        text = spreadsheet.csv_text(each for stamp, each in runs if stamp.path in chosen)
    elif form == "csv":
        text = spreadsheet.csv_text([run])
    elif form == "markdown":
        text = markdown.markdown(run, judgement)
    elif form == "junit":
        text = junit.junit(run, judgement, require_hit)
    elif form == "prometheus":
        text = prometheus.prometheus(run, judgement)
    else:  # Each tracker's function has the name of its format.
        text = getattr(trackers, form.replace("-", "_"))(run)
    reading.emit(text, output)
