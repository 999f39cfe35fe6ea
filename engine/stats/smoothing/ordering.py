"""A stable argsort from NumPy's plain sort, which is several times faster than either of its argsorts.

Each value's lowest bits give way to its index. Values so close that this confuses them are then put right.
"""

import numpy as np

from mcstudy.numeric.elementary import as_bits
from mcstudy.numeric.jit import leaf
from mcstudy.stats.arrays import Floats
from mcstudy.stats.smoothing.scans import Indices, ordered

_FEW_VALUES = 128


def stable_order(x: Floats) -> Indices:
    """The order of each row, with ties as they came. A row with NaN or infinity may have any order."""
    if x.size > _FEW_VALUES:
        keys, mask = np.empty(x.shape, np.int64), 2 ** x.shape[1].bit_length() - 1
        _fill_keys(x, mask, keys)
        keys.sort()
        if _to_order(x, mask, keys):
            return keys
    return x.argsort(kind="stable")


@leaf
def _fill_keys(x: Floats, mask: int, keys: Indices) -> None:
    for r in range(len(x)):
        origin = x[r, 0]  # a common offset would use up the bits that are kept
        for i in range(x.shape[1]):
            keys[r, i] = ordered(as_bits(x[r, i] - origin + 0.0)) & ~mask | i  # −0 + 0 is 0


@leaf
def _to_order(x: Floats, mask: int, keys: Indices) -> bool:
    """Sorted keys become indices, by an insertion sort that gives up rather than take quadratic time."""
    moves_left = 8 * x.size
    for r in range(len(x)):
        values, order, largest = x[r], keys[r], -np.inf
        for i in range(len(order)):
            index, place = order[i] & mask, i
            if values[index] < largest:
                while place > 0 and values[order[place - 1]] > values[index]:
                    order[place] = order[place - 1]
                    place -= 1
                moves_left -= i - place
                if moves_left < 0:
                    return False
            else:
                largest = values[index]
            order[place] = index
    return True
