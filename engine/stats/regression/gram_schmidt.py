"""Factoring an ill-conditioned design, and finding its aliased columns.

Modified Gram-Schmidt on [X y] is as accurate as Householder QR (Björck 1967).
"""

import math

import numpy as np

from mcstudy.numeric.jit import kernel, leaf_reduction, plain_int
from mcstudy.numeric.lanes import LANES, aligned_zeros, load, splat, store, total
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.centring import find_intercept
from mcstudy.stats.regression.panels import dot, load_rows, padded
from mcstudy.stats.regression.status import BAD_VALUES, NO_ROWS, OK, OUT_OF_RANGE
from mcstudy.stats.regression.triangular import LARGEST, SMALLEST

ALIAS_TOLERANCE = 1e-7  # R's: the share of a column's norm that earlier columns must leave
ROUNDING_TOLERANCE = 1e-14  # the same for the norm before centring, which sets the data's own rounding


@kernel
def factor_accurately(
    X: Floats, y: Floats, w: Floats, centre: Floats, factor: Floats
) -> tuple[int, int, int, int]:
    """Fill `centre` and `factor`. Returns the status, the rows used, the rank and the intercept."""
    n, p = X.shape
    memory, raw_norms = aligned_zeros((p + 2, padded(n))), np.empty(p + 1)
    columns, weights = memory[: p + 1], memory[p + 1]
    status, used, rank, intercept = NO_ROWS, 0, 0, find_intercept(X, plain_int(1))
    for attempt in range(2 if n else 0):
        for j in range(p + 1):
            centre[j] = 0.0
        used = load_rows(X, y, w, plain_int(0), n, centre, columns, weights)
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
    """Centres first, unless `intercept` is -1. Returns the status and the rank."""
    p, n = len(columns) - 1, len(weights)
    bad, weight = 0, 0.0
    for i in range(n):
        weight += weights[i]
    for j in range(p + 1):
        moment = dot(weights, columns[j], n)  # a weight of 0 does not hide a bad value: 0 · ∞ is NaN
        bad += not abs(moment) < np.inf
        centre[j] = moment / weight if 0 <= intercept != j else 0.0
    if bad or used < 0 or not 0 < weight < np.inf:
        return BAD_VALUES if bad or used else NO_ROWS, 0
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
        raw_norms[j] = rounding = norm + weight * shift * shift
        for k in range(p + 1):
            factor[j, k] = 0.0
        product = dot(columns[0], columns[j], n)
        for k in range(j):
            multiple = product / factor[k, k] / factor[k, k] if factor[k, k] else 0.0
            factor[j, k], rounding = multiple * factor[k, k], rounding + multiple * multiple * raw_norms[k]
            product = _subtract(columns, j, k, multiple)
        if (
            j < p
            and rank < used
            and product > max(ALIAS_TOLERANCE**2 * norm, ROUNDING_TOLERANCE**2 * rounding)
        ):
            factor[j, j] = math.sqrt(product)
            rank += 1
    return OK, rank


@leaf_reduction
def _subtract(columns: Floats, j: int, k: int, multiple: float) -> float:
    """Take a multiple of column k from column j, and return the rest's product with column k + 1."""
    sums = splat(0.0)
    for i in range(0, columns.shape[1], LANES):
        rest = load(columns, (j, i)) - multiple * load(columns, (k, i))
        store(columns, (j, i), rest)
        sums += rest * load(columns, (k + 1, i))
    return total(sums)
