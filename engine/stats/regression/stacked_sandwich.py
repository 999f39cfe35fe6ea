"""HC covariances of small fits, eight at a time.

Fits with a status, an aliased column or a row of leverage 1 are left to the general kernels.
"""

from typing import Any

import numpy as np

from mcstudy.numeric.jit import kernel, leaf
from mcstudy.numeric.lanes import LANES, if_greater, load, root, splat, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression import fits
from mcstudy.stats.regression.panels import plain_int, read_only
from mcstudy.stats.regression.sandwich import FULL, MEAT_TOLERANCE
from mcstudy.stats.regression.stacks import (
    Rows,
    factor_gram,
    fill_errors,
    fill_gram,
    gather,
    new_stack,
    note_unsound,
    scatter,
)


@kernel
def robust_stacked(start: int, stop: int, power: int, corrected: bool, *arrays: Floats) -> Rows:
    """Fill `se` and `roots` as `sandwich.row_meat` and `sandwich_root` would."""
    X, w, residuals, basis, totals, se, roots = arrays
    (_, n, p), one, left, count = X.shape, plain_int(1), np.empty(stop - start, np.intp), plain_int(0)
    columns, small = new_stack((2 * p + 3, n)), new_stack((3 * p + 2, p))
    own_basis, own_totals = new_stack((fits.INVERSE + p, p)), new_stack((fits.TOTALS + 1, one))
    design, pull, errors, weights = columns[p : 2 * p], columns[-3], columns[-2], columns[-1]
    meat, factor, own_roots, is_intercept, own_se = (
        small[:p],
        small[p : 2 * p],
        small[2 * p :],
        small[-2],
        small[-1],
    )
    centre, inverse, summary = (
        own_basis[fits.CENTRE],
        own_basis[fits.INVERSE :],
        own_totals.reshape(-1, LANES),
    )
    flat_X, flat_design, verdict = X.reshape(len(X), n * p), design.reshape(-1, LANES), own_totals[-1, 0]
    flat_basis = read_only(basis.reshape(len(basis), (fits.INVERSE + p) * p))
    flat_own_basis = own_basis.reshape(-1, LANES)
    flat_roots, flat_own_roots = roots.reshape(len(roots), p * p), own_roots.reshape(-1, LANES)
    held = new_stack((fits.INVERSE + p, p))
    weights.fill(1.0)
    for first in range(start, stop, LANES):
        if first == start or len(X) > 1:
            gather(flat_X, first, stop, n, flat_design)
        gather(w, first, stop, one, weights)
        gather(read_only(residuals), first, stop, one, errors)
        gather(flat_basis, first, stop, one, flat_own_basis)
        gather(read_only(totals), first, stop, one, summary)
        if len(X) > 1 or _replace_if_changed(own_basis, held) or first == start:
            _rotate(design, centre, inverse, columns, pull)
        sound = _weigh_errors(pull, weights, power, errors)
        fill_gram(columns, errors, plain_int(0), p, meat)
        factor_gram(meat, p, MEAT_TOLERANCE, factor)
        used = load(summary, (fits.N,))
        scale = root(used / (used - float(p))) if corrected else splat(1.0)
        for j in range(p):
            gap = load(summary, (fits.INTERCEPT,)) - float(j)
            store(is_intercept, (j,), if_greater(gap * gap, 0.0, 0.0, 1.0))
            for k in range(p):
                value = splat(0.0)
                for i in range(max(j, k), p):
                    value += load(factor, (i, k)) * load(inverse, (i, j))
                store(own_roots, (k, j), value * scale)
        fill_errors(own_roots, centre, is_intercept, own_se)
        scatter(own_se, first, stop, se)
        scatter(flat_own_roots, first, stop, flat_roots)
        sound = if_greater(load(summary, (fits.STATUS,)), 0.0, 0.0, if_greater(used, p, sound, 0.0))
        store(verdict, (0,), if_greater(p, load(summary, (fits.RANK,)), 0.0, sound))
        count = note_unsound(verdict, first, stop, left, count)
    return left[:count]


@leaf
def _replace_if_changed(basis: Floats, held: Floats) -> bool:
    """Fits of one design share its centre and M, unless the general kernel made one of them."""
    changes = 0
    for j in range(len(basis)):
        for k in range(basis.shape[1] if j != fits.CENTRED_COEF else 0):
            for lane in range(LANES):
                changes += basis[j, k, lane] != held[j, k, lane]
            store(held, (j, k), load(basis, (j, k)))
    return changes > 0


@leaf
def _rotate(design: Floats, centre: Floats, inverse: Floats, rotated: Floats, norms: Floats) -> None:
    """Set `rotated` to q = M (x - centre) for each row x, and `norms` to |q|²."""
    p, n = len(centre), len(norms)
    for j in range(p):
        shift = load(centre, (j,))
        for i in range(n):
            store(rotated, (j, i), load(design, (j, i)) - shift)
    for start in range(0, n, 2):
        other, first_norm, other_norm = min(start + 1, n - 1), splat(0.0), splat(0.0)
        for j in range(p - 1, -1, -1):
            a = b = splat(0.0)
            for k in range(j + 1):
                multiple = load(inverse, (j, k))
                a, b = a + multiple * load(rotated, (k, start)), b + multiple * load(rotated, (k, other))
            store(rotated, (j, start), a)
            store(rotated, (j, other), b)
            first_norm, other_norm = first_norm + a * a, other_norm + b * b
        store(norms, (start,), first_norm)
        store(norms, (other,), other_norm)


@leaf
def _weigh_errors(norms: Floats, weights: Floats, power: int, errors: Floats) -> Any:
    """Replace each e with (w e)² / (1 - leverage) ** `power`. Returns 0 where that divides by zero."""
    sound = splat(1.0)
    for i in range(len(errors)):
        weight = load(weights, (i,))
        score = weight * load(errors, (i,))
        square = score * score
        if power:
            left = 1.0 - weight * load(norms, (i,))
            square /= left * left if power == 2 else left
            sound = if_greater(left, 1 - FULL, sound, 0.0)
        store(errors, (i,), if_greater(weight, 0.0, square, 0.0))
    return sound
