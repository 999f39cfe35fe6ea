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
        return np.stack([_middle(np.sort(array)) for array in sample.arrays], axis=1)

    def replicates(self, scheme: Scheme) -> Floats | None:
        sample = scheme.sample
        if not isinstance(scheme, Pairs) or sample.clusters is not None:
            return None
        values = np.stack(sample.arrays, axis=1)
        ordered, ranks = np.sort(values), _ranks(values)
        out = np.empty((*values.shape[:2], scheme.resamples))

        def select(tile: Tile, draw: Draw) -> None:
            part = tile.data_sets
            drawn_medians(ordered[part], ranks[part], draw.indices, tile.resamples.start, out[part])

        scheme.each_tile(select)
        return out

    def changes(self, sample: Sample) -> Floats | None:
        """With a unit's ranks r₀ < r₁ < … left out, rank k of the rest is k + #{j: rⱼ − j ≤ k}."""
        values, n = np.stack(sample.arrays, axis=1), sample.n
        ordered, ranks = np.sort(values), _ranks(values)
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
        return (low + high) / 2 - _middle(ordered)[..., None]


def _middle(ordered: Floats) -> Floats:
    n = ordered.shape[-1]
    return (ordered[..., (n - 1) // 2] + ordered[..., n // 2]) / 2


def _ranks(values: Floats) -> Indices:
    ranks = np.empty(values.shape, np.uint32)
    np.put_along_axis(ranks, values.argsort(), np.arange(values.shape[-1], dtype=np.uint32), axis=-1)
    return ranks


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
