"""CSV: one row per figure, and one for a result that has none."""

import csv
import io
from collections.abc import Iterable

from coldwarm.history import metrics, observations
from coldwarm.results.model import Run
from coldwarm.value_text import printable

COLUMNS = (
    *("started", "run_id", "git_commit", "machine", "labels", "id", "framework", "device"),
    *("status", "verdict", "metric", "shape", "method", "unit", "value", "reason"),
)


def csv_text(runs: Iterable[Run]) -> str:
    """Write the runs in the order in which they started."""
    chunks = sorted((run.started, _rows(run)) for run in runs)
    return ",".join(COLUMNS) + "\r\n" + "".join(chunk for _, chunk in chunks)


def _rows(run: Run) -> str:
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    labels = " ".join(f"{key}={value}" for key, value in run.labels.items())
    for result in run.results:
        machine = observations.machine_type(run.machine_of(result))
        about = (run.started, run.run_id, run.git_commit, machine, labels, result.id)
        cells = [_text(cell) for cell in (*about, result.framework, result.device)]
        cells += [result.status, result.verdict or ""]
        figures = metrics.medians(result) if result.status == "ok" else {}
        for metric, value in figures.items():
            how = (_text(metric.shape), _text(metric.how))
            writer.writerow([*cells, metric.name, *how, metric.unit, value, ""])
        if not figures:
            writer.writerow([*cells, "", "", "", "", "", _text(result.reason)])
    return out.getvalue()


def _text(cell: str | None) -> str:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    text = printable(cell or "")
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
