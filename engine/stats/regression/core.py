"""The least-squares core, for one data set.

With a column of ones in X, the other columns and y are first centred, so that timestamps lose no
digits. A well-conditioned problem is then solved from its Gram matrix, in one pass over the rows. Any
other goes through modified Gram-Schmidt on [X y], which is as accurate as Householder QR (Björck 1967).
"""

import math
from typing import NamedTuple

import numpy as np

from mcstudy.numeric.jit import kernel, reduction
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.panels import PANEL_ROWS, add_gram, combine, dot, load_panel
from mcstudy.stats.regression.status import BAD_VALUES, NO_ROWS, OK, OUT_OF_RANGE
from mcstudy.stats.regression.triangular import GRAM_TOLERANCE, cholesky, invert_lower

ALIAS_TOLERANCE = 1e-7  # R's: the share of a column's norm that earlier columns must leave
ROUNDING_TOLERANCE = 1e-14  # the same for the norm before centring, which sets the data's own rounding
_MAX_INFLATION = 1e3  # the Gram matrix's relative error is about 1e-16 times the variance inflation
_SMALLEST, _LARGEST = 1e-280, 1e280  # for sums of squares


class Workspace(NamedTuple):
    """Reusable memory. After a fit, with Z = X - centre[:p], the first four fields describe it."""

    centre: Floats  # (p + 1,): what was taken from each column and from y; zeros without an intercept
    factor: Floats  # (p + 1, p + 1): L, where LL' is the weighted Gram matrix of [Z, y - centre[p]]
    inverse: Floats  # (p, p): M = L⁻¹, so that (Z'WZ)⁻¹ = M'M and row i has leverage w |M z|²
    centred_coef: Floats  # (p,): the fit is centre[p] + Z centred_coef; 0 where aliased
    panel: Floats
    weights: Floats
    line: Floats


class Solution(NamedTuple):
    status: int
    n: int  # rows of positive weight
    rank: int
    intercept: int  # which column is all ones, or -1
    rss: float


@kernel
def workspace(n: int, p: int) -> Workspace:
    """Memory for any number of fits with p columns and at most n rows."""
    rows = min((n + 7) // 8 * 8, PANEL_ROWS)
    return Workspace(
        np.empty(p + 1),
        np.empty((p + 1, p + 1)),
        np.empty((p, p)),
        np.empty(p),
        np.empty((p + 1, rows)),
        np.empty(rows),
        np.empty(rows),
    )


@kernel
def least_squares(X: Floats, y: Floats, w: Floats) -> tuple[Floats, Floats, Floats, Solution]:
    """Coefficients, classical standard errors, residuals and the `Solution`. An empty `w` means 1."""
    n, p = X.shape
    coef, se, residuals, space = np.empty(p), np.empty(p), np.empty(n), workspace(n, p)
    solution = fit_into(X, y, w, space, coef, residuals)
    variance = solution.rss / (solution.n - solution.rank) if solution.n > solution.rank else np.nan
    standard_errors(space.inverse, space.centre, solution.intercept, variance, coef, se)
    return coef, se, residuals, solution


@kernel
def fit_into(X: Floats, y: Floats, w: Floats, space: Workspace, coef: Floats, residuals: Floats) -> Solution:
    """Minimise Σ w (y - X coef)², filling `coef` (NaN where aliased) and `residuals`."""
    n, p = X.shape
    centre, factor, inverse, centred_coef, panel, weights, line = space
    intercept, status, rank = find_intercept(X), OK, p
    used = _factor_gram(X, y, w, intercept, centre, factor, inverse, panel, weights)
    from_gram = used > 0
    if not from_gram:
        status, used, rank = _orthogonalize(X, y, w, intercept, centre, factor)
        if rank < p and intercept > 0:  # centring takes the intercept out of its turn to be aliased
            status, used, rank = _orthogonalize(X, y, w, -intercept, centre, factor)
        if status != OK:
            for j in range(p):
                coef[j] = centred_coef[j] = np.nan
            for i in range(n):
                residuals[i] = np.nan
            return Solution(status, used, 0, intercept, np.nan)
        invert_lower(factor, p, inverse)
    combine(inverse, p, p, factor[p], centred_coef)
    for j in range(p):
        coef[j] = centred_coef[j] if factor[j, j] else np.nan
    if intercept >= 0:
        coef[intercept] += centre[p] - dot(centre, centred_coef, p)
    rss = 0.0
    for start in range(0, n, PANEL_ROWS):
        count = min(n - start, PANEL_ROWS)
        if n > PANEL_ROWS or not from_gram:
            _load(X, y, w, start, count, centre, panel, weights)
        combine(panel, p, count, centred_coef, line)
        rss += _subtract(panel[p], line, weights, count, residuals[start:])
    factor[p, p] = math.sqrt(rss)
    return Solution(OK, used, rank, intercept, rss)


@kernel
def standard_errors(
    root: Floats, centre: Floats, intercept: int, variance: float, coef: Floats, se: Floats
) -> None:
    """Fill `se`, given that the centred coefficients have covariance `variance` root'root."""
    p = len(coef)
    for j in range(p):
        se[j] = 0.0
    at_origin = 0.0
    for k in range(p):
        shift = 0.0
        for j in range(p):
            se[j] += root[k, j] * root[k, j]
            shift += root[k, j] * centre[j]
        at_origin += (root[k, intercept] - shift) ** 2
    if intercept >= 0:
        se[intercept] = at_origin
    for j in range(p):
        se[j] = math.sqrt(variance * se[j]) if coef[j] == coef[j] else np.nan


@kernel
def find_intercept(X: Floats) -> int:
    """The first column of ones, or -1."""
    for j in range(X.shape[1]):
        for i in range(len(X)):
            if X[i, j] != 1.0:
                break
        else:
            return j
    return -1


@kernel
def _load(
    X: Floats, y: Floats, w: Floats, start: int, count: int, centre: Floats, panel: Floats, weights: Floats
) -> int:
    """Fill the panel and its weights. Returns how many are positive, or a negative number for a bad one."""
    p, response, given = X.shape[1], y[start:], w[start:]
    load_panel(X, start, count, centre, panel)
    shift, used = centre[p], 0
    for i in range(count):
        weight = given[i] if len(w) else 1.0
        panel[p, i], weights[i] = response[i] - shift, weight
        used += (weight > 0) - (0 if weight >= 0 else count)
    return used


@reduction
def _centre_panel(panel: Floats, count: int, weights: Floats, intercept: int, centre: Floats) -> None:
    total = 0.0
    for i in range(count):
        total += weights[i]
    for j in range(len(centre)):
        if j != intercept and total > 0:
            mean = 0.0
            for i in range(count):
                mean += weights[i] * panel[j, i]
            centre[j] = mean = mean / total
            for i in range(count):
                panel[j, i] -= mean


@reduction
def _subtract(response: Floats, fitted: Floats, weights: Floats, count: int, residuals: Floats) -> float:
    rss = 0.0
    for i in range(count):
        residuals[i] = residual = response[i] - fitted[i]
        rss += weights[i] * residual * residual
    return rss


@kernel
def _factor_gram(
    X: Floats,
    y: Floats,
    w: Floats,
    intercept: int,
    centre: Floats,
    factor: Floats,
    inverse: Floats,
    panel: Floats,
    weights: Floats,
) -> int:
    """Factor through the Gram matrix. Returns the rows used, or 0 if that would not be accurate."""
    n, p = X.shape
    for j in range(p + 1):
        centre[j] = 0.0
        for k in range(p + 1):
            factor[j, k] = 0.0
    used = 0
    for start in range(0, n, PANEL_ROWS):
        count = min(n - start, PANEL_ROWS)
        positive = _load(X, y, w, start, count, centre, panel, weights)
        if positive < 0:
            return 0
        if used == 0 and intercept >= 0:  # the first rows' means are near enough, or the test below fails
            _centre_panel(panel, count, weights, intercept, centre)
        used += positive
        add_gram(panel, p + 1, count, weights, factor)
    for j in range(p + 1):
        if not _SMALLEST < factor[j, j] < _LARGEST:
            return 0
    cholesky(factor, p + 1, GRAM_TOLERANCE)
    invert_lower(factor, p, inverse)
    for j in range(p):
        norm = precision = 0.0
        for k in range(p):
            norm += factor[j, k] * factor[j, k]
            precision += inverse[k, j] * inverse[k, j]
        spread_is_real = intercept < 0 or factor[j, j] > 1e-11 * abs(centre[j]) * factor[intercept, intercept]
        if not (factor[j, j] and norm * precision < _MAX_INFLATION and spread_is_real):
            return 0
    return used


@reduction
def _orthogonalize(
    X: Floats, y: Floats, w: Floats, intercept: int, centre: Floats, factor: Floats
) -> tuple[int, int, int]:
    """Factor by modified Gram-Schmidt, centring unless `intercept` < 0. Returns status, rows and rank."""
    n, p = X.shape
    columns, weights, raw_norms = np.empty((p + 1, n)), np.empty(n), np.empty(p + 1)
    for j in range(p + 1):
        centre[j] = 0.0
        for k in range(p + 1):
            factor[j, k] = 0.0
    used = _load(X, y, w, n - n, n, centre, columns, weights)  # a literal 0 would be compiled separately
    finite = used >= 0
    for j in range(p + 1):
        for i in range(n):
            finite &= (abs(columns[j, i]) < np.inf) & (weights[i] < np.inf)
    if not finite or used == 0:
        return NO_ROWS if finite else BAD_VALUES, 0, 0
    if intercept >= 0:
        _centre_panel(columns, n, weights, intercept, centre)
    total = 0.0
    for i in range(n):
        total += weights[i]
        weights[i] = math.sqrt(weights[i])
    rank = 0
    for j in range(p + 1):
        norm, nonzero = 0.0, False
        for i in range(n):
            columns[j, i] *= weights[i]
            norm += columns[j, i] * columns[j, i]
            nonzero |= columns[j, i] != 0
        if nonzero and not 1e-24 * _SMALLEST < norm < _LARGEST:
            return OUT_OF_RANGE, used, 0
        left = norm
        raw_norms[j] = rounding = norm + total * centre[j] * centre[j]
        for k in range(j):
            if factor[k, k]:
                factor[j, k] = dot(columns[k], columns[j], n) / factor[k, k]
                multiple, left = factor[j, k] / factor[k, k], 0.0
                rounding += multiple * multiple * raw_norms[k]
                for i in range(n):
                    columns[j, i] -= multiple * columns[k, i]
                    left += columns[j, i] * columns[j, i]
        if j < p and rank < used and left > max(ALIAS_TOLERANCE**2 * norm, ROUNDING_TOLERANCE**2 * rounding):
            factor[j, j] = math.sqrt(left)
            rank += 1
    return OK, used, rank
