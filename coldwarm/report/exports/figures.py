"""The flat list of figures that most formats are made of."""

from collections.abc import Iterator
from typing import NamedTuple

from coldwarm.errors import ColdwarmError
from coldwarm.history import metrics, observations
from coldwarm.history.metrics import Metric
from coldwarm.report.words import plain
from coldwarm.results.model import Result, Run


class Figure(NamedTuple):
    result: Result
    metric: Metric
    value: float  # the median
    samples: list[float]

    @property
    def name(self) -> str:
        return plain(f"{self.result.id} {self.metric.subject}")


def figures(run: Run) -> Iterator[Figure]:
    """Only of results that are ok: a dashboard would show a crash's time as a speed-up.

    Likewise it would show a busy machine's times as a regression.
    """
    for result in run.results:
        if result.status == "ok":
            samples = metrics.samples(result)
            for metric, value in metrics.medians(result).items():
                if metric.unit != "s" or observations.busy(result) is None:
                    yield Figure(result, metric, value, samples[metric])


def some_figures(run: Run) -> list[Figure]:
    """For the readers that reject an empty file."""
    if found := list(figures(run)):
        return found
    raise ColdwarmError(
        f"Run {run.run_id} has no figure to export, since no result in it is ok and unspoiled. "
        "The junit and markdown formats show why."
    )


def scenario_and_name(result: Result) -> tuple[str, str]:
    return result.scenario, f"{result.name}@{result.variant}" if result.variant else result.name
