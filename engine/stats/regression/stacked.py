"""Small, well-conditioned fits and their HC covariances, eight at a time.

Alone, such a fit spends its time starting short loops and waiting for square roots. Only the plain case
is taken here. Each kernel returns the rows that it leaves to the general one: those with a bad value, a
nearly aliased column, a row of leverage 1, or an intercept elsewhere than the first of the eight has it.
"""

import numpy as np

from mcstudy.numeric.jit import kernel, leaf, plain_int
from mcstudy.numeric.lanes import LANES, splat
from mcstudy.stats.arrays import Floats, row_index
from mcstudy.stats.regression import fits
from mcstudy.stats.regression.centring import find_intercept
from mcstudy.stats.regression.elements import Element, Elements, as_stack, if_above, sqrt
from mcstudy.stats.regression.factored import (
    explained,
    fill_totals,
    in_range,
    solve_centred,
    standard_errors,
    uncentre,
    well_conditioned,
)
from mcstudy.stats.regression.panels import add_design_gram, add_gram, clear, combine, read_only
from mcstudy.stats.regression.sandwich import FULL, is_plain, rotate_panel, sandwich_root, weigh_errors
from mcstudy.stats.regression.stacks import Rows, gather, note_unsound, scatter, stack_memory
from mcstudy.stats.regression.triangular import GRAM_TOLERANCE, factor_in_place, invert_columns


@kernel
def fit_stacked(start: int, stop: int, X: Floats, y: Floats, w: Floats, *results: Floats) -> Rows:
    """Fill the arrays of a `WLSFit`."""
    coef, se, fitted, residuals, totals, basis = results
    (_, n, p), one, left, count = X.shape, plain_int(1), np.empty(stop - start, np.intp), plain_int(0)
    flat_X, flat_basis = X.reshape(len(X), n * p), basis.reshape(len(basis), (fits.INVERSE + p) * p)
    panel, small = stack_memory(p + 3, n), stack_memory(fits.INVERSE + p + 3, p)
    summary, factor = stack_memory(1, fits.TOTALS), as_stack(stack_memory(p + 1, p + 1))
    columns, vectors, own_totals = as_stack(panel), as_stack(small), as_stack(summary)[0]
    centre, centred_coef = vectors[fits.CENTRE], vectors[fits.CENTRED_COEF]
    inverse = vectors[fits.INVERSE : -3]
    own_coef, own_se, verdict = vectors[-3], vectors[-2], small[-1]
    panel[-1].fill(1.0)
    for first in range(start, stop, LANES):
        gather(flat_X, first, stop, n, panel)
        gather(y, first, stop, one, panel[p:])
        gather(w, first, stop, one, panel[-1:])
        intercept = find_intercept(X[row_index(X, first)], n // 8 + 1)
        sound, used, level = _centre(columns, intercept, centre)
        clear(factor)
        add_design_gram(
            panel,
            p + 1,
            n * LANES,
            panel[-1],
            intercept,
            X[row_index(X, min(first + LANES, stop - 1))],
            factor,
        )
        sound *= in_range(factor[p, p])
        factor_in_place(factor, p + 1, GRAM_TOLERANCE)
        invert_columns(factor, plain_int(0), p, inverse)
        vectors[-1, 0] = sound * well_conditioned(factor, inverse, centre, intercept)
        solve_centred(factor[p], inverse, centred_coef)
        uncentre(centred_coef, centre, level, intercept, own_coef)
        combine(panel, p, n * LANES, centred_coef, panel[-2])
        rss = _take_residuals(columns, level)
        fill_totals(used, p, intercept, rss, explained(factor[p], factor, intercept), own_totals)
        standard_errors(inverse, centre, intercept, own_totals[fits.DISPERSION], own_coef, own_se)
        if intercept >= 0:
            centred_coef[intercept] += level
        scatter(small, first, stop, flat_basis)
        scatter(small[-3:], first, stop, coef)
        scatter(small[-2:], first, stop, se)
        scatter(panel[p:], first, stop, residuals)
        scatter(panel[-2:], first, stop, fitted)
        scatter(summary, first, stop, totals)
        for r in range(first, min(first + LANES, stop) if intercept < 0 else first):
            verdict[r - first] *= find_intercept(X[row_index(X, r)], one) < 0  # else it was overlooked
        count = note_unsound(verdict, first, stop, left, count)
    return left[:count]


@leaf
def _centre(columns: Elements, intercept: int, centre: Elements) -> tuple[Element, Element, Element]:
    """Returns 1 where the weights and the intercept are as they should be, the rows used, and y's mean."""
    p, weights = len(centre), columns[-1]
    weight = used = faults = level = splat(0.0)
    for i in range(len(weights)):
        gap = columns[intercept, i] - 1.0 if intercept >= 0 else splat(0.0)
        weight, used = weight + weights[i], used + if_above(weights[i], 0.0, 1.0, 0.0)
        faults += if_above(0.0, weights[i], 1.0, gap * gap)
    for j in range(p + 1):
        level = _weighted_sum(columns[j], weights) / weight if 0 <= intercept != j else splat(0.0)
        for i in range(len(weights) if 0 <= intercept != j else 0):
            columns[j, i] -= level
        if j < p:
            centre[j] = level
    return if_above(faults, 0.0, 0.0, 1.0), used, level


@leaf
def _weighted_sum(column: Elements, weights: Elements) -> Element:
    n = len(column)
    a = b = c = d = splat(0.0)
    for quarter in range(n // 4):
        i = 4 * quarter
        a, b = a + weights[i] * column[i], b + weights[i + 1] * column[i + 1]
        c, d = c + weights[i + 2] * column[i + 2], d + weights[i + 3] * column[i + 3]
    for i in range(n & -4, n):
        a += weights[i] * column[i]
    return a + b + c + d


@leaf
def _take_residuals(columns: Elements, level: Element) -> Element:
    """The last columns are y, the fit and the weights. They become residuals and fitted values."""
    response, line, weights, rss = columns[-3], columns[-2], columns[-1], splat(0.0)
    for i in range(len(response)):
        response[i] = residual = response[i] - line[i]
        line[i] += level
        rss += weights[i] * residual * residual
    return rss


@kernel
def robust_stacked(start: int, stop: int, power: int, corrected: bool, *arrays: Floats) -> Rows:
    """Fill `se` and `roots`."""
    X, w, residuals, basis, totals, se, roots = arrays
    (_, n, p), one, left, count = X.shape, plain_int(1), np.empty(stop - start, np.intp), plain_int(0)
    flat_X, flat_basis = X.reshape(len(X), n * p), basis.reshape(len(basis), (fits.INVERSE + p) * p)
    flat_roots, flat_totals = roots.reshape(len(roots), p * p), read_only(totals)
    given, found = stack_memory(fits.INVERSE + p, p), stack_memory(2 * p + 1, p)
    panel, summary, verdict = stack_memory(p + 3, n), stack_memory(1, fits.TOTALS), np.empty(LANES)
    columns, own_basis, vectors = as_stack(panel), as_stack(given), as_stack(found)
    own_totals = as_stack(summary)[0]
    centre, inverse = own_basis[fits.CENTRE], own_basis[fits.INVERSE :]
    own_roots, meat, own_se = vectors[:p], vectors[p:-1], vectors[-1]
    norms, errors, weights = panel[p], panel[-2], panel[-1]
    weights.fill(1.0)
    for first in range(start, stop, LANES):
        gather(flat_X, first, stop, n, panel)
        gather(residuals, first, stop, one, panel[-2:])
        gather(w, first, stop, one, panel[-1:])
        gather(flat_basis, first, stop, one, given)
        gather(flat_totals, first, stop, one, summary)
        intercept, used = int(totals[first, fits.INTERCEPT]), own_totals[fits.N]
        for r in range(first, min(first + LANES, stop)):
            verdict[r - first] = is_plain(totals, r, p) and totals[r, fits.INTERCEPT] == intercept
        for j in range(p):
            for i in range(n if 0 <= intercept != j else 0):
                columns[j, i] -= centre[j]
        rotate_panel(inverse, n * LANES, panel)
        if weigh_errors(norms, read_only(weights), n * LANES, power, errors):
            for i in range(n * LANES):
                verdict[i % LANES] *= norms[i] * weights[i] < FULL
        clear(meat)
        add_gram(panel, p, n * LANES, errors, meat)
        sandwich_root(meat, inverse, sqrt(used / (used - float(p))) if corrected else splat(1.0), own_roots)
        standard_errors(own_roots, centre, intercept, splat(1.0), centre, own_se)
        scatter(found, first, stop, flat_roots)
        scatter(found[-1:], first, stop, se)
        count = note_unsound(verdict, first, stop, left, count)
    return left[:count]
