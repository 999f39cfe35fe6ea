"""Forward and backward passes.

Rows are cut into tiles of shape (nodes, width), small enough for the cache. A node's values for successive
rows are adjacent, so every loop vectorizes over rows however narrow the layers are.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.elementary import exp
from mcstudy.numeric.jit import kernel, leaf, leaf_inline, leaf_reduction
from mcstudy.numeric.lanes import LANES, aligned_zeros, load, splat, store, total
from mcstudy.stats.arrays import Floats
from mcstudy.stats.panel.layout import LOGISTIC, RELU, TANH, Network

_LEAK = 0.01
_STRIP = 2 * LANES
_MOST_STRIPS = 15


class Panel(NamedTuple):
    """Rows ready for the kernels. Row i is column `i % width` of tile `i // width`."""

    tiles: Floats  # (tiles, nodes, width); the last node is f
    y: Floats
    units: NDArray[np.int64]  # codes from 0
    residuals: Floats  # as many as the tiles have columns, with zeros after the last row


@register_jitable
def new_tiles(network: Network, rows: int) -> Floats:
    strips = -(-max(rows, 1) // _STRIP)
    count = -(-strips // _MOST_STRIPS)
    # An odd number of strips spreads the nodes over the cache's sets.
    width = (-(-strips // count) | (count > 1)) * _STRIP
    return aligned_zeros((-(-max(rows, 1) // width), int(network.layers[-1]["target"]) + 1, width))


@register_jitable
def new_panel(
    network: Network, inputs: Floats, scaling: Floats, y: Floats, units: NDArray[np.int64]
) -> Panel:
    """`inputs` is [X..., P], and `scaling` holds its columns' centres and scales in two rows."""
    tiles = new_tiles(network, len(inputs))
    _fill_tiles(tiles, network.column_nodes, inputs, scaling)
    return Panel(tiles, y.copy(), units.copy(), np.zeros(len(tiles) * tiles.shape[2]))


@leaf
def _fill_tiles(tiles: Floats, nodes: NDArray[np.int64], inputs: Floats, scaling: Floats) -> None:
    width = tiles.shape[2]
    for t in range(len(tiles)):
        for j in range(len(nodes)):
            node, centre, factor = nodes[j], scaling[0, j], 1 / scaling[1, j]
            for i in range(min(width, len(inputs) - t * width)):
                tiles[t, node, i] = (inputs[t * width + i, j] - centre) * factor


@kernel
def column_scaling(inputs: Floats) -> Floats:
    """Means and standard deviations, in two rows. A constant column gets scale 1 and becomes exactly 0."""
    n, columns = inputs.shape
    scaling = np.zeros((2, columns))
    for i in range(n):
        for j in range(columns):
            scaling[0, j] += inputs[i, j] - inputs[0, j]
    for j in range(columns):
        scaling[0, j] = inputs[0, j] + scaling[0, j] / n
    for i in range(n):
        for j in range(columns):
            scaling[1, j] += (inputs[i, j] - scaling[0, j]) ** 2
    for j in range(columns):
        scaling[1, j] = 1.0 if scaling[1, j] == 0 else np.sqrt(scaling[1, j] / (n - 1))
    return scaling


@leaf
def _combine(
    tile: Floats,
    source: int,
    sources: int,
    target: int,
    targets: int,
    weights: Floats,
    first: int,
    along: int,
    across: int,
) -> None:
    """tile[target + j] = Σₖ weights[first + j · across + k · along] · tile[source + k].

    Four targets by two vectors of rows stay in registers; a last, partial four repeats its final target.
    """
    for j0 in range(0, targets, 4):
        j1, j2, j3 = min(j0 + 1, targets - 1), min(j0 + 2, targets - 1), min(j0 + 3, targets - 1)
        for i in range(0, tile.shape[1], _STRIP):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            for k in range(sources):
                a, b, at = load(tile, (source + k, i)), load(tile, (source + k, i + LANES)), first + k * along
                w0, w1 = weights[np.uint64(at + j0 * across)], weights[np.uint64(at + j1 * across)]
                w2, w3 = weights[np.uint64(at + j2 * across)], weights[np.uint64(at + j3 * across)]
                a0, a1, a2, a3 = a0 + w0 * a, a1 + w1 * a, a2 + w2 * a, a3 + w3 * a
                b0, b1, b2, b3 = b0 + w0 * b, b1 + w1 * b, b2 + w2 * b, b3 + w3 * b
            for j, a, b in ((j0, a0, b0), (j1, a1, b1), (j2, a2, b2), (j3, a3, b3)):
                store(tile, (target + j, i), a)
                store(tile, (target + j, i + LANES), b)


@leaf
def add_products(
    left: Floats, source: int, sources: int, right: Floats, target: int, targets: int, out: Floats, first: int
) -> None:
    """out[first + k · targets + j] += left[source + k] · right[target + j], four k by two j at a time."""
    last = source + sources - 1
    for k0 in range(source, last + 1, 4):
        k1, k2, k3 = min(k0 + 1, last), min(k0 + 2, last), min(k0 + 3, last)
        for j in range(0, targets, 2):
            paired = j + 1 < targets
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            for i in range(0, left.shape[1], LANES):
                a, b = load(right, (target + j, i)), load(right, (target + j + paired, i))
                x0, x1, x2, x3 = (
                    load(left, (k0, i)),
                    load(left, (k1, i)),
                    load(left, (k2, i)),
                    load(left, (k3, i)),
                )
                a0, a1, a2, a3 = a0 + x0 * a, a1 + x1 * a, a2 + x2 * a, a3 + x3 * a
                b0, b1, b2, b3 = b0 + x0 * b, b1 + x1 * b, b2 + x2 * b, b3 + x3 * b
            for k, a, b in ((k0, a0, b0), (k0 + 1, a1, b1), (k0 + 2, a2, b2), (k0 + 3, a3, b3)):
                if k <= last:
                    at = np.uint64(first + (k - source) * targets + j)
                    out[at] += total(a)
                    if paired:
                        out[at + np.uint64(1)] += total(b)


@leaf
def _activate(tile: Floats, target: int, targets: int, weights: Floats, biases: int, activation: int) -> None:
    # tanh x = 2 logistic(2x) − 1
    gain, shift = (2.0, 1.0) if activation == TANH else (1.0, 0.0)
    leak = 0.0 if activation == RELU else _LEAK
    for j in range(targets):
        node, bias = np.uint64(target + j), weights[biases + j]
        if activation <= LOGISTIC:
            for i in range(tile.shape[1]):
                tile[node, i] = gain / (1.0 + exp(-gain * (tile[node, i] + bias))) - shift
        else:
            for i in range(tile.shape[1]):
                x = tile[node, i] + bias
                tile[node, i] = x if x > 0 else leak * x


@leaf_inline
def _slope(z: float, activation: int) -> float:
    """The activation's derivative, from its value."""
    if activation <= LOGISTIC:
        return 1.0 - z * z if activation == TANH else z - z * z
    return 1.0 if z > 0 else 0.0 if activation == RELU else _LEAK


@leaf
def forward(layers: NDArray[Any], activation: int, weights: Floats, tiles: Floats) -> None:
    """Evaluate `layers`, the last of which is the linear top layer."""
    for t in range(len(tiles)):
        tile = tiles[t]
        for depth in range(len(layers)):
            at = layers[depth]
            _combine(
                tile,
                at.source,
                at.inputs,
                at.target,
                at.outputs,
                weights,
                at.weights,
                at.outputs,
                np.int64(1),
            )
            if depth < len(layers) - 1:
                _activate(
                    tile, at.target, at.outputs, weights, at.weights + at.inputs * at.outputs, activation
                )


@leaf_reduction
def backward(
    layers: NDArray[Any], activation: int, weights: Floats, tile: Floats, deltas: Floats, gradient: Floats
) -> None:
    """From a loss's derivatives in the last row of `deltas`, fill in those for each hidden node before its
    activation, and add those for the weights to `gradient`."""
    for depth in range(len(layers) - 1, -1, -1):
        at = layers[depth]
        if depth < len(layers) - 1:
            for j in range(at.outputs):
                node, bias = np.uint64(at.target + j), 0.0
                for i in range(tile.shape[1]):
                    deltas[node, i] *= _slope(tile[node, i], activation)
                    bias += deltas[node, i]
                gradient[at.weights + at.inputs * at.outputs + j] += bias
        add_products(tile, at.source, at.inputs, deltas, at.target, at.outputs, gradient, at.weights)
        first, hidden = at.weights + at.data * at.outputs, at.inputs - at.data
        _combine(
            deltas,
            at.target,
            at.outputs,
            at.source + at.data,
            hidden,
            weights,
            first,
            np.int64(1),
            at.outputs,
        )


@leaf
def mse_gradient(
    network: Network,
    weights: Floats,
    tiles: Floats,
    residuals: Floats,
    rows: int,
    deltas: Floats,
    gradient: Floats,
) -> None:
    """The gradient of the mean squared residual, after `forward`."""
    for k in range(len(gradient)):
        gradient[k] = 0.0
    for t in range(len(tiles)):
        for i in range(tiles.shape[2]):
            deltas[-1, i] = residuals[np.uint64(t * tiles.shape[2] + i)] * (-2.0 / rows)
        backward(network.layers, network.activation, weights, tiles[t], deltas, gradient)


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


@kernel
def demean(columns: Floats, units: NDArray[np.int64], counts: Floats) -> None:
    """Subtract the units' means from each row of `columns`."""
    means = np.empty(len(counts))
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


def evaluate(network: Network, weights: Floats, inputs: Floats, scaling: Floats) -> Floats:
    """The tiles of every node's values at `inputs`."""
    tiles = new_tiles(network, len(inputs))
    _fill_tiles(tiles, network.column_nodes, inputs, scaling.copy())
    forward(network.layers, network.activation, weights.copy(), tiles)
    return tiles


def by_row(tiles: Floats, n: int) -> Floats:
    """Tiles as an (n, nodes) matrix."""
    return tiles.transpose(1, 0, 2).reshape(tiles.shape[1], -1)[:, :n].T


def within(matrix: Floats, units: NDArray[np.int64]) -> Floats:
    """Each column less its units' means."""
    columns = np.array(matrix.T, order="C")
    demean(columns, units, np.bincount(units).astype(np.float64))
    return columns.T
