"""The direct plug-in bandwidth of Ruppert, Sheather and Wand (1995), as `KernSmooth::dpill`.

Their notation: σ² is the error variance, and θᵣₛ the mean of m⁽ʳ⁾(x) m⁽ˢ⁾(x) for the regression function m.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcstudy.numeric.elementary import polynomial
from mcstudy.numeric.jit import kernel, plain_int
from mcstudy.numeric.lanes import LANES, splat, store
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats
from mcstudy.stats.options import whole_number
from mcstudy.stats.regression.triangular import GRAM_TOLERANCE, cholesky, cholesky_solve
from mcstudy.stats.smoothing.binned import CUT, MAX_GRID, bin_linearly, binned_fits, convolve
from mcstudy.stats.smoothing.ordering import stable_order
from mcstudy.stats.smoothing.power_sums import powers
from mcstudy.stats.smoothing.sample import as_sample, number, status_of
from mcstudy.stats.smoothing.scans import Data, Indices, columns, gather_row

_TERMS = 5  # of a quartic
_ROOT_PI = math.sqrt(math.pi)
# The Gaussian kernel's constants in the pilot bandwidths: for θ₂₂ by the sign of θ₂₄, and for σ².
_C2_NEGATIVE, _C2_POSITIVE = 3 / (8 * _ROOT_PI), 15 / (16 * _ROOT_PI)
_C3 = 4 * (0.5 + 2 * math.sqrt(2) - 4 / 3 * math.sqrt(3)) / math.sqrt(2 * math.pi)


def dpill(
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    blockmax: int = 5,
    divisor: int = 20,
    trim: float = 0.01,
    proptrun: float = 0.05,
    gridsize: int = 401,
) -> Any:
    """The bandwidth for Gaussian local linear regression that minimises the asymptotic error.

    Pilot quartics are fitted on up to `blockmax` blocks of at least `divisor` observations. A fraction
    `trim` of the data is dropped from each end of x, and `proptrun` of the grid when estimating curvature.
    """
    blockmax = whole_number("blockmax", blockmax, 1, 1000)
    divisor = whole_number("divisor", divisor, _TERMS + 1, 2**62)
    trim, proptrun = number("trim", trim, 0, 0.49), number("proptrun", proptrun, 0, 0.49)
    gridsize = whole_number("gridsize", gridsize, 10, MAX_GRID)
    sample = as_sample(x, y, weights)
    order, out, status = stable_order(sample.x), np.empty(sample.rows), np.empty(sample.rows, np.int8)
    work = partial(
        _dpill_rows, sample.arrays, order, trim, (blockmax, divisor, proptrun, gridsize), out, status
    )
    in_threads(work, sample.rows, 60.0 * sample.n + 300.0 * gridsize)
    sample.checked(status, f"dpill needs {_TERMS + 1} after trimming, in 4 or more of the grid's bins")
    return sample.shaped(out)


@kernel
def _quartic(x: Floats, y: Floats, weights: Floats, gram: Floats, c: Floats) -> tuple[float, float]:
    """The residual sum of squares of a quartic, and the weighted sum of m″ m⁗."""
    middle = 0.5 * (x[0] + x[-1])
    scale = 2.0 / (x[-1] - x[0]) if x[-1] > x[0] else 0.0
    moments, products, eighth = splat(0.0), splat(0.0), 0.0
    for i in range(len(x)):
        lanes, top = powers((x[i] - middle) * scale)
        moments += lanes * weights[i]
        products += lanes * (weights[i] * y[i])
        eighth += top * weights[i]
    store(c, (0,), moments)
    for j in range(_TERMS):
        for k in range(j + 1):
            gram[j, k] = c[j + k] if j + k < LANES else eighth
    mass, first, second = c[0], c[1], c[2]
    store(c, (0,), products)
    cholesky(gram, plain_int(_TERMS), GRAM_TOLERANCE)
    cholesky_solve(gram, plain_int(_TERMS), c)
    rss, coef = 0.0, (c[0], c[1], c[2], c[3], c[4])
    for i in range(len(x)):
        rss += weights[i] * (y[i] - polynomial(coef, (x[i] - middle) * scale)) ** 2
    return rss, (2 * c[2] * mass + 6 * c[3] * first + 12 * c[4] * second) * 24 * c[4] * scale**6


@kernel
def _pilot(x: Floats, y: Floats, weights: Floats, most: int) -> tuple[float, float]:
    """σ² and θ₂₄ from quartics on the number of blocks, up to `most`, with the least Mallows' Cp."""
    n, gram, c = len(x), np.empty((_TERMS, _TERMS)), np.empty(LANES)
    best, finest, variance, theta24 = math.inf, 0.0, 0.0, 0.0
    for blocks in range(most, 0, -1):
        rss = total = 0.0
        for b in range(blocks):
            part = slice(b * (n // blocks), n if b == blocks - 1 else (b + 1) * (n // blocks))
            squares, product = _quartic(x[part], y[part], weights[part], gram, c)
            rss, total = rss + squares, total + product
        finest = rss / (n - _TERMS * blocks) if blocks == most else finest
        cp = rss + 2 * _TERMS * blocks * finest  # Cp, up to a constant and a factor
        if cp <= best:
            best, variance, theta24 = cp, rss / (n - _TERMS * blocks), total / n
    return variance, theta24


@kernel
def _smoother_df(counts: Floats, width: float) -> float:
    """2 tr(S) − tr(SS′) for the binned local linear smoother S with a bandwidth of `width` grid steps."""
    size = len(counts)
    sums, lags, unit = np.empty((6, size)), int(min(CUT * width, size)), 1.0 / min(width, size)
    for m in range(3):
        convolve(counts, lags, 1.0 / width, unit, m, sums[m])
        convolve(counts, lags, math.sqrt(2.0) / width, unit, m, sums[3 + m])  # K²
    df = 0.0
    for g in range(size):
        if counts[g] > 0.0:
            # Observations enter the fit with weights K(u) (a + b u).
            determinant = sums[0, g] * sums[2, g] - sums[1, g] ** 2
            a, b = 1.0 / sums[0, g], 0.0
            if determinant > 0.0:
                a, b = sums[2, g] / determinant, -sums[1, g] / determinant
            df += counts[g] * (2 * a - (a * a * sums[3, g] + 2 * a * b * sums[4, g] + b * b * sums[5, g]))
    return df


@kernel
def _usable(h: float, spacing: float) -> float:
    """Data without noise or without curvature send a pilot bandwidth to 0, infinity or 0 / 0."""
    return max(h, 1.001 * spacing / CUT) if h < math.inf else 1.0


@kernel
def plug_in_bandwidth(
    x: Floats, y: Floats, weights: Floats, blockmax: int, divisor: int, proptrun: float, gridsize: int
) -> float:
    """`dpill` for ascending, trimmed x and positive weights. It standardises all three in place."""
    n = len(x)
    if n <= _TERMS or x[0] == x[-1]:
        return math.nan
    low, width, mass, level = x[0], x[-1] - x[0], 0.0, 0.0
    for i in range(n):
        mass, level = mass + weights[i], level + weights[i] * y[i]
    squares = 0.0
    for i in range(n):
        x[i], y[i], weights[i] = (x[i] - low) / width, y[i] - level / mass, weights[i] * (n / mass)
        squares += weights[i] * y[i] ** 2
    spacing, bins, fits = 1.0 / (gridsize - 1), np.empty((2, gridsize)), np.empty(gridsize)
    bin_linearly(x, y, weights, 0.0, 0.0, spacing, bins)
    variance, theta24 = _pilot(x, y, weights, max(min(n // divisor, blockmax), 1))

    g = ((_C2_NEGATIVE if theta24 < 0 else _C2_POSITIVE) * variance / (abs(theta24) * n)) ** (1 / 7)
    binned_fits(bins, spacing, _usable(g, spacing), plain_int(3), plain_int(2), fits)
    theta22, margin = 0.0, int(proptrun * gridsize)
    for j in range(margin, gridsize - margin):
        theta22 += bins[0, j] * fits[j] ** 2 / n
    if math.isnan(theta22):
        return math.nan

    g = _usable((_C3 * (variance / (theta22 * n)) ** 2) ** (1 / 9), spacing)
    binned_fits(bins, spacing, g, plain_int(1), plain_int(0), fits)
    for j in range(gridsize):
        squares += fits[j] * (fits[j] * bins[0, j] - 2 * bins[1, j])
    residual_df = n - _smoother_df(bins[0], g / spacing)
    variance = squares / residual_df if squares > 0.0 and residual_df > 0.0 else variance
    h = (variance / (2 * _ROOT_PI * theta22 * n)) ** (1 / 5)
    return width * (h if 0.0 < h < math.inf else _usable(h, spacing))


@kernel
def _dpill_rows(
    block: Data, order: Indices, trim: float, settings: Any, out: Floats, status: Any, start: int, stop: int
) -> None:
    data = np.empty((3, order.shape[1]))
    for r in range(start, stop):
        valid, n = gather_row(block, order, r, data)
        out[r] = plug_in_bandwidth(*columns(data, int(trim * n), n - int(trim * n)), *settings)
        status[r] = status_of(valid, not math.isnan(out[r]))
