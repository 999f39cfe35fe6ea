"""Passes over a *stack*: eight small data sets side by side, along a last axis of eight lanes.

Lanes never mix, so a data set's result does not depend on its neighbours.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel, leaf, leaf_inline
from mcstudy.numeric.lanes import LANES, aligned_zeros, if_greater, load, root, splat, store, transpose
from mcstudy.stats.arrays import Floats

Rows = NDArray[np.intp]


@register_jitable
def worth_stacking(n: int, p: int) -> bool:
    """By shape alone, so that a fit is the same in any block. One fit pays for all eight lanes."""
    return p <= 12 and n * (p + 2) <= 1600


@kernel
def new_stack(shape: tuple[int, int]) -> Floats:
    return aligned_zeros((shape[0], shape[1], LANES))


@leaf_inline
def _eight_rows(first: int, last: int) -> Any:
    return (
        min(first, last),
        min(first + 1, last),
        min(first + 2, last),
        min(first + 3, last),
        min(first + 4, last),
        min(first + 5, last),
        min(first + 6, last),
        min(first + 7, last),
    )


@leaf
def gather(block: Floats, first: int, stop: int, step: int, stack: Floats) -> None:
    """Put rows `first` on of a 2-D block in the lanes, repeating the last one before `stop`.

    Values go `step` apart and wrap around, so a step of n turns a flattened X into its columns.
    """
    rows, size, place = _eight_rows(first, min(stop, len(block)) - 1), block.shape[1], 0
    a, b, c, d, e, f, g, h = rows
    for k in range(0, size & -LANES, LANES):
        low = (load(block, (a, k)), load(block, (b, k)), load(block, (c, k)), load(block, (d, k)))
        high = (load(block, (e, k)), load(block, (f, k)), load(block, (g, k)), load(block, (h, k)))
        values = transpose(low + high)
        for offset in range(LANES):
            store(stack, (place,), values[offset])
            place += step if place + step < size else step + 1 - size
    for k in range(size & -LANES, size):
        for lane in range(LANES):
            stack[np.uintp(place), lane] = block[np.uintp(rows[lane]), np.uintp(k)]
        place += step if place + step < size else step + 1 - size


@leaf
def scatter(stack: Floats, first: int, stop: int, block: Floats) -> None:
    """The reverse of `gather` with a step of 1."""
    rows, size = _eight_rows(first, stop - 1), block.shape[1]
    for start in range(0, size if size >= LANES else 0, LANES):
        k = min(start, size - LANES)
        low = (load(stack, (k,)), load(stack, (k + 1,)), load(stack, (k + 2,)), load(stack, (k + 3,)))
        high = (load(stack, (k + 4,)), load(stack, (k + 5,)), load(stack, (k + 6,)), load(stack, (k + 7,)))
        values = transpose(low + high)
        for lane in range(LANES):
            store(block, (rows[lane], k), values[lane])
    for k in range(size if size < LANES else 0):
        for lane in range(LANES):
            block[np.uintp(rows[lane]), k] = stack[k, lane]


@leaf
def note_unsound(sound: Floats, first: int, stop: int, rows: Rows, count: int) -> int:
    """Append the rows whose lane of `sound` is 0 to the `count` in `rows`, and return the new count."""
    for r in range(first, min(first + LANES, stop)):
        rows[count] = r
        count += sound[r - first] == 0
    return count


@leaf
def centre_column(column: Floats, weights: Floats, scale: Any) -> Any:
    """Subtract `scale` times the column's weighted sum, and return what was subtracted."""
    n = len(column)
    a = b = c = d = splat(0.0)
    for i in range(0, n & -4, 4):
        a += load(weights, (i,)) * load(column, (i,))
        b += load(weights, (i + 1,)) * load(column, (i + 1,))
        c += load(weights, (i + 2,)) * load(column, (i + 2,))
        d += load(weights, (i + 3,)) * load(column, (i + 3,))
    for i in range(n & -4, n):
        a += load(weights, (i,)) * load(column, (i,))
    centre = if_greater(scale, 0.0, (a + b + c + d) * scale, 0.0)
    for i in range(n):
        store(column, (i,), load(column, (i,)) - centre)
    return centre


@leaf
def fill_gram(columns: Floats, weights: Floats, first: int, stop: int, gram: Floats) -> None:
    """Rows `first` to `stop` of the weighted Gram matrix's lower triangle, two rows by four columns."""
    last = stop - 1
    for j in range(first, stop, 2):
        j1 = min(j + 1, last)
        for k in range(0, j1 + 1, 4):
            k1, k2, k3 = min(k + 1, j1), min(k + 2, j1), min(k + 3, j1)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            for i in range(len(weights)):
                a, b = (
                    load(weights, (i,)) * load(columns, (j, i)),
                    load(weights, (i,)) * load(columns, (j1, i)),
                )
                x0, x1 = load(columns, (k, i)), load(columns, (k1, i))
                x2, x3 = load(columns, (k2, i)), load(columns, (k3, i))
                a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
            for column, upper, lower in ((k, a0, b0), (k1, a1, b1), (k2, a2, b2), (k3, a3, b3)):
                store(gram, (j, column), upper)
                store(gram, (j1, column), lower)


@leaf
def factor_gram(gram: Floats, size: int, tolerance: float, factor: Floats) -> None:
    """As `triangular.cholesky`, into `factor`."""
    for j in range(size):
        scale = splat(0.0)
        for i in range(j, size):
            value = load(gram, (i, j))
            for k in range(j):
                value -= load(factor, (i, k)) * load(factor, (j, k))
            if i == j:
                scale = if_greater(value, tolerance * load(gram, (j, j)), 1.0 / root(value), 0.0)
            store(factor, (i, j), value * scale)


@leaf
def fill_errors(roots: Floats, centre: Floats, is_intercept: Floats, se: Floats) -> None:
    """As `core.standard_errors`, for a variance of 1."""
    p = len(centre)
    for j in range(p):
        store(se, (j,), splat(0.0))
    for k in range(p):
        shift = splat(0.0)
        for j in range(p):
            shift += load(roots, (k, j)) * load(centre, (j,))
        for j in range(p):
            part = load(roots, (k, j)) - load(is_intercept, (j,)) * shift
            store(se, (j,), load(se, (j,)) + part * part)
    for j in range(p):
        store(se, (j,), root(load(se, (j,))))
