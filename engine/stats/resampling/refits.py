"""Least-squares refits from sums over the rows of a `Whitened` fit.

With q a row of the basis and e its residual, a row's terms are the lower triangle of q q', then q e,
then e².
"""

from typing import Any

import numpy as np

from mcstudy.numeric.jit import kernel
from mcstudy.numeric.lanes import LANES, if_greater, load, root, splat, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.resampling.whitening import Whitened

# A refit from sums has a relative error of about 1e-16 / (its smallest pivot). Below this it is redone.
SMALLEST_PIVOT = 1e-5


def term_count(p: int) -> int:
    return (p + 1) * (p + 2) // 2


def row_terms(fit: Whitened) -> Floats:
    """Shape (data sets, n, terms)."""
    columns = [*np.moveaxis(fit.basis, 2, 0), fit.residuals]
    terms = np.empty((term_count(len(columns) - 1), *fit.residuals.shape))
    for j, column in enumerate(columns):
        for k in range(j + 1):
            np.multiply(column, columns[k], out=terms[j * (j + 1) // 2 + k])
    return np.moveaxis(terms, 0, 2)


@kernel
def refit(sums: Floats, coef: Floats, transform: Floats, df: Floats, first: Any, out: Floats) -> None:
    """Put coef + transform δ for `sums[r, b]` in `out[r, :p, first + b]`, or NaN if that would be inaccurate.

    If `out` has 2p rows, the classical standard errors on `df` degrees of freedom follow. Eight
    resamples are solved at once, by Gaussian elimination on their terms.
    """
    p, count = coef.shape[1], sums.shape[1]
    a, inverse = np.empty((p + 1, p + 1, LANES)), np.empty((p, LANES))
    work, result = np.empty((p, LANES)), np.empty((2 * p, LANES))
    for r in range(len(sums)):
        for b in range(0, count, LANES):
            for j in range(p + 1):
                for k in range(j + 1):
                    for lane in range(LANES):
                        a[j, k, lane] = sums[r, min(b + lane, count - 1), j * (j + 1) // 2 + k]
            squares, doubt = load(a, (p, p)), splat(0.0)
            for j in range(p):
                pivot = load(a, (j, j)) if coef[r, j] == coef[r, j] else splat(1.0)  # aliased: all zeros
                doubt = if_greater(pivot, SMALLEST_PIVOT, doubt, np.nan)
                store(inverse, (j,), 1.0 / pivot)
                for i in range(p, j, -1):
                    multiple = load(a, (i, j)) * load(inverse, (j,))
                    for k in range(j + 1, i + 1):
                        store(a, (i, k), load(a, (i, k)) - multiple * load(a, (k, j)))
                    store(a, (i, j), multiple)
            # Now `a` holds the unit triangle of L D L', and its corner the residual sum of squares.
            rss = load(a, (p, p))
            sigma2 = if_greater(SMALLEST_PIVOT * squares, rss, np.nan, rss) / df[r] + doubt
            for j in range(p - 1, -1, -1):
                step = load(a, (p, j))
                for k in range(j + 1, p):
                    step -= load(a, (k, j)) * load(a, (p, k))
                store(a, (p, j), step)
            for j in range(p):
                change, variance = doubt, splat(0.0 * coef[r, j])
                for k in range(p):
                    change += transform[r, j, k] * load(a, (p, k))
                store(result, (j,), coef[r, j] + change)
                if out.shape[1] > p:
                    for k in range(p):
                        solved = splat(transform[r, j, k])
                        for i in range(k):
                            solved -= load(a, (k, i)) * load(work, (i,))
                        store(work, (k,), solved)
                        variance += solved * solved * load(inverse, (k,))
                    store(result, (p + j,), root(variance * sigma2))
            for j in range(out.shape[1]):
                for lane in range(min(LANES, count - b)):
                    out[r, j, np.uint64(first + b + lane)] = result[j, lane]
