"""A panel's rows as the kernels hold them, and their units' means.

Rows are cut into tiles of shape (nodes, width), small enough for the cache. A node's values for successive
rows are adjacent, so every loop vectorizes over rows however narrow the layers are.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.jit import leaf, leaf_inline, leaf_reduction
from mcstudy.numeric.lanes import LANES, aligned_zeros, load_first, splat, store, total, transpose
from mcstudy.stats.arrays import Floats
from mcstudy.stats.panel.layout import Network

STRIP = 2 * LANES  # a tile's width is a multiple of this
_MOST_STRIPS = 31


class Panel(NamedTuple):
    """Rows ready for the kernels. Row i is column `i % width` of tile `i // width`."""

    tiles: Floats  # (tiles, nodes, width); the last node is f
    y: Floats
    units: NDArray[np.int64]  # codes from 0
    residuals: Floats  # as many as the tiles have columns, with zeros after the last row


@register_jitable
def new_tiles(network: Network, rows: int) -> Floats:
    strips = -(-max(rows, 1) // STRIP)
    count = -(-strips // _MOST_STRIPS)
    each = -(-strips // count)
    # With a multiple of four strips, the nodes would crowd into a few of the cache's sets.
    width = (each + (count > 1 and each % 4 == 0)) * STRIP
    return aligned_zeros((-(-max(rows, 1) // width), int(network.layers["target"][-1]) + 1, width))


@register_jitable
def new_panel(
    network: Network, inputs: Floats, scaling: Floats, y: Floats, units: NDArray[np.int64]
) -> Panel:
    """`inputs` is [X..., P], and `scaling` holds its columns' centres and scales in two rows."""
    tiles, rows = new_tiles(network, len(inputs)), np.ascontiguousarray(np.asarray(inputs, np.float64))
    fill_tiles(tiles, network.column_nodes, rows, scaling, np.int64(0))
    return Panel(tiles, y.copy(), units.copy(), np.zeros(len(tiles) * tiles.shape[2]))


@leaf
def fill_tiles(tiles: Floats, nodes: NDArray[np.int64], inputs: Floats, scaling: Floats, first: Any) -> bool:
    """`inputs` holds the columns from `first` on. Returns whether its values are all finite.

    Eight rows by eight columns turn at a time. A last, partial eight repeats its final row.
    """
    (n, columns), width, zeros = inputs.shape, tiles.shape[2], splat(0.0)
    for t in range(len(tiles)):
        for j in range(0, columns, LANES):
            count = min(columns - j, LANES)
            centres = load_first(scaling[0], first + j, count)
            factors = 1.0 / load_first(scaling[1], first + j, count)
            for i in range(0, min(width, n - t * width), LANES):
                block = _standardised(inputs, t * width + i, j, centres, factors)
                for k in range(LANES):
                    if k < count:
                        store(tiles, (t, nodes[first + j + k], i), block[k])
                        zeros += 0.0 * block[k]
    return total(zeros) == 0


@leaf_inline
def _standardised(inputs: Floats, i: int, j: int, centres: Any, factors: Any) -> Any:
    """The eight columns from j on, in the eight rows from i on."""

    def row(k: int) -> Any:
        values = load_first(inputs[np.uint64(min(i + k, len(inputs) - 1))], j, inputs.shape[1] - j)
        return (values - centres) * factors

    return transpose((row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)))


@register_jitable
def column_scaling(inputs: Floats) -> Floats:
    """Means and standard deviations, in two rows. A constant column gets scale 1 and becomes exactly 0.

    A column whose squares underflow gets scale NaN.
    """
    scaling = np.empty((2, inputs.shape[1]))
    _fill_scaling(inputs, scaling)
    return scaling


@leaf
def _fill_scaling(inputs: Floats, scaling: Floats) -> None:
    n, columns = inputs.shape
    for j in range(columns):
        scaling[0, j] = scaling[1, j] = 0.0
    for i in range(n):
        for j in range(columns):
            scaling[0, j] += inputs[i, j] - inputs[0, j]
    for j in range(columns):
        scaling[0, j] = inputs[0, j] + scaling[0, j] / n
    for i in range(n):
        for j in range(columns):
            scaling[1, j] += (inputs[i, j] - scaling[0, j]) ** 2
    for j in range(columns):
        spread, equal = np.sqrt(scaling[1, j] / (n - 1)), 1
        while equal < n and inputs[equal, j] == inputs[0, j]:
            equal += 1
        scaling[1, j] = 1.0 if equal == n else spread if spread > 1e-150 else np.nan


@leaf
def unit_means(values: Floats, units: NDArray[np.int64], counts: Floats, means: Floats) -> None:
    """The mean of `values` in each unit. A run of one unit's rows is summed in a register."""
    for unit in range(len(means)):
        means[unit] = 0.0
    run = 0.0
    for i in range(len(units)):
        run += values[i]
        if i == len(units) - 1 or units[i + 1] != units[i]:
            means[np.uint64(units[i])] += run
            run = 0.0
    for unit in range(len(means)):
        means[unit] /= counts[unit]


@leaf
def demean(columns: Floats, units: NDArray[np.int64], counts: Floats, means: Floats) -> None:
    """Subtract the units' means from each row of `columns`. `means` is room for them."""
    for j in range(len(columns)):
        unit_means(columns[j], units, counts, means)
        for i in range(len(units)):
            columns[j, i] -= means[np.uint64(units[i])]


@leaf_reduction
def score(panel: Panel, effects: Floats, counts: Floats) -> float:
    """Set the residuals after `forward`, and return their mean square.

    With the units' `counts`, `effects` is first set to their means of y − f; with an empty array it is held.
    """
    tiles, y, units, width = panel.tiles, panel.y, panel.units, panel.tiles.shape[2]
    residuals, squares = panel.residuals, 0.0
    for t in range(len(tiles)):
        for i in range(min(width, len(y) - t * width)):
            at = np.uint64(t * width + i)
            residuals[at] = y[at] - tiles[t, -1, i]
    if len(counts):
        unit_means(residuals, units, counts, effects)
    for i in range(len(y)):
        residuals[i] -= effects[np.uint64(units[i])]
        squares += residuals[i] ** 2
    for i in range(len(y), len(residuals)):
        residuals[i] = 0.0
    return squares / len(y)


def by_row(tiles: Floats, n: int) -> Floats:
    """Tiles as an (n, nodes) matrix."""
    return tiles.transpose(1, 0, 2).reshape(tiles.shape[1], len(tiles) * tiles.shape[2])[:, :n].T


def within(columns: Floats, units: NDArray[np.int64]) -> Floats:
    """`demean`, in place."""
    counts = np.bincount(units).astype(np.float64)
    demean(columns, units, counts, np.empty_like(counts))
    return columns
