"""The flat list of figures from which most formats are made."""

from collections.abc import Iterator
from typing import NamedTuple

from coldwarm.errors import ColdwarmError
from coldwarm.history import metrics, observations
from coldwarm.history.metrics import Metric
from coldwarm.results.model import Result, Run
from coldwarm.value_text import printable


class Figure(NamedTuple):
    result: Result
    metric: Metric
    value: float  # This is the median of the samples.
    samples: list[float]

    @property
    def name(self) -> str:
        return printable(f"{self.result.id} {self.metric.subject}")


def figures(run: Run) -> Iterator[Figure]:
    """Yield only sound figures: a dashboard would take a crash or a busy machine for a change."""
    for result in run.results:
        if result.status == "ok":
            samples = metrics.samples(result)
            for metric, value in metrics.medians(result).items():
                if metric.unit != "s" or observations.busy(result) is None:
                    yield Figure(result, metric, value, samples[metric])


def required_figures(run: Run) -> list[Figure]:
    """Return the figures, or fail if there is none, since some tools reject an empty file."""
    if found := list(figures(run)):
        return found
    raise ColdwarmError(
        f"Run {run.run_id} has no figure to export, since each of its results failed, was skipped "
        "or ran on a busy machine. The junit and markdown formats show which."
    )
