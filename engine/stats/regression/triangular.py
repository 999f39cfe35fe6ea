"""Cholesky factors and triangular solves for small matrices, in place and without allocating.

Each kernel works on the leading `size` rows and columns, and a factor L fills the lower triangle.
A column that depends on earlier ones is *aliased*: L has zeros on and below its diagonal element,
and solutions have 0 in its place.
"""

import numpy as np

from mcstudy.numeric.jit import leaf, leaf_inline, leaf_reduction
from mcstudy.numeric.lanes import LANES, load, splat, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.elements import Element, Elements, if_above, sqrt, zero

# A Gram matrix holds squares, so rounding hides any part of a column below about 1e-7 of its norm.
GRAM_TOLERANCE = 1e-13
MAX_INFLATION = 1e3  # the Gram matrix's relative error is about 1e-16 times the variance inflation
MIN_SPREAD = 1e-11  # times the total weight and the centre: below it, a column may be all rounding
SMALLEST, LARGEST = 1e-280, 1e280  # for sums of squares


@leaf
def cholesky(gram: Floats, size: int, tolerance: float) -> int:
    """Overwrite the lower triangle of `gram` with L, where LL' = gram, and return the rank.

    A column is aliased if earlier ones leave no more than `tolerance` of its squared norm.
    """
    factor_in_place(gram, size, tolerance)
    rank = 0
    for j in range(size):
        rank += gram[j, j] > 0
    return rank


@leaf_reduction
def factor_in_place(gram: Elements, size: int, tolerance: float) -> None:
    """`cholesky` without the rank, for floats or a stack."""
    for j in range(size):
        pivot = gram[j, j]
        for k in range(j):
            pivot -= gram[j, k] * gram[j, k]
        gram[j, j] = if_above(pivot, tolerance * gram[j, j], sqrt(pivot), 0.0)
        scale = _reciprocal(gram[j, j])
        below = size - 1 - j
        for block in range(below // 4):  # four rows share the loads of row j
            i = np.uintp(j + 1 + 4 * block)
            i1, i2, i3 = i + np.uintp(1), i + np.uintp(2), i + np.uintp(3)
            a, b, c, d = gram[i, j], gram[i1, j], gram[i2, j], gram[i3, j]
            for k in range(j):
                x = gram[j, k]
                a, b, c, d = a - gram[i, k] * x, b - gram[i1, k] * x, c - gram[i2, k] * x, d - gram[i3, k] * x
            gram[i, j], gram[i1, j], gram[i2, j], gram[i3, j] = a * scale, b * scale, c * scale, d * scale
        for row in range(np.uintp(size - below % 4), np.uintp(size)):
            value = gram[row, j]
            for k in range(j):
                value -= gram[row, k] * gram[j, k]
            gram[row, j] = value * scale


@leaf_inline
def _reciprocal(diagonal: Element) -> Element:
    return if_above(diagonal * diagonal, 0.0, 1.0 / diagonal, 0.0)


@leaf
def solve_lower(factor: Floats, size: int, vector: Floats) -> None:
    """Overwrite `vector` with L⁻¹ vector. Its squared norm is then vector' gram⁻¹ vector."""
    for i in range(size):
        value = vector[i]
        for k in range(i):
            value -= factor[i, k] * vector[k]
        vector[i] = value / factor[i, i] if factor[i, i] else 0.0


@leaf
def solve_upper(factor: Floats, size: int, vector: Floats) -> None:
    """Overwrite `vector` with L'⁻¹ vector."""
    for i in range(size - 1, -1, -1):
        value = vector[i] / factor[i, i] if factor[i, i] else 0.0
        vector[i] = value
        for k in range(i):
            vector[k] -= factor[i, k] * value


@leaf
def cholesky_solve(factor: Floats, size: int, vector: Floats) -> None:
    """Overwrite `vector` with gram⁻¹ vector."""
    solve_lower(factor, size, vector)
    solve_upper(factor, size, vector)


@leaf
def invert_lower(factor: Floats, size: int, inverse: Floats) -> None:
    """Fill the C-ordered `inverse` with M = L⁻¹, zeros above the diagonal included. Then gram⁻¹ = M'M."""
    whole = size & -LANES
    for i in range(size if whole else 0):
        scale = _reciprocal(factor[i, i])
        for j in range(0, whole, LANES):
            sums = splat(0.0)
            for k in range(np.uintp(j), np.uintp(i)):
                sums -= factor[i, k] * load(inverse, (k, j))
            store(inverse, (i, j), sums * scale)
        inverse[i, i] = scale
    invert_columns(factor, whole, size, inverse)


@leaf
def invert_columns(factor: Elements, first: int, size: int, inverse: Elements) -> None:
    """The columns of M from `first` on, one at a time, for floats or a stack."""
    for i in range(size):
        scale = _reciprocal(factor[i, i])
        for j in range(np.uintp(first), np.uintp(size)):
            value = zero(inverse)
            for k in range(j, np.uintp(i)):
                value -= factor[i, k] * inverse[k, j]
            inverse[i, j] = value * scale
        inverse[i, i] = scale


@leaf
def cholesky_inverse(factor: Floats, size: int, inverse: Floats) -> None:
    """Fill `inverse` with gram⁻¹."""
    invert_lower(factor, size, inverse)
    for i in range(size):
        for j in range(i + 1):
            total = 0.0
            for k in range(i, size):
                total += inverse[k, i] * inverse[k, j]
            inverse[i, j] = inverse[j, i] = total
