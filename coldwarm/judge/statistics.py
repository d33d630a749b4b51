"""Intervals and tests. Values are logarithms, so that a difference is a ratio."""

import math
import statistics
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

USUAL_NOISE = 0.08  # Two starts of one program differ by about this share.
LEAST_NOISE = 0.002  # Sizes can repeat to the byte, and a test needs some spread.
MOST_PRIOR_DOF = 30  # Other series lend a series at most this many degrees of freedom.


class Estimate(NamedTuple):
    """A difference, its standard error, and that error's degrees of freedom."""

    difference: float
    error: float
    dof: int

    def margin(self, alpha: float) -> float:
        """Return the difference that noise alone exceeds with probability `alpha`, one-sided."""
        return t_quantile(self.dof, alpha) * self.error if self.dof else math.inf

    def ratio_interval(self) -> tuple[float, float] | tuple[None, None]:
        """Return the two-sided 95% confidence interval of the ratio."""
        if not self.dof:
            return None, None
        margin = self.margin(0.025)
        return ratio(self.difference - margin), ratio(self.difference + margin)

    def p_value(self) -> float:
        """Return the one-sided p-value, in the direction of the difference."""
        from scipy.special import stdtr

        return float(stdtr(self.dof, -abs(self.difference) / self.error)) if self.dof else 1


def median(values: Iterable[float | None]) -> float | None:
    """Return the median of the values that are known, or None if there are none."""
    known = [value for value in values if value is not None]
    return float(statistics.median(known)) if known else None


def logs(values: Sequence[float], unit: str) -> Floats:
    """Return the logarithms of these values. A size of 0 counts as one byte."""
    least = 1.0 if unit == "bytes" else 1e-9
    return np.log(np.maximum(np.asarray(values, dtype=np.float64), least))


def ratio(difference: float) -> float:
    return math.exp(min(difference, 700))


@cache
def t_quantile(dof: int, alpha: float) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(dof, alpha))


class Deviation(NamedTuple):
    """The standard deviation of one value, and the degrees of freedom behind it."""

    sd: float
    dof: int


def standard_deviation(sum_of_squares: float, dof: int) -> float:
    return max(math.sqrt(sum_of_squares / max(dof, 1)), LEAST_NOISE)


def pooled_noise(groups: Iterable[Floats], prior: Deviation = Deviation(0.0, 0)) -> Deviation:  # noqa: B008
    """Estimate the noise of groups that differ only in their means."""
    squares, dof = prior.dof * prior.sd**2, prior.dof
    for group in groups:
        squares, dof = squares + float(group.var()) * len(group), dof + len(group) - 1
    return Deviation(standard_deviation(squares, dof), dof)


def difference(old: Floats, new: Floats, noise: Deviation) -> Estimate:
    error = noise.sd * math.sqrt(1 / len(old) + 1 / len(new))
    return Estimate(float(new.mean() - old.mean()), error, noise.dof)


def two_samples(old: Floats, new: Floats) -> Estimate:
    """Compare by Student's t. With three values a side, Welch's has too few degrees of freedom."""
    return difference(old, new, pooled_noise([old, new]))


def paired(old: Floats, new: Floats) -> Estimate:
    """Compare values that were taken in pairs, so that a drift of the machine cancels.

    The mean leaves out the highest and the lowest fifth of the differences, so that a spike moves
    neither it nor its error (Tukey and McLaughlin, 1963).
    """
    differences = np.sort(new - old)
    count, cut = len(differences), len(differences) // 5
    kept = differences[cut : count - cut]
    winsorized = np.clip(differences, kept[0], kept[-1])
    noise = standard_deviation(float(winsorized.var()) * count, count - 1)
    return Estimate(float(kept.mean()), noise * math.sqrt(count) / len(kept), len(kept) - 1)


def benjamini_hochberg(p_values: Sequence[float], rate: float) -> list[bool]:
    """Return which p-values are significant at this false discovery rate."""
    ranked = enumerate(sorted(p_values), 1)
    limit = max((p for rank, p in ranked if p <= rate * rank / len(p_values)), default=-1.0)
    return [p <= limit for p in p_values]


class Levels(NamedTuple):
    """A least-squares fit of one level per group, flat or with a slope that all share."""

    means: Floats
    centres: Floats
    counts: Ints
    slope: float
    spread: float  # This is the positions' sum of squares, or infinite for a flat fit.
    residuals: Floats
    dof: int
    noise: float

    @property
    def slope_t(self) -> float:
        return self.slope * math.sqrt(self.spread) / self.noise if self.slope else 0.0

    def next_value(self, position: int, value: float) -> Estimate:
        """Return how far a new value lies from the last level, with the error of a prediction."""
        ahead = position - float(self.centres[-1])
        error = self.noise * math.sqrt(1 + 1 / self.counts[-1] + ahead**2 / self.spread)
        return Estimate(value - float(self.means[-1]) - self.slope * ahead, error, self.dof)

    def step(self) -> Estimate:
        """Return the step from the first of two levels to the second."""
        apart = float(self.centres[1] - self.centres[0])
        share = 1 / self.counts[0] + 1 / self.counts[1] + apart**2 / self.spread
        difference = float(self.means[1] - self.means[0]) - self.slope * apart
        return Estimate(difference, self.noise * math.sqrt(share), self.dof)


def borrow_noise(fits: Sequence[Levels]) -> list[Levels]:
    """Pool the noise of series that are much alike, by empirical Bayes (Smyth, 2004).

    Thirty runs fix one series' noise only to 13%, which costs both missed steps and false alarms.
    The less alike the series are, the less they borrow.
    """
    from scipy.special import chdtri, digamma, polygamma

    usable = [fit for fit in fits if fit.dof >= 4 and fit.noise > LEAST_NOISE]
    if len(usable) < 8:
        return list(fits)
    halves = np.array([fit.dof for fit in usable]) / 2
    variances = 2 * np.log([fit.noise for fit in usable]) - digamma(halves) + np.log(halves)
    between_series = float(variances.var(ddof=1) - polygamma(1, halves).mean())
    prior_dof = int(2 / max(between_series, 2 / min(MOST_PRIOR_DOF, halves.sum())))
    typical = math.exp(float(variances.mean()))

    def moderated(fit: Levels) -> Levels:
        squares = fit.dof * fit.noise**2
        if fit.dof < 4 or not (
            chdtri(fit.dof, 0.9999) < squares / typical < chdtri(fit.dof, 0.001)
        ):
            return fit  # This series' noise is plainly unlike the others'.
        noise = standard_deviation(squares + prior_dof * typical, fit.dof + prior_dof)
        return fit._replace(noise=noise, dof=fit.dof + prior_dof)

    return [moderated(fit) for fit in fits]


def fit_levels(positions: Ints, values: Floats, groups: Ints, sloped: bool) -> Levels:
    """Fit one level to each group. `groups` holds each value's group, numbered from 0."""
    counts = np.bincount(groups)
    means = np.bincount(groups, values) / counts
    centres = np.bincount(groups, positions) / counts
    residuals, dof = values - means[groups], len(values) - len(counts)
    slope, spread = 0.0, math.inf
    if sloped and dof >= 3:
        offsets = positions - centres[groups]
        spread = float(offsets @ offsets)
        slope = float(offsets @ residuals) / spread
        residuals, dof = residuals - slope * offsets, dof - 1
    noise = standard_deviation(float(residuals @ residuals), dof)
    return Levels(means, centres, counts, slope, spread, residuals, dof, noise)
