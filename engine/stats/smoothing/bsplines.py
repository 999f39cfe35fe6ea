"""B-splines: their values, their polynomial pieces, and a design reduced to a banded triangle.

With breaks b₀ … bₘ, the knots are the breaks with each end repeated `degree` more times, and the
B-splines j … j + degree are those that are not zero on piece j.
"""

from typing import Any

from mcstudy.numeric.jit import inline, leaf, leaf_inline
from mcstudy.stats.arrays import Floats

# A row of a triangle starts with this weight in place of 0, which spares `rotation` a branch.
EMPTY = 1e-200


@leaf_inline
def knot(breaks: Floats, j: int) -> float:
    """The knot j places after the first break."""
    return breaks[min(max(j, 0), len(breaks) - 1)]


@leaf
def basis_values(breaks: Floats, piece: int, degree: int, x: float, out: Floats) -> None:
    """The degree + 1 B-splines of a piece at x, by the Cox–de Boor recurrence."""
    out[0] = 1.0
    for order in range(1, degree + 1):
        carried = 0.0
        for j in range(order):
            left, right = knot(breaks, piece + 1 + j - order), knot(breaks, piece + 1 + j)
            share = out[j] * (1.0 / (right - left))
            out[j], carried = carried + (right - x) * share, (x - left) * share
        out[order] = carried


@leaf
def taylor_piece(breaks: Floats, coef: Floats, piece: int, x: float, work: Floats, out: Floats) -> None:
    """The coefficients of a spline's piece in powers of the distance from x. `work` has two rows."""
    degree, local, values = len(out) - 1, work[0], work[1]
    for j in range(degree + 1):
        local[j] = coef[piece + j]
    for m in range(degree + 1):
        left = degree - m
        basis_values(breaks, piece, left, x, values)
        out[m] = 0.0
        for j in range(left + 1):
            out[m] += local[j] * values[j]
        for j in range(left):  # the derivative is a spline of one degree less
            width = knot(breaks, piece + 1 + j) - knot(breaks, piece + 1 + j - left)
            local[j] = (local[j + 1] - local[j]) * (left / ((m + 1) * width))


@inline
def rotation(held: Any, weight: Any, lead: Any) -> tuple[Any, Any, Any, Any]:
    """Gentleman's (1973) Givens rotation without roots, for numbers or lanes.

    A triangle's row (1, u) of weight `held` absorbs a row (lead, v) of weight `weight`, and becomes
    (1, c u + s v). Returns its new weight, c, s, and the weight of what is left, (0, v − lead · u).
    """
    combined = held + weight * lead * lead
    inverse = 1.0 / combined
    return combined, held * inverse, weight * lead * inverse, weight * (held * inverse)


@leaf
def clear(triangle: Floats) -> None:
    """A row of a triangle holds its weight, the entries after its unit diagonal, and its response."""
    for j in range(len(triangle)):
        for m in range(triangle.shape[1]):
            triangle[j, m] = 0.0 if m else EMPTY


@leaf_inline
def absorb(triangle: Floats, first: int, values: Floats, y: float, weight: float) -> float:
    """Rotate in an observation that starts at column `first`; returns what it adds to the residual squares.

    No earlier observation may have started further right. `values` is used up.
    """
    width = triangle.shape[1] - 1
    for a in range(width):
        j, lead = first + a, values[a]
        triangle[j, 0], c, s, weight = rotation(triangle[j, 0], weight, lead)
        for m in range(1, width - a):
            u, v = triangle[j, m], values[a + m]
            triangle[j, m], values[a + m] = c * u + s * v, v - lead * u
        triangle[j, width], y = c * triangle[j, width] + s * y, y - lead * triangle[j, width]
    return weight * y * y


@leaf_inline
def column_squares(triangle: Floats, j: int) -> float:
    """The weighted sum of squares of the design's column j, which rotations keep."""
    squares = triangle[j, 0]
    for lag in range(1, min(triangle.shape[1] - 1, j + 1)):
        squares += triangle[j - lag, 0] * triangle[j - lag, lag] ** 2
    return squares


@leaf
def back_substitute(triangle: Floats, coef: Floats) -> bool:
    """The coefficients; False if a column depends on those before it, by the rule of R's `lm`."""
    width = triangle.shape[1] - 1
    for j in range(len(coef) - 1, -1, -1):
        if triangle[j, 0] < max(1e-14 * column_squares(triangle, j), 1e50 * EMPTY):
            return False
        coef[j] = triangle[j, width]
        for m in range(1, min(width, len(coef) - j)):
            coef[j] -= triangle[j, m] * coef[j + m]
    return True
