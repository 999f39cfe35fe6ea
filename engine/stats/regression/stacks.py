"""Moving eight data sets into the lanes of a stack, and their results out again.

A stack of columns is also a panel, eight times as long, so the passes of `panels` serve it. `gather` and
`scatter` take a stack's memory as one run of values from its first row on.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel, leaf, leaf_inline, merged, plain_int
from mcstudy.numeric.lanes import LANES, aligned_zeros, load, store, transpose
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.elements import as_stack
from mcstudy.stats.regression.triangular import factor_in_place

Rows = NDArray[np.intp]


@register_jitable
def worth_stacking(n: int, p: int) -> bool:
    """Whether eight such data sets fit the cache."""
    return p <= 12 and n * (p + 2) <= 1600


@kernel
def new_stack(shape: tuple[int, int]) -> Floats:
    """Zeros for `as_stack`, with the lanes as a last axis."""
    return aligned_zeros((shape[0], shape[1], LANES))


@merged
def stack_memory(rows: int, length: int) -> Floats:
    """The same as a panel."""
    return new_stack((plain_int(rows), plain_int(length))).reshape(rows, length * LANES)


@leaf
def factor_gram(gram: Floats, size: int, tolerance: float, factor: Floats) -> None:
    """`triangular.factor_in_place` on a copy of the lower triangle, for arrays from `new_stack`."""
    for j in range(size):
        for k in range(j + 1):
            store(factor, (j, k), load(gram, (j, k)))
    factor_in_place(as_stack(factor), size, tolerance)


@leaf_inline
def _eight_rows(first: int, last: int) -> Any:
    low = min(first, last), min(first + 1, last), min(first + 2, last), min(first + 3, last)
    return (*low, min(first + 4, last), min(first + 5, last), min(first + 6, last), min(first + 7, last))


@leaf
def gather(block: Floats, first: int, stop: int, step: int, memory: Floats) -> None:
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
            store(memory, (0, place * LANES), values[offset])
            place += step if place + step < size else step + 1 - size
    for k in range(size & -LANES, size):
        for lane in range(LANES):
            memory[0, np.uintp(place * LANES + lane)] = block[np.uintp(rows[lane]), np.uintp(k)]
        place += step if place + step < size else step + 1 - size


@leaf
def scatter(memory: Floats, first: int, stop: int, block: Floats) -> None:
    """The reverse of `gather` with a step of 1."""
    rows, size = _eight_rows(first, stop - 1), block.shape[1]
    for start in range(0, size if size >= LANES else 0, LANES):
        k = min(start, size - LANES)
        values = transpose(_eight_elements(memory, k * LANES))
        for lane in range(LANES):
            store(block, (rows[lane], k), values[lane])
    for k in range(size if size < LANES else 0):
        for lane in range(LANES):
            block[np.uintp(rows[lane]), k] = memory[0, k * LANES + lane]


@leaf_inline
def _eight_elements(memory: Floats, i: int) -> Any:
    a, b, c = load(memory, (0, i)), load(memory, (0, i + 8)), load(memory, (0, i + 16))
    d, e, f = load(memory, (0, i + 24)), load(memory, (0, i + 32)), load(memory, (0, i + 40))
    return a, b, c, d, e, f, load(memory, (0, i + 48)), load(memory, (0, i + 56))


@leaf
def note_unsound(sound: Floats, first: int, stop: int, rows: Rows, count: int) -> int:
    """Append the rows whose lane of `sound` is 0 to the `count` in `rows`, and return the new count."""
    for r in range(first, min(first + LANES, stop)):
        rows[count] = r
        count += sound[r - first] == 0
    return count
