"""A well-conditioned basis for each equation's free regressors, and the bases' cross products.

The basis is the regressors themselves, centred if the equation has an intercept. If that is ill-conditioned,
its Cholesky factor orthonormalises it and the products are taken again, which is as accurate as QR up to
the point where columns count as collinear (CholeskyQR2). That point is the one of `wls`. Cross products
cannot resolve it, so a factor that breaks down is made again with a small ridge (shifted CholeskyQR).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel, leaf_inline, merged
from mcstudy.numeric.lanes import aligned_zeros
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.gram_schmidt import ALIAS_TOLERANCE, ROUNDING_TOLERANCE
from mcstudy.stats.regression.panels import PANEL_ROWS, add_gram, clear, load_panel, padded
from mcstudy.stats.regression.triangular import (
    GRAM_TOLERANCE,
    LARGEST,
    MAX_INFLATION,
    SMALLEST,
    cholesky,
    invert_lower,
)
from mcstudy.stats.systems.regressors import STOP, Regressors, matrix_at

Integers = NDArray[np.int64]

OK, BAD_VALUES, COLLINEAR, SINGULAR = range(4)
# How the panel's rows come from X: its own columns, a centred copy for each equation, or an orthonormal one.
UNBUILT, _DIRECT, _COPIED, _ROTATED = range(4)
_RIDGE = 10 * GRAM_TOLERANCE


class Basis(NamedTuple):
    """Each free coefficient has a coordinate. A panel has the m responses, then the basis vectors."""

    starts: Integers  # equation j has coordinates starts[j]:starts[j + 1]
    intercepts: Integers  # each equation's place for a column of ones, or −1
    chosen: Integers  # each coordinate's coefficient,
    sources: Integers  # its column of X,
    places: Integers  # and its row of the panel
    ones: Integers  # whether each column of X is all ones
    centres: Floats  # (4, ·): by coordinate, by column of X, and by response; then X's first row
    rotation: Floats  # row d: basis vector d, in terms of its equation's centred columns
    inverses: Floats  # the same shape: L⁻¹, where LL′ is an equation's Gram matrix
    floors: Floats  # a unit vector with no more than this left of its squared norm is collinear
    gram: Floats  # the panel's
    panel: Floats
    errors: Floats  # a fit's residuals in the panel's rows
    raw: Floats  # X's columns, and then a row of ones
    square: Floats


@kernel
def new_basis(n: int, columns: int, size: int, m: int, widest: int) -> Basis:
    """For `size` coefficients on X's `columns`, with at most `widest` in one of the m equations."""
    integers, rows = np.zeros((6, max(size, m, columns) + 1), np.int64), m + max(size, columns)
    panels = aligned_zeros((rows + m + columns + 1, min(padded(n), PANEL_ROWS)))
    panels[-1] = 1.0
    squares = np.empty((2 * size + widest, widest))
    return Basis(
        integers[0, : m + 1],
        integers[1],
        integers[2],
        integers[3],
        integers[4],
        integers[5],
        np.zeros((4, rows)),
        squares[:size],
        squares[size : 2 * size],
        np.empty(size),
        np.empty((rows, padded(rows))),
        panels[:rows],
        panels[rows : rows + m],
        panels[rows + m :],
        squares[2 * size :],
    )


@merged
def _inspect(X: Regressors, basis: Basis) -> None:
    for j in range(len(X.table)):
        matrix, first = matrix_at(X, j)
        for c in range(matrix.shape[1]):
            leading_ones = 0
            while leading_ones < X.n and matrix[leading_ones, c] == 1.0:
                leading_ones += 1
            basis.ones[first + c], basis.centres[3, first + c] = leading_ones == X.n, matrix[0, c]


@leaf_inline
def _choose(
    Y: Floats, columns: Integers, edges: Integers, free: NDArray[np.bool_], basis: Basis
) -> tuple[int, bool]:
    """Number the free coefficients and centre on the first row.

    Returns how to fill the panel, and whether that moved a centre.
    """
    count, moved = 0, False
    m, centres = len(edges) - 1, basis.centres
    for j in range(m):
        first, intercept = count, -1
        for a in range(edges[j], edges[j + 1]):
            if free[a]:
                basis.chosen[count], basis.sources[count], basis.places[count] = a, columns[a], m + columns[a]
                if intercept < 0 and basis.ones[columns[a]]:
                    intercept = count - first
                count += 1
        moved |= (intercept < 0) != (basis.intercepts[j] < 0)
        basis.starts[j + 1], basis.intercepts[j] = count, intercept
        centres[2, j] = Y[0, j] if intercept >= 0 else 0.0
        for d in range(first, count):
            centres[0, d] = centres[3, basis.sources[d]] if 0 <= intercept != d - first else 0.0
            centres[1, basis.sources[d]] = centres[0, d]
    for d in range(count):
        if centres[0, d] != centres[1, basis.sources[d]]:  # equations share a column, but not its centre
            return _COPIED, moved
    return _DIRECT, moved


@leaf_inline
def load_rows(X: Regressors, Y: Floats, basis: Basis, mode: int, start: int, count: int) -> None:
    m, panel, starts = Y.shape[1], basis.panel, basis.starts
    load_panel(Y, start, count, basis.centres[2], panel)
    for j in range(len(X.table)):
        matrix, first = matrix_at(X, j)
        rows = panel[m + first :] if mode == _DIRECT else basis.raw[first:]
        load_panel(matrix, start, count, basis.centres[1][first:], rows)
    for j in range(0 if mode == _DIRECT else m):
        for d in range(starts[j], starts[j + 1]):
            vector = panel[m + d]
            vector.fill(0.0)
            for c in range(starts[j] if mode == _ROTATED else d, d + 1):
                column, centre = basis.raw[basis.sources[c]], basis.centres[0, c]
                factor = basis.rotation[d, c - starts[j]] if mode == _ROTATED else 1.0
                for i in range(count):
                    vector[i] += factor * (column[i] - centre)


@leaf_inline
def _out_of_range(squares: float) -> bool:
    return not (squares == 0 or SMALLEST < squares < LARGEST)


@leaf_inline
def same_regressors(basis: Basis) -> bool:
    """Whether all equations have the same rows of the panel."""
    starts, k = basis.starts, basis.starts[1]
    for j in range(1, len(starts) - 1):
        if starts[j + 1] - starts[j] != k:
            return False
    for d in range(k, starts[-1]):  # noqa: SIM110 (numba has no generators here)
        if basis.places[d] != basis.places[d - k]:
            return False
    return True


@leaf_inline
def _floor(basis: Basis, n: int, j: int, a: int) -> float:
    """What `wls` asks of column a of equation j, in units of its unit vector: a share of its spread, and
    more than the rounding in the columns that make up that vector."""
    first, gram, rounding = basis.starts[j], basis.gram, 0.0
    for b in range(a + 1):
        place, multiple = basis.places[first + b], basis.inverses[first + a, b]
        rounding += multiple**2 * gram[place, place] + n * (multiple * basis.centres[0, first + b]) ** 2
    place = basis.places[first + a]
    spread = gram[place, place]
    if 0 <= basis.intercepts[j] != a:
        spread -= gram[place, basis.places[first + basis.intercepts[j]]] ** 2 / n
    return max(
        ALIAS_TOLERANCE**2 * spread * basis.inverses[first + a, a] ** 2, ROUNDING_TOLERANCE**2 * rounding
    )


@leaf_inline
def _factor(basis: Basis, n: int, rotated: bool, coef: Floats) -> tuple[int, bool]:
    """Fill `inverses`. Returns a status and if they are accurate. A collinear column gets NaN in `coef`."""
    starts, places, square, accurate = basis.starts, basis.places, basis.square, True
    same = same_regressors(basis)
    for j in range(len(starts) - 1):
        first, k = starts[j], starts[j + 1] - starts[j]
        inverse, ridge = basis.inverses[first:], 0.0
        if _out_of_range(basis.gram[j, j]):
            return BAD_VALUES, False
        if same and j:
            for a in range(k):
                basis.floors[first + a] = basis.floors[a]
                for b in range(k):
                    inverse[a, b] = basis.inverses[a, b]
            continue
        while True:
            for a in range(k):
                for b in range(a + 1):
                    square[a, b] = basis.gram[places[first + a], places[first + b]]
                if _out_of_range(square[a, a]):
                    return BAD_VALUES, False
                square[a, a] *= 1 + ridge
            if cholesky(square, k, GRAM_TOLERANCE) == k or rotated or ridge:
                break
            ridge, accurate = _RIDGE, False
        invert_lower(square, k, inverse)
        for a in range(k):
            if not rotated:
                basis.floors[first + a] = _floor(basis, n, j, a)
            if not (square[a, a] ** 2 if rotated or square[a, a] == 0 else 1.0) > basis.floors[first + a]:
                coef[basis.chosen[first + a]] = np.nan
                return COLLINEAR, False
            precision = 0.0
            for b in range(a, k):
                precision += inverse[b, a] ** 2
            accurate &= precision * basis.gram[places[first + a], places[first + a]] < MAX_INFLATION
    return OK, accurate


@merged
def build_basis(
    X: Regressors,
    Y: Floats,
    columns: Integers,
    edges: Integers,
    free: NDArray[np.bool_],
    basis: Basis,
    coef: Floats,
    before: int,
) -> tuple[int, int]:
    """Returns a status, and the mode for `load_rows`. `before` is the mode of a basis that the same data
    had with more `free`, whose products may still serve."""
    if before == UNBUILT:
        _inspect(X, basis)
    (n, m), (mode, moved) = Y.shape, _choose(Y, columns, edges, free, basis)
    while True:
        if mode != _DIRECT:
            basis.centres[1].fill(0.0)
            for d in range(basis.starts[m]):
                basis.places[d] = m + d
        gram, size = basis.gram, m + (X.table[-1, STOP] if mode == _DIRECT else basis.starts[m])
        if moved or not before == mode == _DIRECT:
            clear(gram)
            for start in range(0, n, PANEL_ROWS):
                count = min(n - start, PANEL_ROWS)
                load_rows(X, Y, basis, mode, start, count)
                add_gram(basis.panel, size, padded(count), basis.raw[-1], gram)
            for a in range(size):
                for b in range(a):
                    gram[b, a] = gram[a, b]
        status, accurate = _factor(basis, n, mode == _ROTATED, coef)
        if status != OK or accurate or mode == _ROTATED:
            return status, mode
        mode = _ROTATED
        for d in range(basis.starts[m]):
            for c in range(basis.rotation.shape[1]):
                basis.rotation[d, c] = basis.inverses[d, c]


@leaf_inline
def to_original(basis: Basis, mode: int, matrix: Floats, width: int) -> None:
    """Turn the rows of `matrix` from coordinates into coefficients of the uncentred columns, in place."""
    starts = basis.starts
    for j in range(len(starts) - 1):
        first, stop = starts[j], starts[j + 1]
        for c in range(first, stop if mode == _ROTATED else first):
            for i in range(width):
                matrix[c, i] *= basis.rotation[c, c - first]
            for d in range(c + 1, stop):
                for i in range(width):
                    matrix[c, i] += basis.rotation[d, c - first] * matrix[d, i]
        for c in range(first, stop if basis.intercepts[j] >= 0 else first):
            for i in range(width):
                matrix[first + basis.intercepts[j], i] -= basis.centres[0, c] * matrix[c, i]
