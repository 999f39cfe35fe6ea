"""Cleveland's (1979) robust locally weighted regression, with the conventions of R's `lowess`."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcstudy.numeric.jit import inline, kernel, leaf, leaf_inline, leaf_reduction
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, row
from mcstudy.stats.options import whole_number
from mcstudy.stats.smoothing.ordering import stable_order
from mcstudy.stats.smoothing.sample import as_points, as_sample, number, status_of
from mcstudy.stats.smoothing.scans import Data, Indices, columns, common_level, count_below, gather_row

# The rows of a curve: the x at which a line was fitted, its value, and the curve's slope up to there.
_ANCHOR, _VALUE, _SLOPE = range(3)


def lowess(
    x: ArrayLike,
    y: ArrayLike,
    frac: float = 2 / 3,
    iterations: int = 3,
    delta: float | None = None,
    *,
    weights: ArrayLike | None = None,
    at: ArrayLike | None = None,
    per_row: bool = False,
) -> Any:
    """Fitted values in the order of x, or at the points `at`.

    Each line is fitted to the nearest `frac` of the observations, and `iterations` further rounds weigh
    down large residuals. Within `delta` of a fit, by default 1% of the range of x, values are
    interpolated. Beyond the data, the outermost lines continue.

    >>> lowess([3, 0, 2, 1, 4], [7, 1, 5, 3, 9]).round(12)
    array([7., 1., 5., 3., 9.])
    """
    if number("frac", frac, 0, 1) == 0:
        raise ValueError("frac must be positive, not 0")
    iterations = whole_number("iterations", iterations, 0, 1000)
    gap = math.nan if delta is None else number("delta", delta, 0, math.inf)
    sample = as_sample(x, y, weights)
    shape, points = ((sample.n,), sample.x) if at is None else as_points(at, sample.leading, per_row)
    order, out = stable_order(sample.x), np.empty((sample.rows, points.shape[1]))
    status = np.empty(sample.rows, np.int8)
    work = partial(_lowess_rows, sample.arrays, order, (float(frac), iterations, gap), points, out, status)
    in_threads(work, sample.rows, 30.0 * sample.n * (iterations + 1))
    sample.checked(status, "lowess needs one")
    return sample.shaped(out, *shape)


@inline
def _taper(ratio: float, weight: float) -> float:
    """R rounds a weight to 1 or 0 within a thousandth of either end of its scale."""
    return 1.0 if ratio <= 0.001 else (weight if ratio <= 0.999 else 0.0)


@inline
def _tricube(x: float, at: float, inverse_radius: float) -> tuple[float, float]:
    u = (x - at) * inverse_radius
    return u, _taper(abs(u), (1.0 - abs(u) ** 3) ** 3)


@leaf_reduction
def _local_line(x: Floats, y: Floats, weights: Floats, at: float, least_spread: float) -> tuple[float, float]:
    """The value and slope at `at`. The line is level if x hardly varies, and NaN if no weight is left."""
    radius = max(at - x[0], x[-1] - at)
    inverse_radius = 1.0 / radius if radius > 0.0 else 0.0
    mass = first = second = response = product = 0.0
    for i in range(len(x)):
        u, k = _tricube(x[i], at, inverse_radius)
        k *= weights[i]
        mass += k
        first += k * u
        second += k * u * u
        response += k * y[i]
        product += k * u * y[i]
    centre, mean = first / mass, response / mass
    variance = second / mass - centre * centre
    slope = (
        (product / mass - centre * mean) / variance if math.sqrt(variance) * radius > least_spread else 0.0
    )
    return mean - slope * centre, slope * inverse_radius


@leaf
def _fit_curve(x: Floats, y: Floats, weights: Floats, span: int, delta: float, curve: Floats) -> int:
    """Fit lines at points about `delta` apart; returns how many."""
    n, low, i, count = len(x), 0, 0, 0
    while i < n:
        while low + span < n and x[i] - x[low] > x[low + span] - x[i]:
            low += 1
        after = i + 1
        while after < n and x[after] == x[i]:
            after += 1
        window = slice(low, max(low + span, after))
        value, slope = _local_line(x[window], y[window], weights[window], x[i], 0.001 * (x[-1] - x[0]))
        value = y[i] if math.isnan(value) else value
        curve[_ANCHOR, count], curve[_VALUE, count] = x[i], value
        curve[_SLOPE, count] = curve[_SLOPE, count + 1] = slope
        if count:
            curve[_SLOPE, count] = (value - curve[_VALUE, count - 1]) / (x[i] - curve[_ANCHOR, count - 1])
        count += 1
        reach, i = x[i] + delta, after
        while i + 1 < n and x[i + 1] <= reach:
            i += 1
    return count


@leaf_inline
def _value(curve: Floats, count: int, above: int, at: float) -> float:
    """The curve at a point, given the index of the first anchor that is not below it."""
    j = min(above, count - 1)
    return curve[_VALUE, j] + curve[_SLOPE, above] * (at - curve[_ANCHOR, j])


@kernel
def lowess_sorted(
    x: Floats, y: Floats, weights: Floats, frac: float, iterations: int, delta: float, at: Floats, out: Floats
) -> None:
    """`lowess` at the points `at`, for ascending x and positive weights."""
    n, level = len(x), common_level(y)
    span = min(n, max(2, int(frac * n + 1e-7)))
    curve, centred, robust, errors = np.empty((3, n + 1)), np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        centred[i], robust[i] = y[i] - level, weights[i]
    for iteration in range(iterations + 1):
        count = _fit_curve(x, centred, robust, span, delta, curve)
        if iteration == iterations:
            break
        above, total, size = 0, 0.0, 0.0
        for i in range(n):
            above += curve[_ANCHOR, above] < x[i]
            errors[i] = abs(centred[i] - _value(curve, count, above, x[i]))
            total += errors[i]
            size += abs(centred[i])
        scale = 6.0 * np.median(errors)
        # Most points are fitted exactly: weights from their rounding errors would be noise.
        if scale <= max(1e-7 * total, 1e-14 * size) / n:
            break
        for i in range(n):
            ratio = errors[i] / scale
            robust[i] = weights[i] * _taper(ratio, (1.0 - ratio * ratio) ** 2)
    anchors = curve[_ANCHOR, :count]
    for j in range(len(at)):
        value = level + _value(curve, count, count_below(anchors, at[j]), at[j])
        out[j] = value if abs(at[j]) < math.inf else math.nan


@kernel
def _lowess_rows(
    block: Data, order: Indices, settings: Any, at: Floats, out: Floats, status: Any, start: int, stop: int
) -> None:
    data, (frac, iterations, delta) = np.empty((3, order.shape[1])), settings
    for r in range(start, stop):
        valid, n = gather_row(block, order, r, data)
        status[r] = status_of(valid, n > 0)
        if n > 0:
            gap = 0.01 * (data[0, n - 1] - data[0, 0]) if math.isnan(delta) else delta
            lowess_sorted(*columns(data, 0, n), frac, iterations, gap, row(at, r), out[r])
        else:
            out[r].fill(math.nan)
