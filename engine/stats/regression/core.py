"""The least-squares core, for one data set.

With a column of ones in X, the other columns and y are first centred. A well-conditioned problem is then
solved from its Gram matrix, in one pass over the rows, and any other by Gram-Schmidt.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from mcstudy.numeric.jit import kernel, leaf_reduction, merged, plain_int
from mcstudy.numeric.lanes import LANES, if_greater, load, splat, to_cache_line, total
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression import fits
from mcstudy.stats.regression.centring import find_intercept, guess_centre, recentre
from mcstudy.stats.regression.factored import (
    explained,
    fill_totals,
    in_range,
    solve_centred,
    standard_errors,
    uncentre,
    well_conditioned,
)
from mcstudy.stats.regression.gram_schmidt import factor_accurately
from mcstudy.stats.regression.panels import (
    PANEL_ROWS,
    add_design_gram,
    clear,
    load_rows,
    padded,
    panel_rows,
    read_only,
    store_within,
)
from mcstudy.stats.regression.status import OK
from mcstudy.stats.regression.triangular import GRAM_TOLERANCE, factor_in_place, invert_lower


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
    space = workspace(n, p)
    solution = fit_into(design, response, weights, space, coef, residuals)
    variance = solution.rss / (solution.n - solution.rank) if solution.n > solution.rank else np.nan
    standard_errors(space.inverse, space.centre, solution.intercept, variance, coef, se)
    return coef, se, residuals, solution


@merged
def fit_into(X: Floats, y: Floats, w: Floats, space: Workspace, coef: Floats, residuals: Floats) -> Solution:
    """Minimise Σ w (y - X coef)² for a C-ordered X, filling `coef` (NaN where aliased) and `residuals`."""
    return fit_with_values(X, y, w, space, coef, residuals[: len(X)], residuals[:0])


@leaf_reduction
def fit_with_values(
    X: Floats, y: Floats, w: Floats, space: Workspace, coef: Floats, residuals: Floats, fitted: Floats
) -> Solution:
    """`fit_into`, which also fills `fitted` unless that is empty."""
    n, p = X.shape
    centre, factor, inverse, centred_coef, panel, weights, _ = space
    (used, intercept), rank = factor_by_gram(X, y, w, space), p
    from_gram = used > 0
    if not from_gram:
        status, used, rank, intercept = factor_accurately(X, y, w, centre, factor)
        if status != OK:
            for vector in (coef, centred_coef, residuals, fitted):
                for i in range(len(vector)):
                    vector[i] = np.nan
            return Solution(status, used, 0, intercept, np.nan)
        invert_lower(factor, p, inverse)
    solve_centred(factor[p], inverse, centred_coef)
    uncentre(centred_coef, centre, centre[p], intercept, coef)
    for j in range(p):
        coef[j] = coef[j] if factor[j, j] else np.nan
    squares, step, first = splat(0.0), panel_rows(n, p), int(intercept == 0)
    for start in range(0, n, step):
        count = min(n - start, step)
        if n > step or not from_gram:
            load_rows(X, y, w, start, count, centre, panel, weights)
        for i in range(0, count, LANES):
            line, weight = splat(centred_coef[0] if first else 0.0), load(weights, (i,))
            for j in range(np.uintp(first), np.uintp(p)):
                line += centred_coef[j] * load(panel, (j, i))
            errors = load(panel, (p, i)) - line
            squares += if_greater(weight, 0.0, weight * errors * errors, 0.0)
            store_within(residuals, start + i, errors)
            store_within(fitted, start + i, line + centre[p])
    rss = total(squares)
    factor[p, p] = math.sqrt(rss)
    return Solution(OK, used, rank, intercept, rss)


@merged
def fill_result(
    X: Floats,
    y: Floats,
    w: Floats,
    space: Workspace,
    coef: Floats,
    se: Floats,
    fitted: Floats,
    residuals: Floats,
    totals: Floats,
    basis: Floats,
) -> None:
    """Fit one data set into the arrays of a `WLSFit`."""
    status, used, rank, intercept, rss = fit_with_values(X, y, w, space, coef, residuals, fitted)
    model_ss = explained(space.factor[-1], space.factor, intercept) if status == OK else np.nan
    fill_totals(float(used), rank, intercept, rss, model_ss, totals)
    if status != OK:
        totals[fits.STATUS] = status
    standard_errors(space.inverse, space.centre, intercept, totals[fits.DISPERSION], coef, se)
    fits.keep_basis(space.centre, space.centred_coef, space.inverse, status != OK, basis)
    if intercept >= 0:
        basis[fits.CENTRED_COEF, intercept] += space.centre[-1]


@leaf_reduction
def _all_ones(column: Floats, count: int) -> bool:
    ones = 0
    for i in range(count):
        ones += column[i] == 1.0
    return ones == count


@merged
def factor_by_gram(X: Floats, y: Floats, w: Floats, space: Workspace) -> tuple[int, int]:
    """Fill the centre, L and M. Returns the rows used, or 0 if this is not accurate, and the intercept."""
    n, p = X.shape
    centre, factor, inverse, _, panel, weights, _ = space
    intercept = find_intercept(X, n // 12 + 1)  # a guess, which the pass over the rows checks
    guess_centre(X, y, w, intercept, centre)
    step = panel_rows(n, p)
    for _attempt in range(2 if n >= p else 0):
        clear(factor)
        used = 0
        for start in range(0, n, step):
            count = min(n - start, step)
            positive = load_rows(X, y, w, start, count, centre, panel, weights)
            if positive < 0 or (intercept >= 0 and not _all_ones(panel[intercept], count)):
                return plain_int(0), intercept
            used += positive
            add_design_gram(
                panel, p + 1, padded(count), weights, intercept, read_only(X[start + count :]), factor
            )
        if intercept < 0 or not recentre(factor, intercept, centre):
            return used if factor_if_accurate(factor, intercept, centre, inverse) else plain_int(0), intercept
    return plain_int(0), intercept


@leaf_reduction
def factor_if_accurate(gram: Floats, intercept: int, centre: Floats, inverse: Floats) -> bool:
    """Turn the Gram matrix of [Z y] into L and fill M. False if it is too ill-conditioned for that."""
    p = len(inverse)
    if not in_range(gram[p, p]):
        return False
    factor_in_place(gram, p + 1, GRAM_TOLERANCE)
    invert_lower(gram, p, inverse)
    return well_conditioned(gram, inverse, centre, intercept) > 0
