"""Resampling sums instead of rows: a table of each unit's terms is added up by index."""

import numpy as np
from numba.extending import register_jitable

from mcstudy.numeric.jit import kernel
from mcstudy.numeric.lanes import LANES, aligned_zeros, load, splat, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.resampling.draws import Indices

_BEYOND_THE_CACHE = 200_000


class Terms:
    """Terms of shape (data sets, units, m), laid out so that one load fetches eight of a unit's."""

    def __init__(self, terms: Floats) -> None:
        self.width, terms = terms.shape[2], np.ascontiguousarray(terms)
        self.table = terms[..., 0] if self.width == 1 else in_panels(terms)

    def sums(self, data_sets: slice, indices: Indices) -> Floats:
        """Shape (data sets, resamples, m or more), for m > 1."""
        table = self.table[data_sets]
        out = np.empty((*indices.shape[:2], table.shape[1] * LANES))
        (add_panels if indices.shape[2] < _BEYOND_THE_CACHE else _add_counted)(table, indices, out)
        return out

    def add_into(self, data_sets: slice, indices: Indices, first: int, out: Floats) -> None:
        """Put resample b's sums in `out[:, :, first + b]`."""
        if self.width == 1:
            add_numbers(self.table[data_sets], indices, first, out[:, 0])
        else:
            out[..., first : first + indices.shape[1]] = self.sums(data_sets, indices)[..., : self.width].mT


@register_jitable  # called from Python, it gets NumPy's large pages
def in_panels(terms: Floats) -> Floats:
    """Shape (data sets, panels, units, 8)."""
    count, units, width = terms.shape
    table = aligned_zeros((count, -(-width // LANES), units, LANES))
    _fill_panels(terms, table)
    return table


@kernel
def _fill_panels(terms: Floats, table: Floats) -> None:
    count, units, width = terms.shape
    for r in range(count):
        for i in range(units):
            for panel in range(width // LANES):
                store(table, (r, panel, i), load(terms, (r, i, panel * LANES)))
            for k in range(width % LANES):
                table[r, -1, i, k] = terms[r, i, np.uintp(width // LANES * LANES + k)]


@kernel
def add_numbers(table: Floats, indices: Indices, first: int, out: Floats) -> None:
    n = indices.shape[2]
    for r in range(out.shape[0]):
        for b in range(indices.shape[1]):
            s0 = s1 = s2 = s3 = 0.0  # four chains hide the latency of an addition
            for i in range(n // 8):
                s0 += table[r, indices[r, b, 8 * i]] + table[r, indices[r, b, 8 * i + 4]]
                s1 += table[r, indices[r, b, 8 * i + 1]] + table[r, indices[r, b, 8 * i + 5]]
                s2 += table[r, indices[r, b, 8 * i + 2]] + table[r, indices[r, b, 8 * i + 6]]
                s3 += table[r, indices[r, b, 8 * i + 3]] + table[r, indices[r, b, 8 * i + 7]]
            for i in range(n - n % 8, n):
                s0 += table[r, indices[r, b, i]]
            out[r, np.uintp(first + b)] = (s0 + s1) + (s2 + s3)


@kernel
def add_panels(table: Floats, indices: Indices, out: Floats) -> None:
    n = indices.shape[2]
    for r in range(out.shape[0]):
        for panel in range(table.shape[1]):
            terms = table[r, panel]
            for b in range(out.shape[1]):
                s0 = s1 = s2 = s3 = splat(0.0)
                for i in range(n // 4):
                    s0 += load(terms, (indices[r, b, 4 * i],))
                    s1 += load(terms, (indices[r, b, 4 * i + 1],))
                    s2 += load(terms, (indices[r, b, 4 * i + 2],))
                    s3 += load(terms, (indices[r, b, 4 * i + 3],))
                for i in range(n - n % 4, n):
                    s0 += load(terms, (indices[r, b, i],))
                store(out, (r, b, panel * LANES), (s0 + s1) + (s2 + s3))


@kernel
def _add_counted(table: Floats, indices: Indices, out: Floats) -> None:
    """As `add_panels`, but reads a large table in order: only the counts are visited at random."""
    counts = np.empty(table.shape[2], np.uint32)
    for r in range(out.shape[0]):
        for b in range(out.shape[1]):
            for i in range(len(counts)):
                counts[i] = 0
            for i in range(indices.shape[2]):
                counts[indices[r, b, i]] += np.uint32(1)
            for panel in range(table.shape[1]):
                total = splat(0.0)
                for i in range(len(counts)):
                    total += float(counts[i]) * load(table, (r, panel, i))
                store(out, (r, b, panel * LANES), total)


def sums_of_others(terms: Floats) -> Floats:
    """For each unit on the last axis, the sum of the rest. Subtracting an outlier would lose digits."""
    others = np.zeros(terms.shape)
    np.cumsum(terms[..., :-1], axis=-1, out=others[..., 1:])
    others[..., :-1] += np.cumsum(terms[..., :0:-1], axis=-1)[..., ::-1]
    return others
