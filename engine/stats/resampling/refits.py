"""Least-squares refits from sums over the rows of a `Whitened` fit.

With q a row of the basis and e its residual, a row's terms are the lower triangle of q q', then q e,
then e².
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from mcstudy.numeric.jit import kernel, leaf, leaf_inline, plain_int
from mcstudy.numeric.lanes import LANES, aligned_zeros, if_greater, load, root, splat, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.stacks import factor_gram, gather, new_stack

# A refit from sums has a relative error of about 1e-16 / (its smallest pivot). Below this it is redone.
SMALLEST_PIVOT = 1e-5
_MOST_TERMS = 2**24  # in a data set's table; a larger problem is refitted from its rows


@register_jitable
def term_count(p: int) -> int:
    return (p + 1) * (p + 2) // 2


@register_jitable
def fits_a_table(n: int, p: int) -> bool:
    return term_count(p) * n <= _MOST_TERMS


@register_jitable  # called from Python, it gets NumPy's large pages
def row_terms(basis: Floats, residuals: Floats) -> Floats:
    """Shape (data sets, n, terms)."""
    terms = np.empty((len(basis), basis.shape[1], term_count(basis.shape[2])))
    _fill_terms(basis, residuals, terms)
    return terms


@kernel
def _fill_terms(basis: Floats, residuals: Floats, terms: Floats) -> None:
    count, n, p = basis.shape
    for r in range(count):
        for i in range(n):
            for j in range(p + 1):
                value, first = basis[r, i, j] if j < p else residuals[r, i], np.uintp(j * (j + 1) // 2)
                for k in range(np.uintp(j)):
                    terms[r, i, first + k] = value * basis[r, i, k]
                terms[r, i, first + np.uintp(j)] = value * value


@leaf
def solve_stack(gram: Floats, floors: Floats, factor: Floats, coef: Floats) -> None:
    """Fit eight regressions from Gram matrices of [X y]: NaN where a pivot is not above its floor.

    A column of zeros with a negative floor gets 0. `factor` is left with the Cholesky factor, whose first
    p diagonal elements are inverted.
    """
    p, doubt = len(coef), splat(0.0)
    factor_gram(gram, p + 1, 0.0, factor)
    for j in range(p):
        diagonal = load(factor, (j, j))
        doubt = if_greater(diagonal * diagonal, load(floors, (j,)), doubt, np.nan)
        store(factor, (j, j), if_greater(diagonal, 0.0, 1.0 / diagonal, 0.0))
    for j in range(p - 1, -1, -1):
        value = load(factor, (p, j)) + doubt
        for k in range(p - 1, j, -1):
            value -= load(factor, (k, j)) * load(coef, (k,))
        store(coef, (j,), value * load(factor, (j, j)))


@kernel
def refit(sums: Floats, coef: Floats, transform: Floats, df: Floats, first: Any, out: Floats) -> None:
    """Put coef + transform δ for `sums[r, b]` in `out[r, :p, first + b]`, or NaN if that would be inaccurate.

    If `out` has 2p rows, the classical standard errors on `df` degrees of freedom follow.
    """
    p, count = coef.shape[1], sums.shape[1]
    gram, factor, terms = (
        new_stack((p + 1, p + 1)),
        new_stack((p + 1, p + 1)),
        aligned_zeros((sums.shape[2], LANES)),
    )
    lines = new_stack((plain_int(5), p))
    floors, step, work, result = lines[0], lines[1], lines[2], lines[3:].reshape(2 * p, LANES)
    for r in range(len(sums)):
        own, own_transform = sums[r], transform[r]
        for j in range(p):
            store(floors, (j,), splat(SMALLEST_PIVOT if coef[r, j] == coef[r, j] else -1.0))
        for b in range(0, count, LANES):
            gather(own, b, count, plain_int(1), terms)
            for j in range(p + 1):
                for k in range(j + 1):
                    store(gram, (j, k), load(terms, (j * (j + 1) // 2 + k,)))
            solve_stack(gram, floors, factor, step)
            for j in range(p):
                value = splat(0.0)
                for k in range(p):
                    value += transform[r, j, k] * load(step, (k,))
                store(result, (j,), coef[r, j] + value)
            if out.shape[1] > p:
                _fill_errors(gram, factor, own_transform, df[r], work, result)
            for j in range(out.shape[1]):
                if b + LANES <= count:
                    store(out, (r, j, first + b), load(result, (j,)))
                for lane in range(count - b if b + LANES > count else 0):
                    out[r, j, first + b + lane] = result[j, lane]


@leaf_inline
def _fill_errors(
    gram: Floats, factor: Floats, transform: Floats, df: float, work: Floats, result: Floats
) -> None:
    """After `solve_stack`, put classical standard errors below the p coefficients in `result`."""
    p = len(transform)
    rss = load(factor, (p, p)) * load(factor, (p, p))
    sigma2 = if_greater(SMALLEST_PIVOT * load(gram, (p, p)), rss, np.nan, rss) / df
    for j in range(p):
        variance = 0.0 * load(result, (j,))
        for k in range(p):
            solved = splat(transform[j, k])
            for i in range(k):
                solved -= load(factor, (k, i)) * load(work, (i,))
            solved *= load(factor, (k, k))
            store(work, (k,), solved)
            variance += solved * solved
        store(result, (p + j,), root(variance * sigma2))
