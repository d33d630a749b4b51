"""Change-point detection: split a history into levels, and tell steps from spikes and drift.

Cuts are proposed generously, by binary segmentation and at large jumps, and then dropped until
each one that is left is significant. A level too short to be believed is a spike.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from coldwarm.judge.statistics import (
    Estimate,
    Floats,
    Ints,
    Levels,
    fit_levels,
    standard_deviation,
    t_quantile,
)

WINDOW = 30  # This many runs count as recent history.
SHORTEST_LEVEL = 3
MOST_SPIKES = 5  # More spikes than this in a window are taken for the noise of the series.
# In a short series, Student's t has tails so wide that they would hide a doubling. A change of
# this size and this many standard errors counts all the same.
GROSS_SIZE, GROSS_ERRORS = math.log(1.5), 10
TWOFOLD = math.log(2)  # This much counts where the noise from run to run is unknown.
_CUT_CHANCE = 5e-5
_STEP_OVER_SLOPE = 3.0  # A step must beat a straight line by this many standard errors.


class ChangePoint(NamedTuple):
    """A step from one level to the next. Values are logarithms."""

    position: int
    before: float
    estimate: Estimate
    sharpness: float  # The step beats a straight line by this many standard errors.
    noise: float
    known: bool  # Somebody has accepted the step.


class Segments(NamedTuple):
    values: Floats
    kept: Ints  # These positions are no spikes.
    steps: list[ChangePoint]

    def spikes(self, first: int = 0) -> Ints:
        spike = np.ones(len(self.values), dtype=bool)
        spike[self.kept] = False
        return first + np.flatnonzero(spike[first:])

    def recent(self) -> Levels:
        """Fit the levels of the last WINDOW runs. The last level predicts the next run."""
        positions = self.kept[-WINDOW:]
        cuts = [step.position for step in self.steps if step.position > positions[0]]
        if len(self.spikes(int(positions[0]))) > MOST_SPIKES:
            positions = np.arange(positions[0], len(self.values))
        groups = np.searchsorted(cuts, positions, side="right")
        sloped = fit_levels(positions, self.values[positions], groups, sloped=True)
        # A flat level lags behind a rise and invites false alarms, so a rise is believed sooner.
        if not -3 < sloped.slope_t < 1.5:
            return sloped
        return fit_levels(positions, self.values[positions], groups, sloped=False)


def segment(values: Floats, known: Collection[int] = ()) -> Segments:
    """Split the values into levels. A new level is certain to begin at each `known` position."""
    fixed = np.array(sorted(p for p in set(known) if 0 < p < len(values)), dtype=np.intp)
    cuts = _prune(values, np.union1d(_propose(values), fixed), fixed)
    edges = np.concatenate(([0], cuts, [len(values)]))
    lengths = np.diff(edges)
    believed = (lengths >= SHORTEST_LEVEL) | np.isin(edges[:-1], fixed)
    if not (len(cuts) and believed.any()):
        return Segments(values, np.arange(len(values)), [])
    kept = np.flatnonzero(np.repeat(believed, lengths))
    fixed = np.searchsorted(kept, fixed)
    cuts = _prune(values[kept], np.cumsum(lengths[believed])[:-1], fixed)
    return Segments(values, kept, _without_drift(values, kept, cuts.tolist(), set(fixed.tolist())))


def _propose(values: Floats) -> Ints:
    if len(values) < 4:
        return np.array([], dtype=np.intp)
    jumps = np.abs(np.diff(values))
    # The median jump is blind to steps and spikes. For Gaussian noise it is 0.954 sigma.
    noise = max(float(np.partition(jumps, len(jumps) // 2)[len(jumps) // 2]) / 0.954, 0.005)
    cuts = (np.flatnonzero(jumps > 3 * math.sqrt(2) * noise) + 1).tolist()
    sums = np.concatenate(([0.0], np.cumsum(values - values[0])))
    spans = list(zip([0, *cuts], [*cuts, len(values)], strict=True))
    while spans:
        start, end = spans.pop()
        if (length := end - start) < 2:
            continue
        left = np.arange(1, length)
        excess = sums[start + 1 : end] - sums[start] - left * (sums[end] - sums[start]) / length
        scores = excess**2 * length / (left * (length - left))
        if scores[best := int(scores.argmax())] > (3.5 * noise) ** 2:
            cuts.append(cut := start + best + 1)
            spans += [(start, cut), (cut, end)]
    return np.array(cuts, dtype=np.intp)


def _prune(values: Floats, cuts: Ints, fixed: Ints) -> Ints:
    """Drop the cuts that the noise explains. Of two neighbours, the weaker goes first."""
    while len(cuts):
        starts = np.concatenate(([0], cuts))
        lengths = np.diff(starts, append=len(values))
        means = np.add.reduceat(values, starts) / lengths
        residuals = values - np.repeat(means, lengths)
        dof = max(len(values) - len(starts), 1)
        noise = standard_deviation(float(residuals @ residuals), dof)
        sizes = np.abs(np.diff(means))
        scores = sizes / (noise * np.sqrt(1 / lengths[1:] + 1 / lengths[:-1]))
        gross = (sizes > GROSS_SIZE) & (scores > GROSS_ERRORS)
        if len(fixed):
            scores[np.isin(cuts, fixed)] = np.inf
        weak = (scores < t_quantile(dof, _CUT_CHANCE)) & ~gross & _local_minima(scores)
        if not weak.any():
            break
        cuts = cuts[~weak]
    return cuts


def _local_minima(scores: Floats) -> NDArray[np.bool_]:
    padded = np.concatenate(([np.inf], scores, [np.inf]))
    minima: NDArray[np.bool_] = (scores < padded[:-2]) & (scores <= padded[2:])
    return minima


def _without_drift(
    values: Floats, kept: Ints, cuts: list[int], fixed: set[int]
) -> list[ChangePoint]:
    """Keep the cuts that beat a straight line, since segmentation turns a slope into stairs."""
    steps: list[ChangePoint] = []
    start = 0
    for cut, end in zip(cuts, [*cuts[1:], len(kept)], strict=False):
        positions = kept[max(start, cut - WINDOW) : min(end, cut + WINDOW)]
        groups = (positions >= kept[cut]).astype(np.intp)
        flat = fit_levels(positions, values[positions], groups, sloped=False)
        sloped = fit_levels(positions, values[positions], groups, sloped=True)
        jump = sloped.step()
        sharpness = jump.difference / jump.error * math.copysign(1, flat.step().difference)
        if sharpness < _STEP_OVER_SLOPE and cut not in fixed:
            continue
        # On a slope, the two means would credit the step with the drift on both its sides.
        fit = sloped if abs(sloped.slope_t) > 3 else flat
        estimate = fit.step()
        before = float(fit.means[0] + fit.slope * (kept[cut] - fit.centres[0]))
        estimate = estimate._replace(error=estimate.error * _autocorrelation_factor(fit.residuals))
        steps.append(
            ChangePoint(int(kept[cut]), before, estimate, sharpness, fit.noise, cut in fixed)
        )
        start = cut
    return steps


def _autocorrelation_factor(residuals: Floats) -> float:
    """Return by how much the error grows because each run resembles its neighbours."""
    squares = float(residuals @ residuals)
    correlation = float(residuals[1:] @ residuals[:-1]) / squares if squares > 1e-12 else 0.0
    correlation = min(max(correlation, 0.0), 0.9)
    return math.sqrt((1 + correlation) / (1 - correlation))
