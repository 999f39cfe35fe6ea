"""A stable argsort from a sort of plain keys, which is several times faster than NumPy's argsorts.

Each value's lowest bits give way to its index. Values so close that this confuses them are then put right.
"""

from typing import Any

import numpy as np

from mcstudy.numeric.elementary import as_bits
from mcstudy.numeric.jit import inline, kernel, leaf
from mcstudy.stats.arrays import Floats
from mcstudy.stats.smoothing.scans import Indices, ordered

_FEW_VALUES = 128
# NumPy sorts short rows fastest. Longer ones are sorted by three digits, which are a key's top 33 bits.
_LONG_ROW, _DIGIT_BITS = 1024, 11


def stable_order(x: Floats) -> Indices:
    """The order of each row, with ties as they came. A row with NaN or infinity may have any order."""
    if x.size > _FEW_VALUES:
        keys, mask = np.empty(x.shape, np.int64), 2 ** x.shape[1].bit_length() - 1
        _fill_keys(x, mask, keys)
        if x.shape[1] < _LONG_ROW:
            keys.sort()
        else:
            keys = _radix_sorted(keys)
        if _to_order(x, mask, keys):
            return keys
    return x.argsort(kind="stable")


@leaf
def _fill_keys(x: Floats, mask: int, keys: Indices) -> None:
    for r in range(len(x)):
        origin = x[r, 0]  # a common offset would use up the bits that are kept
        for i in range(x.shape[1]):
            keys[r, i] = ordered(as_bits(x[r, i] - origin + 0.0)) & ~mask | i  # −0 + 0 is 0


@inline
def _digit(key: int, place: int) -> Any:
    return (np.uint64(key ^ -(2**63)) >> np.uint64(64 - (3 - place) * _DIGIT_BITS)) % np.uint64(
        2**_DIGIT_BITS
    )


@kernel
def _radix_sorted(keys: Indices) -> Indices:
    """Each row in the stable order of its keys' three digits. `keys` is used up."""
    out, starts = np.empty_like(keys), np.empty((3, 2**_DIGIT_BITS), np.uint32)
    for r in range(len(keys)):
        source, target = keys[r], out[r]
        starts.fill(0)
        for key in source:
            for place in range(3):
                starts[place, _digit(key, place)] += 1
        for place in range(3):
            slots, before = starts[place], 0
            for j in range(len(slots)):
                slots[j], before = before, before + slots[j]
            for key in source:
                digit = _digit(key, place)
                slot = slots[digit]
                target[slot], slots[digit] = key, slot + 1
            source, target = target, source
    return out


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
