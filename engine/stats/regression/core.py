"""The least-squares core, for one data set.

With a column of ones in X, the other columns and y are first centred, so that timestamps lose no
digits. A well-conditioned problem is then solved from its Gram matrix, in one pass over the rows. Any
other goes through modified Gram-Schmidt on [X y], which is as accurate as Householder QR (Björck 1967).
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from mcstudy.numeric.jit import kernel, leaf_reduction, merged
from mcstudy.numeric.lanes import LANES, aligned_zeros, splat, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression import fits
from mcstudy.stats.regression.panels import (
    PANEL_ROWS,
    add_gram,
    clear,
    combine,
    dot,
    load_panel,
    padded,
    plain_int,
    read_only,
    to_cache_line,
)
from mcstudy.stats.regression.stacked import fit_alone
from mcstudy.stats.regression.status import BAD_VALUES, NO_ROWS, OK, OUT_OF_RANGE
from mcstudy.stats.regression.triangular import (
    GRAM_TOLERANCE,
    LARGEST,
    MAX_INFLATION,
    MIN_SPREAD,
    SMALLEST,
    cholesky,
    invert_lower,
)

ALIAS_TOLERANCE = 1e-7  # R's: the share of a column's norm that earlier columns must leave
ROUNDING_TOLERANCE = 1e-14  # the same for the norm before centring, which sets the data's own rounding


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
    return workspace_in(np.empty(workspace_size(n, p)), n, p)


@register_jitable
def workspace_size(n: int, p: int) -> int:
    return (p + 3) * padded(min(n, PANEL_ROWS)) + padded(2 * (p + 1) ** 2) + LANES


@merged
def workspace_in(memory: Floats, n: int, p: int) -> Workspace:
    """Views of `memory`, for a leaf, which cannot allocate."""
    rows, size = padded(min(n, PANEL_ROWS)), p + 1
    memory = memory[to_cache_line(memory) :]
    lines, small = memory[: (p + 3) * rows].reshape(p + 3, rows), memory[(p + 3) * rows :]
    factor, inverse = small[: size * size].reshape(size, size), small[size * size :][: p * p].reshape(p, p)
    vectors = small[size * size + p * p :]
    return Workspace(
        vectors[:size], factor, inverse, vectors[size : size + p], lines[:size], lines[size], lines[-1]
    )


@kernel
def least_squares(X: Floats, y: Floats, w: Floats) -> tuple[Floats, Floats, Floats, Solution]:
    """Coefficients, classical standard errors, residuals and the `Solution`. An empty `w` means 1."""
    n, p = X.shape
    design, response = read_only(np.ascontiguousarray(X)), read_only(np.ascontiguousarray(y))
    weights, coef, se, residuals = read_only(np.ascontiguousarray(w)), np.empty(p), np.empty(p), np.empty(n)
    totals, basis = np.empty(fits.TOTALS), np.empty((fits.INVERSE + p, p))
    if fit_alone(design, response, weights, coef, se, np.empty(n), residuals, totals, basis):
        used, intercept = int(totals[fits.N]), int(totals[fits.INTERCEPT])
        return coef, se, residuals, Solution(OK, used, p, intercept, totals[fits.DEVIANCE])
    space = workspace(n, p)
    solution = fit_into(design, response, weights, space, coef, residuals)
    variance = solution.rss / (solution.n - solution.rank) if solution.n > solution.rank else np.nan
    standard_errors(space.inverse, space.centre, solution.intercept, variance, coef, se)
    return coef, se, residuals, solution


@leaf_reduction
def fit_into(X: Floats, y: Floats, w: Floats, space: Workspace, coef: Floats, residuals: Floats) -> Solution:
    """Minimise Σ w (y - X coef)² for a C-ordered X, filling `coef` (NaN where aliased) and `residuals`."""
    n, p = X.shape
    centre, factor, inverse, centred_coef, panel, weights, line = space
    intercept, rank = find_intercept(X, n // 12 + 1), p  # a guess, which the pass over the rows checks
    guess_centre(X, y, w, intercept, centre)
    used = _factor_gram(X, y, w, intercept, space)
    from_gram = used > 0
    if not from_gram:
        status, used, rank, intercept = _factor_accurately(X, y, w, centre, factor)
        if status != OK:
            for j in range(p):
                coef[j] = centred_coef[j] = np.nan
            for i in range(n):
                residuals[i] = np.nan
            return Solution(status, used, 0, intercept, np.nan)
        invert_lower(factor, p, inverse)
    at_origin = centre[p]
    for j in range(p):
        value = 0.0
        for k in range(p):
            value += factor[p, k] * inverse[k, j]
        centred_coef[j], coef[j] = value, value if factor[j, j] else np.nan
        at_origin -= centre[j] * value
    if intercept >= 0:
        coef[intercept] += at_origin
    rss = 0.0
    for start in range(0, n, PANEL_ROWS):
        count, out = min(n - start, PANEL_ROWS), residuals[start:]
        if n > PANEL_ROWS or not from_gram:
            _load(X, y, w, start, count, centre, panel, weights)
        combine(panel, p, count, centred_coef, line)
        for i in range(count):
            out[i] = residual = panel[p, i] - line[i]
            rss += weights[i] * residual * residual
    factor[p, p] = math.sqrt(rss)
    return Solution(OK, used, rank, intercept, rss)


@leaf_reduction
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


@leaf_reduction
def find_intercept(X: Floats, stride: int) -> int:
    """The first column that is 1 in every `stride`-th row, or -1."""
    for j in range(X.shape[1]):
        for i in range(0, len(X), stride):
            if X[i, j] != 1.0:
                break
        else:
            return j
    return -1


@leaf_reduction
def guess_centre(X: Floats, y: Floats, w: Floats, intercept: int, centre: Floats) -> None:
    """The median of three rows of positive weight: near enough to the means, and safe from an outlier."""
    n, p = X.shape
    first, middle, last = 0, n // 2, n - 1
    if len(w):
        while first < last and w[first] == 0:
            first += 1
        while first < last and w[last] == 0:
            last -= 1
        middle = (first + last) // 2
        while middle < last and w[middle] == 0:
            middle += 1
    for j in range(p + 1):
        centre[j] = 0.0
        if 0 <= intercept != j and n:
            a, b, c = (X[first, j], X[middle, j], X[last, j]) if j < p else (y[first], y[middle], y[last])
            centre[j] = max(min(a, b), min(max(a, b), c))


@leaf_reduction
def _all_ones(column: Floats, count: int) -> bool:
    ones = 0
    for i in range(count):
        ones += column[i] == 1.0
    return ones == count


@leaf_reduction
def _load(
    X: Floats, y: Floats, w: Floats, start: int, count: int, centre: Floats, panel: Floats, weights: Floats
) -> int:
    """Fill the panel and its weights. Returns how many are positive, or a negative number for a bad one."""
    p, response, given = X.shape[1], y[start:], w[start:]
    load_panel(X, start, count, centre, panel)
    store(panel, (p, padded(count) - LANES), splat(0.0))
    store(weights, (padded(count) - LANES,), splat(0.0))
    shift, used = centre[p], 0
    for i in range(count):
        weight = given[i] if len(w) else 1.0
        panel[p, i], weights[i] = response[i] - shift, weight
        used += (weight > 0) - (0 if weight >= 0 else count)
    return used


@merged
def _factor_gram(X: Floats, y: Floats, w: Floats, intercept: int, space: Workspace) -> int:
    """Factor through the Gram matrix. Returns the rows used, or 0 if that would not be accurate."""
    n, p = X.shape
    centre, factor, inverse, panel, weights = (
        space.centre,
        space.factor,
        space.inverse,
        space.panel,
        space.weights,
    )
    for _ in range(2 if n >= p else 0):
        clear(factor)
        used = 0
        for start in range(0, n, PANEL_ROWS):
            count = min(n - start, PANEL_ROWS)
            positive = _load(X, y, w, start, count, centre, panel, weights)
            if positive < 0 or (intercept >= 0 and not _all_ones(panel[intercept], count)):
                return 0
            used += positive
            add_gram(panel, p + 1, padded(count), weights, factor)
        if intercept < 0 or not _recentre(factor, intercept, centre):
            return used if factor_if_accurate(factor, intercept, centre, inverse) else 0
    return 0


@leaf_reduction
def _recentre(gram: Floats, intercept: int, centre: Floats) -> bool:
    """Move to the weighted means, if the guess was many standard deviations from one of them."""
    weight, far = gram[intercept, intercept], False
    for j in range(len(centre)):
        moment = gram[max(j, intercept), min(j, intercept)]
        if j != intercept and moment * moment > 0.98 * weight * gram[j, j]:
            far = True
            break
    for j in range(len(centre) if far else 0):
        centre[j] += gram[max(j, intercept), min(j, intercept)] / weight if j != intercept else 0.0
    return far


@leaf_reduction
def factor_if_accurate(gram: Floats, intercept: int, centre: Floats, inverse: Floats) -> bool:
    """Turn the Gram matrix of [Z y] into L and fill M. False if it is too ill-conditioned for that."""
    p = len(inverse)
    for j in range(p + 1):
        if not (SMALLEST < gram[j, j] < LARGEST):
            return False
    cholesky(gram, p + 1, GRAM_TOLERANCE)
    invert_lower(gram, p, inverse)
    rounding = MIN_SPREAD * gram[intercept, intercept] if intercept >= 0 else 0.0
    for j in range(p):
        norm = precision = 0.0
        for k in range(p):
            norm += gram[j, k] * gram[j, k]
            precision += inverse[k, j] * inverse[k, j]
        if not (gram[j, j] > rounding * abs(centre[j]) and norm * precision < MAX_INFLATION):
            return False
    return True


@kernel
def _factor_accurately(
    X: Floats, y: Floats, w: Floats, centre: Floats, factor: Floats
) -> tuple[int, int, int, int]:
    """Factor by Gram-Schmidt. Returns the status, the rows used, the rank and the intercept."""
    n, p = X.shape
    memory, raw_norms = aligned_zeros((p + 2, padded(n))), np.empty(p + 1)
    columns, weights = memory[: p + 1], memory[p + 1]
    status, used, rank, intercept = NO_ROWS, 0, 0, find_intercept(X, plain_int(1))
    for attempt in range(2 if n else 0):
        for j in range(p + 1):
            centre[j] = 0.0
        used = _load(X, y, w, plain_int(0), n, centre, columns, weights)
        status, rank = _orthogonalize(
            columns, weights, used, -1 if attempt else intercept, centre, factor, raw_norms
        )
        if status != OK or rank == p or intercept <= 0:  # else centring took the intercept out of its turn
            break
    return status, max(used, 0), rank, intercept


@leaf_reduction
def _orthogonalize(
    columns: Floats,
    weights: Floats,
    used: int,
    intercept: int,
    centre: Floats,
    factor: Floats,
    raw_norms: Floats,
) -> tuple[int, int]:
    """Modified Gram-Schmidt on [X y], after centring unless `intercept` is -1. Returns status and rank."""
    p, n = len(columns) - 1, len(weights)
    bad, weight = 0, 0.0
    for j in range(p + 1):
        for i in range(n):
            bad += not abs(columns[j, i]) < np.inf
    for i in range(n):
        weight += weights[i]
    if bad or used < 0 or not 0 < weight < np.inf:
        return BAD_VALUES if bad or used else NO_ROWS, 0
    for j in range(p + 1):
        centre[j] = dot(weights, columns[j], n) / weight if 0 <= intercept != j else 0.0
    for i in range(n):
        weights[i] = math.sqrt(weights[i])
    rank = 0
    for j in range(p + 1):
        norm, nonzero, shift = 0.0, 0, centre[j]
        for i in range(n):
            columns[j, i] = value = (columns[j, i] - shift) * weights[i]
            norm, nonzero = norm + value * value, nonzero + (value != 0)
        if nonzero and not 1e-20 * SMALLEST < norm < LARGEST:
            return OUT_OF_RANGE, 0
        left = norm
        raw_norms[j] = rounding = norm + weight * shift * shift
        for k in range(p + 1):
            factor[j, k] = 0.0
            if k < j and factor[k, k]:
                factor[j, k] = dot(columns[k], columns[j], n) / factor[k, k]
                multiple, left = factor[j, k] / factor[k, k], 0.0
                rounding += multiple * multiple * raw_norms[k]
                for i in range(n):
                    columns[j, i] = value = columns[j, i] - multiple * columns[k, i]
                    left += value * value
        if j < p and rank < used and left > max(ALIAS_TOLERANCE**2 * norm, ROUNDING_TOLERANCE**2 * rounding):
            factor[j, j] = math.sqrt(left)
            rank += 1
    return OK, rank
