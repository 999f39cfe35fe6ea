"""The median of a resample, by counting ranks instead of sorting."""

import numpy as np

from mcstudy.numeric.jit import kernel
from mcstudy.stats.arrays import Floats
from mcstudy.stats.resampling.draws import Indices
from mcstudy.stats.resampling.sample import Sample
from mcstudy.stats.resampling.schemes import Draw, Pairs, Scheme, Tile
from mcstudy.stats.resampling.statistic import Statistic

_STRIDE = 32


class Median(Statistic):
    def direct(self, sample: Sample) -> Floats:
        return np.stack([_median(array) for array in sample.arrays], axis=1)

    def replicates(self, scheme: Scheme) -> Floats | None:
        sample = scheme.sample
        if not isinstance(scheme, Pairs) or sample.clusters is not None:
            return None
        values = np.stack(sample.arrays, axis=1)
        ordered, ranks = _ranked(values)
        out = np.empty((*values.shape[:2], scheme.resamples))

        def select(tile: Tile, draw: Draw) -> None:
            part = tile.data_sets
            drawn_medians(ordered[part], ranks[part], draw.indices, tile.resamples.start, out[part])

        scheme.each_tile(select)
        return out

    def changes(self, sample: Sample) -> Floats | None:
        """With a unit's ranks r₀ < r₁ < … left out, rank k of the rest is k + #{j: rⱼ − j ≤ k}."""
        values, n = np.stack(sample.arrays, axis=1), sample.n
        ordered, ranks = _ranked(values)
        if sample.clusters is None:
            middles = [k + (ranks <= k) for k in ((n - 2) // 2, (n - 1) // 2)]
        else:
            edges = sample.unit_rows[1]
            sizes = np.diff(edges)
            gaps = np.sort(sample.clusters * n + ranks) % n - (np.arange(n) - edges[:-1].repeat(sizes))
            middles = [
                k + np.add.reduceat(gaps <= k.repeat(sizes), edges[:-1], axis=-1, dtype=np.intp)
                for k in ((n - sizes - 1) // 2, (n - sizes) // 2)
            ]
        low, high = (np.take_along_axis(ordered, each % n, axis=-1) for each in middles)
        return (low + high) / 2 - (ordered[..., (n - 1) // 2, None] + ordered[..., n // 2, None]) / 2


def _median(values: Floats) -> Floats:
    """NaN if a value is, which a partition puts in the upper half."""
    n = values.shape[-1]
    halves = np.partition(values, n // 2)
    middle = (halves[..., : (n + 1) // 2].max(axis=-1) + halves[..., n // 2]) / 2
    return np.where(np.isnan(halves[..., n // 2 :].max(axis=-1)), np.nan, middle)


def _ranked(values: Floats) -> tuple[Floats, Indices]:
    """The values in order, and each one's rank."""
    order, ranks = values.argsort(), np.empty(values.shape, np.uint32)
    np.put_along_axis(ranks, order, np.arange(values.shape[-1], dtype=np.uint32), axis=-1)
    return np.take_along_axis(values, order, axis=-1), ranks


@kernel
def drawn_medians(ordered: Floats, ranks: Indices, indices: Indices, first: int, out: Floats) -> None:
    """`ordered` and `ranks` have shape (data sets, columns, n); resample b goes to `out[..., first + b]`."""
    count, columns, n = ordered.shape
    counts = np.empty(n + _STRIDE, np.uint32)
    for r in range(count):
        for c in range(columns):
            for b in range(indices.shape[1]):
                for i in range(len(counts)):
                    counts[i] = 0
                for i in range(n):
                    counts[ranks[r, c, indices[r, b, i]]] += np.uint32(1)
                rank, passed = np.uint64(0), 0
                while True:
                    ahead = 0
                    for i in range(_STRIDE):
                        ahead += counts[rank + np.uint64(i)]
                    if passed + ahead > (n - 1) // 2:
                        break
                    rank, passed = rank + np.uint64(_STRIDE), passed + ahead
                # The two middle ranks are found by counting, as a branch would be mispredicted.
                low = high = rank
                while passed <= n // 2:
                    for i in range(_STRIDE):
                        passed += counts[rank + np.uint64(i)]
                        low += np.uint64(passed <= (n - 1) // 2)
                        high += np.uint64(passed <= n // 2)
                    rank += np.uint64(_STRIDE)
                out[r, c, first + b] = (ordered[r, c, low] + ordered[r, c, high]) / 2
