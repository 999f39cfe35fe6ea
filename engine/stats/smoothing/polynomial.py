"""One local polynomial fit: from its moments where they are accurate enough, else from the points."""

import math

import numpy as np

from mcstudy.numeric.elementary import as_bits, exp
from mcstudy.numeric.jit import inline, leaf, leaf_inline, leaf_reduction
from mcstudy.numeric.lanes import LANES
from mcstudy.stats.arrays import Floats
from mcstudy.stats.smoothing.scans import Data
from mcstudy.stats.smoothing.shapes import (
    GAUSSIAN,
    MAX_DEGREE,
    UNIFORM,
    Form,
    epanechnikov,
    gaussian_exponent,
)

SIZE = MAX_DEGREE + 1
# A target's record holds Σ k uᵐ from its start and Σ k y uᵐ from `RESPONSE` on, for u = (x − at) / unit;
# at `SCALE`, the size of the sums that they were computed from; and the `UNIT`.
SCALE, RESPONSE, UNIT, RECORD = LANES - 1, LANES, 2 * LANES - 1, 2 * LANES
_FACTORIALS = (1.0, 1.0, 2.0, 6.0)
# Moments have errors near 1e-15 of their scale, so eigenvalues above this leave about nine digits.
_TRUSTED_EIGENVALUE = 1e-6
# A point that outweighs the rest by e³⁰⁰ is interpolated, just as with any larger weight.
_LARGEST_EXPONENT = 300.0


@inline
def small_system() -> Floats:
    """Room for normal equations: the lower triangle, then the right side, then spare columns."""
    return np.empty((SIZE, SIZE + 4))


@leaf_inline
def solve(system: Floats, degree: int) -> float:
    """Replace the right side by the coefficients, and return about the least eigenvalue or less.

    The highest power goes first, which leaves in `system[0, 0]` the information about the intercept.
    """
    smallest, growth = math.inf, SIZE + 3  # how much elimination has magnified a row's errors
    for j in range(degree + 1):
        system[j, growth] = 1.0
    for j in range(degree, 0, -1):
        smallest = min(smallest, system[j, j] / system[j, growth] ** 2)
        system[j, j] = inverse = 1.0 / system[j, j]
        for r in range(j):
            factor = system[j, r] * inverse
            for c in range(r + 1):
                system[r, c] -= factor * system[j, c]
            system[r, SIZE] -= factor * system[j, SIZE]
            system[r, growth] += abs(factor) * system[j, growth]
    system[0, SIZE] /= system[0, 0]
    for j in range(1, degree + 1):
        total = system[j, SIZE]
        for c in range(j):
            total -= system[j, c] * system[c, SIZE]
        system[j, SIZE] = total * system[j, j]
    return min(smallest, system[0, 0] / system[0, growth] ** 2)


@leaf_inline
def fit_from_moments(record: Floats, degree: int, derivative: int, system: Floats) -> float:
    """The fit or a derivative from a target's record; NaN if its rounding could show."""
    if degree == 0:
        system[0, 0] = record[0]
        return record[RESPONSE] / record[0] if record[0] > _TRUSTED_EIGENVALUE * record[SCALE] else math.nan
    for r in range(degree + 1):
        for c in range(r + 1):
            system[r, c] = record[r + c]
        system[r, SIZE] = record[RESPONSE + r]
    if not solve(system, degree) > _TRUSTED_EIGENVALUE * record[SCALE]:
        return math.nan
    value = system[derivative, SIZE] * _FACTORIALS[derivative]
    for _ in range(derivative):
        value /= record[UNIT]
    return value


@inline
def _difference(a: float, b: float) -> float:
    """Kept apart, so that a loop which may reorder sums still subtracts before it multiplies."""
    return a - b


@leaf_reduction
def weighted_fit(
    x: Floats, y: Floats, k: Floats, at: float, degree: int, derivative: int, basis: Floats, system: Floats
) -> float:
    """The polynomial fitted with weights k, or a derivative, at `at`; NaN with too few distinct x.

    The basis is Newton's, each node being the point where the weighted column before is largest. That
    is LU with pivoting (Peters and Wilkinson 1970): the normal equations stay well conditioned however
    the points cluster and however much the weights differ. `basis` has `SIZE` rows as long as x.
    """
    n, nodes, scales = len(x), SIZE + 1, SIZE + 2
    level = 0.0
    for j in range(degree + 1):
        column = basis[j]
        if j == 0:
            for i in range(n):
                column[i] = 1.0
        else:
            before, node, scale = basis[j - 1], system[j - 1, nodes], system[j - 1, scales]
            for i in range(n):
                column[i] = before[i] * scale * _difference(x[i], node)
        # The low bits of the key give way to the index, so that one integer maximum finds the place.
        best = 0
        for i in range(n):
            best = max(best, as_bits(abs(k[i]) * column[i] * column[i]) & -(2**32) | i)
        if best < 2**32:
            return math.nan
        pivot = best & (2**32 - 1)
        system[j, nodes], system[j, scales] = x[pivot], 1.0 / column[pivot]
        level = y[pivot] if j == 0 else level
        for c in range(j + 1):
            other, product, response = basis[c], 0.0, 0.0
            for i in range(n):
                product += k[i] * column[i] * other[i]
                response += k[i] * column[i] * _difference(y[i], level)
            system[j, c], system[j, SIZE] = product, response
    solve(system, degree)
    # Horner's rule for the Newton form and its derivatives.
    value = first = second = third = 0.0
    for j in range(degree, -1, -1):
        step, scale = _difference(at, system[j, nodes]), system[j, scales]
        third = scale * (third * step + 3.0 * second)
        second = scale * (second * step + 2.0 * first)
        first = scale * (first * step + value)
        value = scale * value * step + system[j, SIZE]
    return (level + value, first, second, third)[derivative]


@leaf
def _nth_distance(x: Floats, weights: Floats, at: float, rank: int, nearest: Floats) -> float:
    """The distance to the distinct x that has `rank` others before it; infinite if there is none."""
    for j in range(rank + 1):
        nearest[j, 0] = math.inf
    limit = math.inf
    for i in range(len(x)):
        if abs(x[i] - at) < limit and weights[i] > 0.0:
            known = False
            for j in range(rank + 1):
                known |= nearest[j, 0] == x[i]
            if not known:
                j = rank
                while j > 0 and abs(nearest[j - 1, 0] - at) > abs(x[i] - at):
                    nearest[j, 0] = nearest[j - 1, 0]
                    j -= 1
                nearest[j, 0] = x[i]
                limit = abs(nearest[rank, 0] - at)
    return limit


@inline
def fit_workspace(n: int) -> Floats:
    """The `work` array of `local_fit`, for up to n points."""
    return np.empty((SIZE + 1, n))


@leaf
def local_fit(data: Data, at: float, h: float, form: Form, work: Floats, system: Floats) -> float:
    """The local polynomial at one point, from valid data in any order."""
    (x, y, weights), (shape, degree, derivative) = data, form
    k, inverse_h = work[SIZE], 1.0 / h
    if shape == GAUSSIAN:
        reference = _nth_distance(x, weights, at, degree, system)
        if reference == math.inf:
            return math.nan
        for i in range(len(x)):
            exponent = gaussian_exponent(abs(x[i] - at), reference, inverse_h)
            k[i] = weights[i] * exp(exponent if exponent < _LARGEST_EXPONENT else _LARGEST_EXPONENT)
    else:
        for i in range(len(x)):
            distance = abs(x[i] - at)
            k[i] = weights[i] * (
                np.float64(distance < h) if shape == UNIFORM else epanechnikov(distance, h, inverse_h)
            )
    return weighted_fit(x, y, k, at, degree, derivative, work, system)
