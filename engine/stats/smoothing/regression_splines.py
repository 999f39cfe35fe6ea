"""B-spline bases as R's `bs`, and least-squares splines on given knots."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcstudy.numeric.jit import kernel, leaf
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, as_floats, require, row_index
from mcstudy.stats.options import whole_number
from mcstudy.stats.smoothing.bsplines import absorb, back_substitute, basis_values, clear, taylor_piece
from mcstudy.stats.smoothing.curves import Curve, evaluate, piece_of
from mcstudy.stats.smoothing.sample import MISPLACED_KNOTS, OK, TOO_FEW_POINTS, Sample, as_sample, status_of
from mcstudy.stats.smoothing.scans import (
    Data,
    common_level,
    count_below,
    data_set,
    extent,
    quantile,
    weight_of,
)

_MAX_DEGREE, _MAX_KNOTS = 10, 2000


@dataclass(frozen=True)
class RegressionSpline(Curve):
    """`coef` is that of `lm(y ~ bs(x))`: an intercept, then all B-splines but the first."""

    knots: Floats
    boundary: Floats
    coef: Floats
    fitted: Floats
    rss: Any
    status: Any

    @property
    def slopes(self) -> Floats:
        """The slope at the start of each piece."""
        return self.pieces[..., 1]


def bspline_basis(
    x: ArrayLike,
    knots: ArrayLike | None = None,
    df: int | None = None,
    degree: int = 3,
    *,
    intercept: bool = False,
    boundary: ArrayLike | None = None,
) -> Floats:
    """The B-splines at x, on a new last axis; the first is left out unless `intercept`.

    Give the interior `knots`, or the number of columns `df` for knots at quantiles of x. `boundary`
    defaults to the range of x, and the outer polynomials continue beyond it.

    >>> bspline_basis([0, 1, 2, 4], knots=[2], degree=1)
    array([[0. , 0. ],
           [0.5, 0. ],
           [1. , 0. ],
           [0. , 1. ]])
    """
    degree = whole_number("degree", degree, 1, _MAX_DEGREE)
    sample = as_sample(x, x, None)
    breaks, status = _breaks(sample, knots, df, degree + bool(intercept), degree, boundary)
    sample.checked(status, "knots need 2 distinct x, and those at quantiles need one inside the boundary")
    columns = breaks.shape[1] - 2 + degree + bool(intercept)
    out = np.zeros((sample.rows, sample.n, columns))

    def work(start: int, stop: int) -> None:
        _basis_rows(sample.x, breaks, degree, np.empty(degree + 1), out, start, stop)

    in_threads(work, sample.rows, 20.0 * sample.n)
    out[status != OK] = math.nan
    return sample.shaped(out, sample.n, columns)


def regression_spline(
    x: ArrayLike,
    y: ArrayLike,
    knots: ArrayLike | None = None,
    df: int | None = None,
    degree: int = 3,
    weights: ArrayLike | None = None,
    *,
    boundary: ArrayLike | None = None,
) -> RegressionSpline:
    """Least squares on an intercept and `bspline_basis(x, knots, df, degree, boundary=boundary)`."""
    degree = whole_number("degree", degree, 1, _MAX_DEGREE)
    sample = as_sample(x, y, weights)
    breaks, status = _breaks(sample, knots, df, degree, degree, boundary)
    count = breaks.shape[1] - 1
    coef, pieces = np.empty((sample.rows, count + degree)), np.empty((sample.rows, count, degree + 1))
    rss = np.empty(sample.rows)
    work = partial(_fit_rows, sample.arrays, breaks, (coef, pieces, rss, status))
    in_threads(work, sample.rows, 50.0 * sample.n + 200.0 * count)
    checked = sample.checked(status, "some B-splines are not determined; use fewer knots, or move them")
    starts, shaped = as_floats("breaks", breaks[:, :-1]), sample.shaped
    return RegressionSpline(
        breaks=shaped(starts, count),
        pieces=shaped(pieces, count, degree + 1),
        knots=shaped(breaks[:, 1:-1], count - 1),
        boundary=shaped(breaks[:, ::count], 2),
        coef=shaped(coef, count + degree),
        fitted=shaped(evaluate(starts, as_floats("pieces", pieces), sample.x), sample.n),
        rss=shaped(rss),
        status=checked,
    )


def piecewise_linear(
    x: ArrayLike,
    y: ArrayLike,
    knots: ArrayLike | None = None,
    segments: int | None = None,
    weights: ArrayLike | None = None,
) -> RegressionSpline:
    """A continuous broken line that bends at `knots`, or has `segments` with equal numbers of points.

    >>> piecewise_linear([0, 1, 2, 3, 4], [4, 2, 0, 1, 2], knots=[2]).slopes.round(12)
    array([-2.,  1.])
    """
    if (knots is None) == (segments is None):
        raise ValueError("give either knots or segments")
    df = None if segments is None else whole_number("segments", segments, 1, _MAX_KNOTS)
    return regression_spline(x, y, knots, df, 1, weights)


def _breaks(
    sample: Sample, knots: Any, df: Any, least_df: int, degree: int, boundary: Any
) -> tuple[Floats, NDArray[np.int8]]:
    """Each data set's boundary and interior knots in order, and its status."""
    if knots is not None and df is not None:
        raise ValueError("give knots or df, not both")
    ascending = sample.x[:, :0]
    if df is None:
        interior = as_floats("knots", () if knots is None else knots)
        if interior.ndim > 1 or interior.size > _MAX_KNOTS:
            raise ValueError(f"knots must be a list of up to {_MAX_KNOTS}, but has shape {interior.shape}")
        given, interior = interior, interior.flatten()
        interior.sort()
        if len(interior) and not -math.inf < interior[0] <= interior[-1] < math.inf:
            require("knots", given, np.isfinite(given), "finite")
    else:
        interior = np.empty(whole_number("df", df, least_df, least_df + _MAX_KNOTS) - least_df)
        ascending = np.sort(
            np.where(sample.weights > 0, sample.x, math.inf) if sample.weights.size else sample.x
        )
    breaks, status = np.full((sample.rows, len(interior) + 2), math.nan), np.empty(sample.rows, np.int8)
    breaks[:, 1:-1] = interior
    if boundary is not None:
        ends = as_floats("boundary", boundary)
        if ends.shape != (2,) or not -math.inf < ends[0] < ends[1] < math.inf:
            raise ValueError(f"boundary must be two finite numbers in ascending order, not {boundary!r}")
        breaks[:, 0], breaks[:, -1] = ends
    _place_rows(*sample.arrays, as_floats("x", ascending), degree, breaks, status)
    if not sample.leading and status[0] == MISPLACED_KNOTS:
        cause = "" if df is None else ": ties in x put its quantiles there, so give the knots yourself"
        raise ValueError(
            f"knots must lie strictly between {breaks[0, 0]:g} and {breaks[0, -1]:g}, "
            f"with at most {degree + 1} at one place, but are {breaks[0, 1:-1]}{cause}"
        )
    return breaks, status


@leaf
def _place_rows(
    x: Floats, y: Floats, weights: Floats, ascending: Floats, degree: int, breaks: Floats, status: Any
) -> None:
    """Fill in a boundary that is NaN, and put the knots at quantiles unless `ascending` is empty."""
    for r in range(len(breaks)):
        own, ordered = breaks[r], ascending[row_index(ascending, r)]
        valid, low, high = extent(x[row_index(x, r)], y[row_index(y, r)], weights[row_index(weights, r)])
        if math.isnan(own[0]):
            own[0], own[-1] = low, high
        inside = ordered[count_below(ordered, own[0]) : count_below(ordered, np.nextafter(own[-1], math.inf))]
        enough = own[0] < own[-1] and (len(inside) > 0 or len(ordered) == 0)
        status[r] = status_of(valid, enough)
        for j in range(1, len(own) - 1):
            if len(ordered):
                own[j] = quantile(inside, j / (len(own) - 1)) if len(inside) else math.nan
            if status[r] == OK and not own[max(j - degree - 1, 0)] < own[j] < own[-1]:
                status[r] = MISPLACED_KNOTS


@leaf
def _basis_rows(
    x: Floats, breaks: Floats, degree: int, values: Floats, out: Floats, start: int, stop: int
) -> None:
    dropped = breaks.shape[1] - 1 + degree - out.shape[2]
    for r in range(start, stop):
        piece = 0
        for i in range(x.shape[1]):
            piece = piece_of(breaks[r, :-1], x[r, i], piece)
            basis_values(breaks[r], piece, degree, x[r, i], values)
            for j in range(max(dropped - piece, 0), degree + 1):
                out[r, i, piece + j - dropped] = values[j]


@leaf
def _reduce(data: Data, level: float, breaks: Floats, parts: Floats, band: Floats, values: Floats) -> float:
    """Reduce unsorted data to the triangle `band`, through one for each piece; returns the squares lost."""
    (x, y, weights), width, piece, rss = data, len(values), 0, 0.0
    clear(parts)
    clear(band)
    for i in range(len(x)):
        piece = piece_of(breaks[:-1], x[i], piece)
        basis_values(breaks, piece, width - 1, x[i], values)
        rss += absorb(parts, piece * width, values, y[i] - level, weight_of(weights, i))
    for j in range(len(parts)):
        piece, diagonal = divmod(j, width)
        for m in range(width):
            values[m] = parts[j, m - diagonal] if m > diagonal else np.float64(m == diagonal)
        rss += absorb(band, piece, values, parts[j, width], parts[j, 0])
    return rss


@kernel
def _fit_rows(block: Data, breaks: Floats, out: Any, start: int, stop: int) -> None:
    coef, pieces, rss, status = out
    size, (_, count, width) = coef.shape[1], pieces.shape
    parts, band = np.empty((count * width, width + 1)), np.empty((size, width + 1))
    work = np.empty((2, width))
    for r in range(start, stop):
        data = data_set(block, r)
        own, level = coef[r], common_level(data[1])
        if status[r] == OK:
            rss[r] = _reduce(data, level, breaks[r], parts, band, work[0])
            if not back_substitute(band, own):
                status[r] = TOO_FEW_POINTS
        if status[r] != OK:
            rss[r] = level = math.nan
            own.fill(math.nan)
        for j in range(count):
            taylor_piece(breaks[r], own, j, breaks[r, j], work, pieces[r, j])
            pieces[r, j, 0] += level
        for j in range(1, size):
            own[j] -= own[0]
        own[0] += level
