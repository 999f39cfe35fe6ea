"""A regression's rows as a table of z = √w ([x, y] − centre), and Gram matrices of some of them.

Rows are a multiple of four long and are read eight values at a time, so a load may run on into the next
row. All such values are finite, and the parts of a Gram matrix that they reach are never used.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from mcstudy.numeric.jit import leaf, leaf_inline, merged, plain_int
from mcstudy.numeric.lanes import LANES, aligned_zeros, if_greater, load, splat, store, to_cache_line
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.core import find_intercept, guess_centre
from mcstudy.stats.regression.panels import padded
from mcstudy.stats.regression.triangular import LARGEST, MAX_INFLATION, MIN_SPREAD, SMALLEST
from mcstudy.stats.resampling.draws import Indices
from mcstudy.stats.resampling.refits import SMALLEST_PIVOT

_SPARE_ROWS = 4
_ROWS_AT_ONCE = 64  # few enough to stay in the cache while each panel of eight columns passes over them
_NOISE = 1e-10  # a smaller share of a column's whole sum of squares may be all rounding
_LANE = np.arange(float(LANES))


class Table(NamedTuple):
    rows: Floats
    centre: Floats
    noise: Floats  # the least pivot that each column can have; negative if it is aliased
    line: Floats  # spare
    whitened: bool  # whether x and y are the basis and residuals of a `Whitened` fit


@register_jitable
def _row_length(p: int) -> int:
    return (p + 4) & -4


def table_room(n: int, p: int) -> Floats:
    """From NumPy, which gives a large array large pages: the table's rows are visited at random."""
    return np.empty((n + _SPARE_ROWS) * _row_length(p) + LANES)


@merged
def table_in(room: Floats, n: int, p: int, whitened: bool) -> Table:
    length, lines = _row_length(p), aligned_zeros((3, padded(p + 1) + LANES))
    rows = room[to_cache_line(room) :][: (n + _SPARE_ROWS) * length].reshape(n + _SPARE_ROWS, length)
    rows[n:].fill(0.0)
    return Table(rows, lines[0], lines[1], lines[2], whitened)


@leaf
def fill_table(X: Floats, y: Floats, w: Floats, table: Table) -> tuple[Any, int]:
    """Returns whether the values are fit to use, and which column is the intercept, or -1."""
    (n, p), (rows, centre, squares, tail, whitened) = X.shape, table
    intercept, last = find_intercept(X, plain_int(1)), n * p - LANES
    guess_centre(X, y, w, intercept, centre)
    for k in range(LANES):  # the last loads come from a copy, or they would pass the end of X
        tail[k], tail[LANES + k] = X.flat[max(last + k, 0)], 0.0
    for start in range(0, n, _ROWS_AT_ONCE):
        stop = min(start + _ROWS_AT_ONCE, n)
        # From the last panel back, since its store runs on into the next row.
        for a in range(p & -LANES, -1, -LANES):
            column, shift = load(_LANE, (0,)) + float(a), load(centre, (a,))
            sums = load(squares, (a,)) if start else splat(0.0)
            for i in range(start, stop):
                beyond = i * p + a - last
                x = load(tail, (beyond,)) if beyond > 0 else load(X, (i, a))
                z = if_greater(p, column, x, y[np.uintp(i)]) - shift
                if len(w):
                    z *= np.sqrt(w[np.uintp(i)])
                store(rows, (i, a), z)
                sums += z * z
            store(squares, (a,), sums)
    valid, weight = squares[p] < LARGEST, squares[intercept] if intercept >= 0 else 0.0
    for j in range(p):
        valid &= squares[j] < LARGEST
        noise = _NOISE * squares[j] + weight * (MIN_SPREAD * centre[j]) ** 2 + SMALLEST
        table.noise[j] = -1.0 if whitened and not squares[j] else noise
    return valid, intercept


@leaf_inline
def least_pivot(table: Table, j: int, squares: float) -> float:
    """What column j needs for an accurate fit, from sums in which its squares have reached `squares`."""
    return table.noise[j] + squares * (SMALLEST_PIVOT if table.whitened else 1 / MAX_INFLATION)


@leaf
def add_rows(rows: Floats, chosen: Indices, sign: float, gram: Floats) -> None:
    """Add `sign` Σ z z' over the chosen rows to the lower triangle of `gram`."""
    length = rows.shape[1]
    for start in range(0, len(chosen), _ROWS_AT_ONCE):
        some = chosen[start : start + _ROWS_AT_ONCE]
        for a in range(0, length, LANES):
            eight = a + 4 < length
            for b in range(0, a + 1, LANES):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
                for k in range(len(some)):
                    z, x = load(rows, (some[k], b)), rows[some[k], a:]
                    s0, s1, s2, s3 = s0 + x[0] * z, s1 + x[1] * z, s2 + x[2] * z, s3 + x[3] * z
                    if eight:
                        s4, s5, s6, s7 = s4 + x[4] * z, s5 + x[5] * z, s6 + x[6] * z, s7 + x[7] * z
                low, high = (s0, s1, s2, s3), (s4, s5, s6, s7)
                for j in range(4):
                    store(gram, (a + j, b), load(gram, (a + j, b)) + sign * low[j])
                    if eight:
                        store(gram, (a + j + 4, b), load(gram, (a + j + 4, b)) + sign * high[j])


@leaf_inline
def combine(first: Floats, sign: float, second: Floats, out: Floats) -> None:
    """Set the lower triangle of `out` to that of `first` + `sign` `second`."""
    for i in range(len(out)):
        for j in range(0, min(i + 1, out.shape[1]), LANES):
            store(out, (i, j), load(first, (i, j)) + sign * load(second, (i, j)))
