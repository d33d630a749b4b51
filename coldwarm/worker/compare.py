"""Compare two tensors or numbers. A comparison returns what differs, or None."""

import math
from typing import Any

import numpy

from .outputs import Tensor

# An element may be off by this share of itself, plus this share of the tensor's RMS.
TOLERANCES = {
    "float64": 1e-8,
    "complex128": 1e-8,
    "float32": 5e-4,
    "complex64": 5e-4,
    "float16": 1e-2,
    "bfloat16": 5e-2,
}
FLOAT8_TOLERANCE = 0.25
# Rounding averages out, so even narrow types must not be off by a common factor.
SCALE_TOLERANCE = 6e-3
SCALE_NEEDS_ELEMENTS = 512
# Through many layers, a type this coarse leaves a few values further off than its tolerance.
COARSE_TOLERANCE, MOST_OUTLIERS = 1e-2, 0.01
# Two honest draws differ by more than this many standard errors once in 500 million.
DROP_RATE_SIGMAS = 6


def _unpack(leaf: Any) -> tuple[Any, float]:
    """Return the value as an array, and the tolerance of its type."""
    if not isinstance(leaf, Tensor):
        # A Python float is usually the .item() of a float32.
        return numpy.asarray(leaf), 0 if isinstance(leaf, int) else TOLERANCES["float32"]
    narrow = leaf.dtype.startswith("float8")
    return leaf.array(), FLOAT8_TOLERANCE if narrow else TOLERANCES.get(leaf.dtype, 0)


def difference(
    ours: Any, theirs: Any, *, dropout: bool, rtol: float | None, atol: float | None
) -> str | None:
    (got, got_tolerance), (wanted, wanted_tolerance) = _unpack(ours), _unpack(theirs)
    if got.shape != wanted.shape:
        return f"its shape is {got.shape}, not {wanted.shape}"
    got, wanted = got.ravel(), wanted.ravel()
    if dropout:
        if problem := _drop_rates(got, wanted):
            return problem
        kept = (got != 0) & (wanted != 0)
        got, wanted = got[kept], wanted[kept]
    tolerance = max(got_tolerance, wanted_tolerance)
    if not tolerance:
        wrong = int(numpy.count_nonzero(got != wanted))
        return f"{wrong} of {got.size} values differ" if wrong else None
    return _floats(got, wanted, tolerance, rtol, atol)


def deep_difference(ours: Any, theirs: Any, *, through: str | None) -> str | None:
    """Compare the results of a whole model, which may have computed `through` a narrower type."""
    (got, _), (wanted, tolerance) = _unpack(ours), _unpack(theirs)
    tolerance = max(tolerance, TOLERANCES.get(through or "", 0)) if tolerance else 0
    if tolerance < COARSE_TOLERANCE or got.shape != wanted.shape:
        return difference(ours, theirs, dropout=False, rtol=None, atol=None)
    return _floats(got.ravel(), wanted.ravel(), tolerance, None, None, MOST_OUTLIERS)


def _floats(
    got: Any,
    wanted: Any,
    tolerance: float,
    rtol: float | None,
    atol: float | None,
    outliers: float = 0,
) -> str | None:
    """This share of `outliers` is passed over, as long as the error's RMS is within tolerance."""
    wide = numpy.result_type(got, wanted, numpy.float32)
    got, wanted = got.astype(wide, copy=False), wanted.astype(wide, copy=False)
    total = got.size
    finite = numpy.isfinite(got) & numpy.isfinite(wanted)
    if not finite.all():
        if not numpy.array_equal(got[~finite], wanted[~finite], equal_nan=True):
            return "it has NaN or infinity in other places"
        got, wanted = got[finite], wanted[finite]
    if not got.size:
        return None
    size = numpy.abs(wanted)
    relative = tolerance if rtol is None else rtol
    with numpy.errstate(over="ignore"):
        error = numpy.abs(got - wanted)
        floor = relative * _typical(size) if atol is None else atol
        wrong = int(numpy.count_nonzero(error > relative * size + floor))
        if 0 < wrong <= outliers * total and numpy.sqrt(numpy.mean(error * error)) <= floor:
            wrong = 0
    if wrong:
        return f"{wrong} of {total} values differ, by up to {error.max():.3g}"
    narrow = SCALE_TOLERANCE < tolerance < FLOAT8_TOLERANCE and rtol is None and atol is None
    if narrow and numpy.count_nonzero(size) >= SCALE_NEEDS_ELEMENTS:
        scale = float(numpy.abs(got).sum(dtype="float64") / size.sum(dtype="float64"))
        if abs(scale - 1) > SCALE_TOLERANCE:
            return f"its values are {scale:.4f} times those expected"
    return None


def _typical(sizes: Any) -> float:
    """Return the RMS, leaving out values such as a mask's -1e30, which would excuse any error."""
    sample = sizes[:: sizes.size // 65536 + 1].astype("float64")
    sample = sample[sample < 1e8] if (sample < 1e8).any() else sample
    return math.sqrt(float(numpy.mean(sample * sample)))


def _drop_rates(got: Any, wanted: Any) -> str | None:
    """Compare the shares of zeros, by a two-sample binomial test."""
    if not got.size:
        return None
    ours, theirs = (1 - numpy.count_nonzero(values) / got.size for values in (got, wanted))
    pooled = (ours + theirs) / 2
    standard_error = math.sqrt(2 * pooled * (1 - pooled) / got.size)
    if abs(ours - theirs) > DROP_RATE_SIGMAS * standard_error:
        return f"{ours:.1%} of its values are dropped, not {theirs:.1%}"
    return None
