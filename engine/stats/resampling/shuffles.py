"""Random orders of units, within strata, many at a time."""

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
        self.places = places
        if strata is None:
            self.order = np.arange(units, dtype=np.uint32)
            self.positions, self.choices = self.order[:places], units - self.order[:places]
            return
        order, edges = in_groups(strata)
        positions = np.argsort(order)[:places]
        self.order, self.positions = order.astype(np.uint32), positions.astype(np.uint32)
        self.choices = (edges[1:][strata[:places]] - positions).astype(np.uint32)

    def draw(self, keys: Keys, stream: int, count: int) -> Indices:
        out = np.empty((len(keys), count, self.places), np.uint32)
        _shuffle(keys, stream, self.order, self.positions, self.choices, out)
        return out


@kernel
def _shuffle(
    keys: Keys, stream: int, order: Indices, positions: Indices, choices: Indices, out: Indices
) -> None:
    """Fisher–Yates, which may stop early, and may start from the last resample's order."""
    _, count, places = out.shape
    work, bits = np.empty_like(order), np.empty(2 * (count * places // 4 + 1), np.uint64)
    words = bits.view(np.uint32)
    for r in range(len(out)):
        bit_pairs(len(bits) // 2, (bits, (keys[r], stream, 0), None))
        for i in range(len(order)):
            work[i] = order[i]
        for b in range(count):
            own = words[b * places :]
            for i in range(places):
                product = uint64(own[i]) * choices[i]
                step = product >> HALF
                # Lemire's test for a biased word; the first half spares nearly all the divisions.
                if product & LOW < choices[i] and product & LOW < uint64(2**32) % choices[i]:
                    step = uint64(integer_below(keys[r], stream, b * places + i, int64(choices[i])))
                here = positions[i]
                out[r, b, i] = chosen = work[here + step]
                work[here + step] = work[here]
                work[here] = chosen
