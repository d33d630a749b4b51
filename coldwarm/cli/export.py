"""coldwarm export"""

from pathlib import Path
from typing import Any

import click

from coldwarm.cli import reading

FORMATS = (
    *("markdown", "csv", "junit", "prometheus"),
    *("github-benchmark", "bencher", "pytorch-v3", "pyperf"),
)


@click.command("export", short_help="Write results in another tool's format.")
@click.argument("source", type=reading.PATH)
@click.option("--format", "form", required=True, type=click.Choice(FORMATS), help="For which tool.")
@click.option(
    "-o", "--output", type=reading.PATH, metavar="FILE", help="Replace this file in one step."
)
@click.option("--require-hit", is_flag=True, help="In junit, fail every verdict but hit.")
@reading.history_options
def command(
    source: Path, form: str, output: Path | None, require_hit: bool, **options: Any
) -> None:
    """Export a result file, or a store's newest run, to standard output or a file.

    Of a store, csv holds every run, and markdown, junit and prometheus add what `check` says.

    \b
    Examples:
      coldwarm export result.json --format markdown >> "$GITHUB_STEP_SUMMARY"
      coldwarm export nightly/ --format prometheus -o textfiles/coldwarm.prom
      coldwarm export nightly/ --format csv -o history.csv
    """
    from coldwarm.results import outputs

    kinds = {"markdown": outputs.MARKDOWN, "csv": outputs.CSV, "junit": outputs.JUNIT}
    kinds["prometheus"] = outputs.PROMETHEUS
    reading.check_output(output, kinds.get(form, outputs.JSON), source)
    reading.emit(_text(source, form, require_hit, options), output)


def _text(source: Path, form: str, require_hit: bool, options: dict[str, Any]) -> str:
    from coldwarm.report.exports import junit, markdown, prometheus, table, trackers
    from coldwarm.results.source import scan

    run, gate = reading.open_source(source, **options)
    for gap in gate.history.gaps if gate else []:
        reading.warn(f"The newest run is in doubt: {gap.detail}")
    match form:
        case "csv" if gate:
            chosen = {stored.stamp.path for stored in gate.history.runs}
            runs = scan(source, lambda _: None)  # damage has been named already
            kept = (each for stamp, each in runs if stamp.path in chosen)
            return table.table(kept)
        case "csv":
            return table.table([run])
        case "markdown":
            return markdown.markdown(run, gate.judge() if gate else None)
        case "junit":
            return junit.junit(run, gate.judge() if gate else None, require_hit)
        case "prometheus":
            return prometheus.prometheus(run, gate.judge() if gate else None)
        case "github-benchmark":
            return trackers.github_benchmark(run)
        case "bencher":
            return trackers.bencher(run)
        case "pytorch-v3":
            return trackers.pytorch_v3(run)
        case _:
            return trackers.pyperf(run)
