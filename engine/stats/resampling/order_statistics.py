"""A few order statistics of each row."""

import math

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel, leaf_inline, plain_bool, plain_int
from mcstudy.stats.arrays import Floats, as_floats, row_index

# NumPy sorts so few values without a branch, which beats selecting.
_SHORT_ROW = 256


def order_statistics(values: Floats, ranks: NDArray[np.intp]) -> Floats:
    """The values of these ranks, from 1 to n, along the last axis, with NaN ranked last.

    `ranks` has one axis, or the leading axes of `values` too. Ascending ranks are fastest.
    """
    n, k = values.shape[-1], ranks.shape[-1]
    rows, ranks = as_floats("values", values).reshape(-1, n), ranks.reshape(-1, k)
    if n <= _SHORT_ROW:
        out = np.sort(rows).take(np.arange(-1, rows.size - 1, n)[:, None] + ranks)
    else:
        out = np.empty((len(rows), k))
        _select(rows, ranks, out)
    return out.reshape(*values.shape[:-1], k)


@leaf_inline
def _pivot(values: Floats, start: int, stop: int) -> float:
    """A median of three, at uneven places so that sorted, mirrored or periodic values split well too."""
    size = stop - start
    a, b, c = (
        values[start + (size * 3 >> 4)],
        values[start + (size * 7 >> 4)],
        values[start + (size * 25 >> 5)],
    )
    return max(min(a, b), min(max(a, b), c))


@leaf_inline
def _partition(values: Floats, start: int, stop: int, limit: float, inclusive: bool) -> int:
    """Move what is below `limit` to the front, and return its end. A branch would be mispredicted."""
    end = np.uint64(start)
    for i in range(np.uint64(start), np.uint64(stop)):
        value = values[i]
        values[i], values[end] = values[end], value
        end += np.uint64(value <= limit if inclusive else value < limit)
    return np.int64(end).item()


@kernel
def _select(rows: Floats, ranks: NDArray[np.intp], out: Floats) -> None:
    """Quickselect. Later ranks reuse the cuts made so far: nothing before a cut exceeds anything after it."""
    n = rows.shape[1]
    values, cuts = np.empty(n), np.empty(n + 1, np.intp)
    for r in range(len(rows)):
        for i in range(n):
            values[i] = rows[r, i]
        cuts[0] = _partition(values, plain_int(0), n, math.inf, plain_bool(True))
        start = depth = settled = 0
        for j in range(out.shape[1]):
            place = ranks[row_index(ranks, r), j] - 1
            if place < settled:
                start = depth = 0
            while start <= place < cuts[0]:
                while cuts[depth] <= place:
                    start, depth = cuts[depth], depth - 1
                stop = cuts[depth]
                pivot = _pivot(values, start, stop)
                cut = _partition(values, start, stop, pivot, plain_bool(False))
                settled = start
                if cut == start:  # the pivot is the least, so it and its ties are in their places
                    start = _partition(values, start, stop, pivot, plain_bool(True))
                else:
                    depth += 1
                    cuts[depth] = cut
            out[r, j] = values[place] if 0 <= place < cuts[0] else math.nan
