"""Forward and backward passes over tiles of rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.elementary import exp
from mcstudy.numeric.interleaving import interleaved
from mcstudy.numeric.jit import leaf, leaf_inline, leaf_reduction
from mcstudy.numeric.lanes import LANES, load, splat, store, total
from mcstudy.stats.arrays import Floats
from mcstudy.stats.panel.layout import LOGISTIC, RELU, TANH, Network
from mcstudy.stats.panel.tiles import STRIP, fill_tiles, new_tiles

Run = tuple[int, int]  # the first of some nodes, and their count

_LEAK = 0.01
_ROWS_AT_A_TIME = 1920


@leaf
def _combine(
    tile: Floats, sources: Run, targets: Run, weights: Floats, steps: tuple[Any, Any], biases: Floats
) -> None:
    """Target j = biases[j] + Σₖ weights[k · steps[0] + j · steps[1]] · source k. `biases` may be empty.

    Four targets by two vectors of rows stay in registers; a last, partial four repeats its final target.
    """
    (source, count), target, last, (along, across) = sources, targets[0], targets[1] - 1, steps
    for j0 in range(0, last + 1, 4):
        j1, j2, j3 = min(j0 + 1, last), min(j0 + 2, last), min(j0 + 3, last)
        c0, c1, c2, c3 = (
            (biases[j0], biases[j1], biases[j2], biases[j3]) if len(biases) else (0.0, 0.0, 0.0, 0.0)
        )
        for i in range(0, tile.shape[1], STRIP):
            a0, a1, a2, a3 = b0, b1, b2, b3 = splat(c0), splat(c1), splat(c2), splat(c3)
            if j0 == last:
                for k in range(count):
                    w0 = weights[np.uint64(k * along + j0 * across)]
                    a0, b0 = (
                        a0 + w0 * load(tile, (source + k, i)),
                        b0 + w0 * load(tile, (source + k, i + LANES)),
                    )
            else:
                for k in range(count):
                    a, b, at = load(tile, (source + k, i)), load(tile, (source + k, i + LANES)), k * along
                    w0, w1 = weights[np.uint64(at + j0 * across)], weights[np.uint64(at + j1 * across)]
                    w2, w3 = weights[np.uint64(at + j2 * across)], weights[np.uint64(at + j3 * across)]
                    a0, a1, a2, a3 = a0 + w0 * a, a1 + w1 * a, a2 + w2 * a, a3 + w3 * a
                    b0, b1, b2, b3 = b0 + w0 * b, b1 + w1 * b, b2 + w2 * b, b3 + w3 * b
                for j, a, b in ((j1, a1, b1), (j2, a2, b2), (j3, a3, b3)):
                    store(tile, (target + j, i), a)
                    store(tile, (target + j, i + LANES), b)
            store(tile, (target + j0, i), a0)
            store(tile, (target + j0, i + LANES), b0)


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


@interleaved
def _sigmoids(i: int, values: Floats, gain: float, shift: float) -> None:
    values[np.uint64(i)] = gain / (1.0 + exp(-gain * values[np.uint64(i)])) - shift


@leaf
def _activate(values: Floats, count: int, activation: int) -> None:
    """`values` is a layer's first node, and `count` runs on through the nodes after it."""
    if activation <= LOGISTIC:
        gain, shift = (2.0, 1.0) if activation == TANH else (1.0, 0.0)  # tanh x = 2 logistic(2x) − 1
        _sigmoids(count, (values, gain, shift))
    else:
        leak = 0.0 if activation == RELU else _LEAK
        for i in range(count):
            values[i] = values[i] if values[i] > 0 else leak * values[i]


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
            own = weights[at.weights :]  # the top layer's are the last, which leaves it no biases
            sources, targets = (at.source, at.inputs), (at.target, at.outputs)
            _combine(tile, sources, targets, own, (at.outputs, np.int64(1)), own[at.inputs * at.outputs :])
            if depth < len(layers) - 1:
                _activate(tile[at.target], at.outputs * tile.shape[1], activation)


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
        above, below = (at.target, at.outputs), (at.source + at.data, at.inputs - at.data)
        own = weights[at.weights + at.data * at.outputs :]
        _combine(deltas, above, below, own, (np.int64(1), at.outputs), own[:0])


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


def evaluate(network: Network, weights: Floats, inputs: Floats, scaling: Floats) -> Floats:
    """The tiles of every node's values at `inputs`."""
    tiles = new_tiles(network, len(inputs))
    fill_tiles(tiles, network.column_nodes, inputs, scaling.copy(), 0)
    forward(network.layers, network.activation, weights.copy(), tiles)
    return tiles


def outputs(
    network: Network, weights: Floats, matrices: list[Floats], scaling: Floats
) -> tuple[Floats, bool]:
    """f at the inputs [X..., P], a few tiles at a time, and whether they are all finite."""
    n, weights, scaling, bad = len(matrices[0]), weights.copy(), scaling.copy(), 0
    tiles = new_tiles(network, min(n, _ROWS_AT_A_TIME))
    room = len(tiles) * tiles.shape[2]
    f = np.empty((-(-n // room), len(tiles), tiles.shape[2]))
    for part, start in enumerate(range(0, n, room)):
        column = 0
        for matrix in matrices:
            bad += fill_tiles(tiles, network.column_nodes, matrix[start : start + room], scaling, column)
            column += matrix.shape[1]
        forward(network.layers, network.activation, weights, tiles)
        f[part] = tiles[:, -1]
    return f.reshape(-1)[:n], not bad
