"""A block of responses on one well-conditioned design, which is factored once.

With the orthonormal design Q, a fit is u = Q'Wy and e = y - Qu, and its HC variances are fixed
combinations of e². Eight responses go at a time. Each kernel returns the rows that it leaves undone.
"""

import math

import numpy as np

from mcstudy.numeric.jit import kernel, leaf, leaf_inline, merged, plain_int
from mcstudy.numeric.lanes import LANES, load, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression import fits
from mcstudy.stats.regression.core import factor_by_gram, workspace
from mcstudy.stats.regression.elements import Elements, as_stack, sqrt
from mcstudy.stats.regression.factored import (
    explained,
    fill_totals,
    in_range,
    solve_centred,
    standard_errors,
    uncentre,
)
from mcstudy.stats.regression.panels import combine, load_panel, padded, read_only
from mcstudy.stats.regression.sandwich import is_plain, rotate_panel, weigh_errors
from mcstudy.stats.regression.stacks import Rows, note_unsound, scatter, stack_memory, worth_stacking
from mcstudy.stats.regression.windows import load_lines, load_squares, overlap_last, products, take_residuals

CLASSICAL = -1  # in place of an HC power


def shares_design(rows: int, X: Floats, w: Floats) -> bool:
    """For a block. One of a single row goes the way of a larger one: an axis that was added has stride 0."""
    designs, n, p = X.shape
    if designs > 1 or len(w) > 1 or (rows < 2 and (X.strides[0] or (w.size and w.strides[0]))):
        return False
    return n >= LANES and (rows >= LANES or (rows > 0 and worth_stacking(n, p)))


@kernel
def fit_shared(start: int, stop: int, power: int, corrected: bool, *arrays: Floats) -> Rows:
    """Fill the arrays of a `WLSFit`, with classical or HC standard errors."""
    X, y, w, coef, se, fitted, residuals, totals, basis = arrays
    (_, n, p), count = X.shape, plain_int(0)
    left, space = np.arange(start, stop), workspace(n, p)
    centre, factor, inverse = space.centre, space.factor, space.inverse
    any_y = residuals[start]
    for i in range(n):
        any_y[i] = i
    used, intercept = factor_by_gram(X[0], read_only(any_y), w[0], space)
    if used <= p:
        return left
    pattern, unit_se = np.empty((fits.INVERSE + p, p)), np.empty(p)
    fits.keep_basis(centre, centre, inverse, used <= p, pattern)
    standard_errors(inverse, centre, intercept, 1.0, centre[:p], unit_se)
    panel, lines = _lay_out(X[0], w[0], read_only(pattern))
    rotated, weights, pulls, scales = panel[:p], panel[p + 1], panel[p + 2 : -p], panel[-p:]
    if power != CLASSICAL and _fill_scales(panel, read_only(pattern), intercept, used, power, corrected):
        return left
    small, summary = stack_memory(6, p), stack_memory(1, fits.TOTALS)
    vectors, own_totals, anchor = as_stack(small), as_stack(summary)[0], _heaviest(w[0])
    projection, centred_coef, own_coef, own_se = vectors[0], vectors[1], vectors[2], vectors[3]
    level, sound = vectors[4], vectors[5]
    # The same by lane. Inside the loop, each slice would cost an atomic count of references.
    projections, centred_coefs, coefs, errors = small[0], small[1], small[2:], small[3:]
    levels, verdicts = small[4], small[5]
    for first in range(start, stop, LANES):
        load_lines(y, first, stop, anchor if intercept >= 0 else -1, levels, lines)
        products(pulls, lines, projection)
        rss = take_residuals(
            rotated, weights, projections, levels, first, stop, lines, power != CLASSICAL, fitted, residuals
        )
        model_ss = explained(projection, factor, intercept)
        fill_totals(float(used), p, intercept, rss, model_ss, own_totals)
        solve_centred(projection, inverse, centred_coef)
        uncentre(centred_coef, centre, level[0], intercept, own_coef)
        if intercept >= 0:
            centred_coef[intercept] += level[0]
        if power == CLASSICAL:
            sigma = sqrt(own_totals[fits.DISPERSION])
            for j in range(p):
                own_se[j] = sigma * unit_se[j]
        else:
            _robust_errors(scales, lines, own_se)
        sound[0] = in_range(rss + model_ss)
        _copy_basis(pattern, centred_coefs, first, stop, basis)
        scatter(coefs, first, stop, coef)
        scatter(errors, first, stop, se)
        scatter(summary, first, stop, totals)
        count = note_unsound(verdicts, first, stop, left, count)
    return left[:count]


@kernel
def robust_shared(start: int, stop: int, power: int, corrected: bool, *arrays: Floats) -> Rows:
    """Fill `se` for fits that have been made."""
    X, w, residuals, basis, totals, se = arrays
    p, left, count = X.shape[2], np.arange(start, stop), plain_int(0)
    for model in range(len(totals)):
        if is_plain(totals, model, p):
            break
    else:
        return left
    intercept, used = int(totals[model, fits.INTERCEPT]), int(totals[model, fits.N])
    panel, lines = _lay_out(X[0], w[0], basis[model])
    if _fill_scales(panel, basis[model], intercept, used, power, corrected):
        return left
    small = stack_memory(1, p)
    scales, own_se = panel[-p:], as_stack(small)[0]
    for first in range(start, stop, LANES):
        load_squares(residuals, first, stop, lines)
        _robust_errors(scales, lines, own_se)
        scatter(small, first, stop, se)
        for r in range(first, min(first + LANES, stop)):
            left[count] = r
            count += not (is_plain(totals, r, p) and se[r, 0] < np.inf)
    return left[:count]


@kernel
def _lay_out(X: Floats, w: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """The panel [Q', |q|², w, Q'W] with p spare rows, and memory for eight lines."""
    (n, p), length = X.shape, padded(len(X))
    memory = stack_memory(3 * p + 2 + LANES, length // LANES)
    panel, weights = memory[:-LANES], memory[p + 1]
    centre = memory[-1]  # a writable copy, as `load_panel` is compiled for that
    for j in range(p):
        centre[j] = basis[fits.CENTRE, j]
    load_panel(X, plain_int(0), n, centre, panel)
    for i in range(n):
        weights[i] = w[i] if len(w) else 1.0
    overlap_last(panel[: p + 2], n)
    rotate_panel(basis[fits.INVERSE :], length, panel)
    for j in range(p):
        for i in range(length):
            panel[p + 2 + j, i] = panel[j, i] * weights[i]
    return panel, memory[-LANES:]


@kernel
def _fill_scales(panel: Floats, basis: Floats, intercept: int, used: int, power: int, corrected: bool) -> int:
    """Put each variance's multiples of e² in the spare rows. Returns how many rows have leverage 1."""
    centre, inverse, p, length = basis[fits.CENTRE], basis[fits.INVERSE :], basis.shape[1], panel.shape[1]
    line, scale, multiples = panel[p], panel[-1], np.empty(p)
    scale.fill(math.sqrt(used / (used - p)) if corrected else 1.0)
    isolated = weigh_errors(line, read_only(panel[p + 1]), length, power, scale)
    for j in range(p):
        for k in range(p):
            multiples[k] = inverse[k, j]
            for column in range(p if j == intercept else 0):
                multiples[k] -= inverse[k, column] * centre[column]
        combine(panel, p, length, multiples, line)
        for i in range(length):
            panel[2 * p + 2 + j, i] = line[i] * line[i] * scale[i]
    return isolated


@merged
def _heaviest(w: Floats) -> int:
    """An observation that is surely part of the fit."""
    found = 0
    for i in range(len(w)):
        found = i if w[i] > w[found] else found
    return found


@leaf_inline
def _robust_errors(scales: Floats, squares: Floats, se: Elements) -> None:
    products(scales, squares, se)
    for j in range(len(se)):
        se[j] = sqrt(se[j])


@leaf
def _copy_basis(pattern: Floats, centred_coef: Floats, first: int, stop: int, basis: Floats) -> None:
    """The fits' bases differ only in their coefficients."""
    size = pattern.size
    for r in range(first, min(first + LANES, stop)):
        for k in range(0, size if size >= LANES else 0, LANES):
            store(basis, (r, 0, min(k, size - LANES)), load(pattern, (0, min(k, size - LANES))))
        for k in range(size if size < LANES else 0):
            basis[r].flat[k] = pattern.flat[k]
        for j in range(pattern.shape[1]):
            basis[r, fits.CENTRED_COEF, j] = centred_coef[j * LANES + r - first]
