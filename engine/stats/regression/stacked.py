"""Small, well-conditioned fits, eight at a time.

Alone, such a fit spends its time starting short loops and waiting for square roots. Only the plain case
is taken here: a bad value, a nearly aliased column or no residual degrees of freedom is left to `core`.
"""

from typing import Any

import numpy as np

from mcstudy.numeric.jit import kernel, leaf, leaf_inline, merged
from mcstudy.numeric.lanes import LANES, if_greater, load, root, splat, store, total
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression import fits
from mcstudy.stats.regression.panels import plain_int
from mcstudy.stats.regression.stacks import (
    Rows,
    centre_column,
    factor_gram,
    fill_errors,
    fill_gram,
    gather,
    new_stack,
    note_unsound,
    scatter,
    worth_stacking,
)
from mcstudy.stats.regression.triangular import GRAM_TOLERANCE, LARGEST, MAX_INFLATION, MIN_SPREAD, SMALLEST


@kernel
def fit_stacked(start: int, stop: int, X: Floats, y: Floats, w: Floats, *results: Floats) -> Rows:
    """Fill the arrays of a `WLSFit`. A design and weights that all rows share are factored once."""
    coef, se, fitted, residuals, totals, basis = results
    (_, n, p), one, left, count = X.shape, plain_int(1), np.empty(stop - start, np.intp), plain_int(0)
    columns, small = new_stack((p + 3, n)), new_stack((2 * p + 2, p + 1))
    vectors, own_totals = new_stack((fits.INVERSE + p + 4, p)), new_stack((fits.TOTALS + 1, one))
    response, line, weights = columns[p], columns[p + 1], columns[p + 2]
    gram, factor, inverse = small[: p + 1], small[p + 1 :], vectors[fits.INVERSE : fits.INVERSE + p]
    centre, centred_coef = vectors[fits.CENTRE], vectors[fits.CENTRED_COEF]
    is_intercept, unit_se, own_coef, own_se = vectors[-4], vectors[-3], vectors[-2], vectors[-1]
    flat_X, flat_basis = X.reshape(len(X), n * p), basis.reshape(len(basis), (fits.INVERSE + p) * p)
    flat_columns, flat_vectors = columns.reshape(-1, LANES), vectors.reshape(-1, LANES)
    summary, verdict = own_totals.reshape(-1, LANES), own_totals[-1, 0]
    weights.fill(1.0)
    sound = weight = scale = splat(0.0)
    for first in range(start, stop, LANES):
        if first == start or len(X) > 1 or len(w) > 1:
            gather(flat_X, first, stop, n, flat_columns)
            gather(w, first, stop, one, weights)
            sound, weight, scale = _centre_design(columns, weights, centre, is_intercept, summary)
            fill_gram(columns, weights, plain_int(0), p, gram)
            factor_gram(gram, p, GRAM_TOLERANCE, factor)
            sound *= _invert_if_accurate(gram, factor, centre, weight, inverse)
            fill_errors(inverse, centre, is_intercept, unit_se)
        gather(y, first, stop, one, response)
        for i in range(n):
            store(line, (i,), load(response, (i,)))
        level = centre_column(response, weights, scale)
        fill_gram(columns, weights, p, p + 1, gram)
        store(summary, (fits.EXPLAINED,), _solve(gram, factor, inverse, is_intercept, weight, centred_coef))
        rss, at_origin = _take_residuals(columns, centred_coef), level
        variance = rss / load(summary, (fits.DF,))
        store(summary, (fits.DEVIANCE,), rss)
        store(summary, (fits.DISPERSION,), variance)
        for j in range(p):
            at_origin -= load(centre, (j,)) * load(centred_coef, (j,))
        for j in range(p):
            store(own_coef, (j,), load(centred_coef, (j,)) + load(is_intercept, (j,)) * at_origin)
            store(centred_coef, (j,), load(centred_coef, (j,)) + load(is_intercept, (j,)) * level)
            store(own_se, (j,), load(unit_se, (j,)) * root(variance))
        scatter(own_coef, first, stop, coef)
        scatter(own_se, first, stop, se)
        scatter(line, first, stop, fitted)
        scatter(response, first, stop, residuals)
        scatter(summary, first, stop, totals)
        scatter(flat_vectors, first, stop, flat_basis)
        store(verdict, (0,), sound * _in_range(load(gram, (p, p))))
        count = note_unsound(verdict, first, stop, left, count)
    return left[:count]


@merged
def fit_alone(
    X: Floats,
    y: Floats,
    w: Floats,
    coef: Floats,
    se: Floats,
    fitted: Floats,
    residuals: Floats,
    totals: Floats,
    basis: Floats,
) -> bool:
    """Fit one data set here if `wls` would, so that the two agree to the last digit; else return False."""
    n, p = X.shape
    if not (p and worth_stacking(n, p)):
        return False
    left = fit_stacked(
        plain_int(0),
        plain_int(1),
        X.reshape(1, n, p),
        y.reshape(1, n),
        w.reshape(1, len(w)),
        coef.reshape(1, p),
        se.reshape(1, p),
        fitted.reshape(1, n),
        residuals.reshape(1, n),
        totals.reshape(1, fits.TOTALS),
        basis.reshape(1, fits.INVERSE + p, p),
    )
    return not len(left)


@leaf_inline
def _in_range(squares: Any) -> Any:
    return if_greater(squares, SMALLEST, if_greater(LARGEST, squares, 1.0, 0.0), 0.0)


@leaf
def _centre_design(
    columns: Floats, weights: Floats, centre: Floats, is_intercept: Floats, summary: Floats
) -> Any:
    """Find each intercept and centre the other columns, filling the totals that do not depend on y.

    Returns 1 where the weights are usable, their sum, and its reciprocal or 0 without an intercept.
    """
    n, p, sound, intercept = len(weights), len(centre), splat(1.0), splat(-1.0)
    weight = used = found = splat(0.0)
    for i in range(n):
        w = load(weights, (i,))
        weight, used, sound = weight + w, used + if_greater(w, 0.0, 1.0, 0.0), if_greater(0.0, w, 0.0, sound)
    for j in range(p):
        ones = 1.0 - found
        for i in range(n):
            gap = load(columns, (j, i)) - 1.0
            ones = if_greater(gap * gap, 0.0, 0.0, ones)
            if i % 32 == 0 and not total(ones):
                break
        store(is_intercept, (j,), ones)
        found, intercept = found + ones, if_greater(ones, 0.0, j, intercept)
    for j in range(p):
        store(centre, (j,), centre_column(columns[j], weights, (found - load(is_intercept, (j,))) / weight))
    store(summary, (fits.N,), used)
    store(summary, (fits.RANK,), splat(p))
    store(summary, (fits.INTERCEPT,), intercept)
    store(summary, (fits.DF,), used - float(p))
    store(summary, (fits.ITERATIONS,), splat(1.0))
    return if_greater(used, p, sound, 0.0), weight, found / weight


@leaf
def _invert_if_accurate(gram: Floats, factor: Floats, centre: Floats, weight: Any, inverse: Floats) -> Any:
    """Fill M = L⁻¹, and return 1 where `core.factor_if_accurate` would accept it."""
    p, sound = len(centre), splat(1.0)
    for i in range(p):
        scale = 1.0 / load(factor, (i, i))
        for j in range(i):
            value = splat(0.0)
            for k in range(j, i):
                value -= load(factor, (i, k)) * load(inverse, (k, j))
            store(inverse, (i, j), value * scale)
        store(inverse, (i, i), scale)
    for j in range(p):
        norm, precision, rounding = load(gram, (j, j)), splat(0.0), MIN_SPREAD * weight * load(centre, (j,))
        for k in range(j, p):
            precision += load(inverse, (k, j)) * load(inverse, (k, j))
        sound = if_greater(MAX_INFLATION, norm * precision, sound * _in_range(norm), 0.0)
        sound = if_greater(
            load(factor, (j, j)), if_greater(rounding, 0.0, rounding, 0.0 - rounding), sound, 0.0
        )
    return sound


@leaf
def _solve(
    gram: Floats, factor: Floats, inverse: Floats, is_intercept: Floats, weight: Any, centred_coef: Floats
) -> Any:
    """Fill y's row of the factor and the coefficients. Returns the sum of `linear.explained_ss`."""
    p, mean, explained = len(centred_coef), splat(0.0), splat(0.0)
    for j in range(p):
        mean += load(is_intercept, (j,)) * load(gram, (p, j))
        value = splat(0.0)
        for k in range(j + 1):
            value += load(inverse, (j, k)) * load(gram, (p, k))
        store(factor, (p, j), value)
    mean /= weight
    for j in range(p):
        value, part = splat(0.0), load(factor, (p, j))
        for k in range(j, p):
            value += load(factor, (p, k)) * load(inverse, (k, j))
            part -= mean * load(is_intercept, (k,)) * load(factor, (k, j))
        store(centred_coef, (j,), value)
        explained += part * part
    return explained


@leaf
def _take_residuals(columns: Floats, centred_coef: Floats) -> Any:
    """Turn the centred y into residuals and its raw copy into fitted values. Returns the weighted RSS."""
    p, rss = len(centred_coef), splat(0.0)
    for j in range(0, p - 1, 2):
        a, b = load(centred_coef, (j,)), load(centred_coef, (j + 1,))
        for i in range(columns.shape[1]):
            rest = load(columns, (p, i)) - a * load(columns, (j, i)) - b * load(columns, (j + 1, i))
            store(columns, (p, i), rest)
    odd = load(centred_coef, (p - 1,)) * float(p % 2)
    for i in range(columns.shape[1]):
        residual = load(columns, (p, i)) - odd * load(columns, (p - 1, i))
        store(columns, (p, i), residual)
        store(columns, (p + 1, i), load(columns, (p + 1, i)) - residual)
        rss += load(columns, (p + 2, i)) * residual * residual
    return rss
