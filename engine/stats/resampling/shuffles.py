"""Random orders of units, within strata, many at a time."""

from typing import Any

import numpy as np
from numba import int64, uint64

from mcstudy.numeric.jit import kernel
from mcstudy.random.counter import HALF, LOW
from mcstudy.random.pairs import bit_pairs
from mcstudy.random.philox import integer_below
from mcstudy.stats.resampling.draws import Indices, Keys
from mcstudy.stats.resampling.sample import Codes, in_groups


class Shuffler:
    """Draws the unit that lands on each of the first `places` places; a unit stays in its stratum."""

    def __init__(self, units: int, strata: Codes | None, places: int) -> None:
        self.units, self.places = units, places
        self.within: tuple[Indices, Indices, Indices] | None = None
        if strata is not None:
            order, edges = in_groups(strata)
            positions = np.argsort(order)[:places]
            choices = edges[1:][strata[:places]] - positions
            self.within = order.astype(np.uint32), positions.astype(np.uint32), choices.astype(np.uint32)

    def draw(self, keys: Keys, stream: int, count: int) -> Indices:
        out = np.empty((len(keys), count, self.places), np.uint32)
        _shuffle(keys, stream, self.units, self.within, out)
        return out


@kernel
def _shuffle(keys: Keys, stream: int, units: int, within: Any, out: Indices) -> None:
    """Fisher–Yates, which may stop early, and may start from the last resample's order.

    `within` has the units in order of stratum, each place's position there, and how many it chooses from.
    """
    _, count, places = out.shape
    work, bits = np.empty(units, np.uint32), np.empty(2 * (count * places // 4 + 1), np.uint64)
    words = bits.view(np.uint32)
    for r in range(len(out)):
        bit_pairs(len(bits) // 2, (bits, (keys[r], stream, 0), None))
        for i in range(units):
            work[i] = i if within is None else within[0][i]
        for b in range(count):
            for i in range(places):
                here = uint64(i if within is None else within[1][i])
                choices = uint64(units - i if within is None else within[2][i])
                product = uint64(words[uint64(b * places + i)]) * choices
                step = product >> HALF
                # Lemire's test for a biased word; the first half spares nearly all the divisions.
                if product & LOW < choices and product & LOW < uint64(2**32) % choices:
                    step = uint64(integer_below(keys[r], stream, b * places + i, int64(choices)))
                out[r, b, i] = chosen = work[here + step]
                work[here + step] = work[here]
                work[here] = chosen
