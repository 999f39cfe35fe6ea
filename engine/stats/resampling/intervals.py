"""Confidence limits from replicates, which lie along the last axis with NaN for a failed resample.

The definitions are those of chapter 5 of Davison & Hinkley (1997).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.stats.arrays import Floats
from mcstudy.stats.resampling.order_statistics import order_statistics

METHODS = ("normal", "basic", "percentile", "studentized", "bca")
INTERPOLATIONS = ("normal", "linear")

# A replicate this near the estimate, as a share of the replicates' range, is a tie split by rounding.
_TIE = 1e-11


@dataclass(frozen=True)
class BootstrapInterval:
    """Confidence limits; unpacks as `lower, upper`.

    `degenerate`: the replicates do not vary, a limit is infinite, or BCa's corrections are undefined and
    the percentile limits stand in. `extreme`: a limit lies beyond the replicates, so more are needed.
    """

    lower: Any
    upper: Any
    degenerate: Any
    extreme: Any

    def __iter__(self) -> Iterator[Any]:
        return iter((self.lower, self.upper))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, index: int) -> Any:
        return (self.lower, self.upper)[index]


def mean_and_sd(replicates: Floats) -> tuple[Floats, Floats]:
    missing = np.isnan(replicates)
    count: Any = replicates.shape[-1]
    # Measuring from one of the replicates gives equal replicates an SD of exactly 0.
    if failed := missing.any():
        count = count - missing.sum(axis=-1)
        origin = np.take_along_axis(replicates, missing.argmin(axis=-1)[..., None], axis=-1)
    else:
        origin = replicates[..., :1]
    deviations = np.subtract(replicates, origin, order="C")
    if failed:
        deviations[missing] = 0
    with np.errstate(all="ignore"):
        shift = deviations.sum(axis=-1) / count
        scale, squares = scaled_squares(deviations)
        return origin[..., 0] + shift, scale * np.sqrt((squares - count * (shift / scale) ** 2) / (count - 1))


def scaled_squares(values: Floats) -> tuple[Any, Floats]:
    """s and Σ (values / s)² along the last axis. s is 1, or a power of two that keeps the sum in range."""
    squares = np.einsum("...i,...i", values, values)
    if ((squares > 1e-250) & (squares < 1e250)).all():
        return 1.0, squares
    scale = np.ldexp(0.5, np.frexp(np.abs(values).max(axis=-1, initial=0))[1])
    scaled = values / scale[..., None]
    return scale, np.einsum("...i,...i", scaled, scaled)


def bias_correction(replicates: Floats, estimate: Floats) -> Floats:
    """The normal quantile of the share of replicates strictly below the estimate."""
    from scipy.special import ndtri

    spread = np.fmax.reduce(replicates, axis=-1) - np.fmin.reduce(replicates, axis=-1)
    below = replicates < (estimate - _TIE * spread)[..., None]
    with np.errstate(all="ignore"):
        return ndtri(below.sum(axis=-1) / _count(replicates))


def acceleration_from(influence: Floats) -> Floats:
    """BCa's acceleration from influence values along the last axis; 0 if they are all 0."""
    with np.errstate(all="ignore"):
        largest = np.abs(influence).max(axis=-1)
        scaled = influence / largest[..., None]
        squares = scaled * scaled
        return np.where(largest == 0, 0, (squares * scaled).sum(axis=-1) / (6 * squares.sum(axis=-1) ** 1.5))


def normal(replicates: Floats, estimate: Floats, tails: Floats) -> BootstrapInterval:
    """Corrected for the bootstrap's estimate of bias."""
    from scipy.special import ndtri

    mean, sd = mean_and_sd(replicates)
    limits = (2 * estimate - mean)[..., None] + sd[..., None] * ndtri(tails)
    return _interval(limits, ~(sd > 0), np.zeros(sd.shape, bool))


def percentile(replicates: Floats, tails: Floats, interpolation: str) -> BootstrapInterval:
    return _interval(*_quantiles(replicates, tails, interpolation))


def basic(replicates: Floats, estimate: Floats, tails: Floats, interpolation: str) -> BootstrapInterval:
    """The percentile limits reflected in the estimate."""
    limits, flat, extreme = _quantiles(replicates, tails, interpolation)
    return _interval(2 * estimate[..., None] - limits[..., ::-1], flat, extreme)


def studentized(
    replicates: Floats, errors: Floats, estimate: Floats, se: Floats, tails: Floats, interpolation: str
) -> BootstrapInterval:
    """From the quantiles of (replicate − estimate) / its standard error.

    A resample with a standard error of 0 has an infinite pivot. If those fill a tail, that limit is
    infinite: leaving them out would give too short an interval.
    """
    with np.errstate(all="ignore"):
        pivots = (replicates - estimate[..., None]) / errors
        limits, flat, extreme = _quantiles(pivots, tails, interpolation)
        limits = np.where(se[..., None] == 0, 0, limits[..., ::-1] * se[..., None])
    return _interval(estimate[..., None] - limits, flat | (se == 0) | np.isinf(limits).any(axis=-1), extreme)


def bca(
    replicates: Floats, estimate: Floats, acceleration: Floats, tails: Floats, interpolation: str
) -> BootstrapInterval:
    """Percentile limits at tail areas corrected for bias and skewness."""
    from scipy.special import ndtr, ndtri

    z0 = bias_correction(replicates, estimate)
    undefined = ~(np.isfinite(z0) & np.isfinite(acceleration))
    with np.errstate(all="ignore"):
        z = z0[..., None] + ndtri(tails)
        # Past the pole the formula would jump to the other tail.
        adjusted = ndtr(z0[..., None] + z / np.maximum(1 - acceleration[..., None] * z, 0))
    areas = np.where(undefined[..., None], tails, adjusted)
    limits, flat, extreme = _quantiles(replicates, areas, interpolation)
    return _interval(limits, flat | undefined, extreme)


def _quantiles(
    replicates: Floats, areas: Floats, interpolation: str
) -> tuple[Floats, NDArray[np.bool_], NDArray[np.bool_]]:
    """Two quantiles, whether the replicates are all equal, and whether an area lies beyond them."""
    from scipy.special import ndtri

    count = np.maximum(_count(replicates), 1)[..., None]  # without failures, data sets share the ranks
    rank = (count + 1) * areas if interpolation == "normal" else 1 + (count - 1) * areas
    inside = np.minimum(np.maximum(rank, 1), count)
    below = inside.astype(np.intp)
    fraction = inside - below
    if interpolation == "normal":
        z, z_below, z_above = ndtri(np.array([inside, below, below + 1]) / (count + 1))
        fraction = (z - z_below) / (z_above - z_below)
    # In ascending order: the least, the two neighbours of each quantile, and the greatest.
    ranks = np.ones((*below.shape[:-1], 6), np.intp)
    ranks[..., 1:5:2], ranks[..., 2:5:2], ranks[..., 5:] = below, np.minimum(below + 1, count), count
    found = order_statistics(replicates, ranks)
    low, high, varies = found[..., 1:5:2], found[..., 2:5:2], found[..., 0] < found[..., 5]
    limits = np.where((fraction == 0) | np.isinf(low), low, low + fraction * (high - low))
    return limits, ~varies, np.full(varies.shape, (abs(rank - inside) > 1e-9).any(axis=-1))


def _count(replicates: Floats) -> Any:
    missing = np.isnan(replicates)
    return replicates.shape[-1] - (missing.sum(axis=-1) if missing.any() else 0)


def _interval(limits: Floats, degenerate: NDArray[np.bool_], extreme: NDArray[np.bool_]) -> BootstrapInterval:
    return BootstrapInterval(limits[..., 0][()], limits[..., 1][()], degenerate[()], extreme[()])
