"""Forward and backward passes over tiles of rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import leaf, leaf_inline, leaf_reduction
from mcstudy.numeric.lanes import LANES, load, prefetch, splat, store, total
from mcstudy.stats.arrays import Floats
from mcstudy.stats.panel.activations import activate, slope
from mcstudy.stats.panel.layout import Network
from mcstudy.stats.panel.tiles import STRIP, fill_tiles, new_tiles

Run = tuple[int, int]  # the first of some nodes, and their count

_ROWS_AT_A_TIME = 992
_MOST_FETCHED = 2**15  # values
_CACHED_STRIPS = 128  # of all sources together, in half of the first-level cache


@leaf_inline
def _next_tile(tiles: Floats, t: int, following: int) -> int:
    """The tile to fetch during tile t. A large one would push t itself out of the cache."""
    return (
        following if 0 <= following < len(tiles) and tiles.shape[1] * tiles.shape[2] <= _MOST_FETCHED else t
    )


@leaf_inline
def _fetch_ahead(upcoming: Floats, position: int) -> int:
    """Ask for a strip's worth of the next tile, between the products of this one. A tile's rows are too
    short for the processor to see a stream in them."""
    prefetch(upcoming, position)
    prefetch(upcoming, position + LANES)
    return min(position + STRIP, upcoming.size - STRIP)


@leaf
def _combine(
    tile: Floats,
    upcoming: Floats,
    sources: Run,
    targets: Run,
    weights: Floats,
    steps: tuple[Any, Any],
    biases: Floats,
) -> None:
    """Target j = biases[j] + Σₖ weights[k · steps[0] + j · steps[1]] · source k. `biases` may be empty.

    Four targets by two vectors of rows stay in registers; a last, partial four repeats its final target.
    """
    (source, count), target, last, (along, across) = sources, targets[0], targets[1] - 1, steps
    width = tile.shape[1]
    ahead, stretch = source * width, STRIP * max(_CACHED_STRIPS // count, 4)
    for start in range(0, width, stretch):
        for j0 in range(0, last + 1, 4):
            j1, j2, j3 = min(j0 + 1, last), min(j0 + 2, last), min(j0 + 3, last)
            c0, c1, c2, c3 = (
                (biases[j0], biases[j1], biases[j2], biases[j3]) if len(biases) else (0.0, 0.0, 0.0, 0.0)
            )
            for i in range(start, min(start + stretch, width), STRIP):
                a0, a1, a2, a3 = b0, b1, b2, b3 = splat(c0), splat(c1), splat(c2), splat(c3)
                if j0 == last:
                    for k in range(count):
                        w0 = weights[np.uint64(k * along + j0 * across)]
                        a0 += w0 * load(tile, (source + k, i))
                        b0 += w0 * load(tile, (source + k, i + LANES))
                else:
                    for k in range(count):
                        a, b, at = load(tile, (source + k, i)), load(tile, (source + k, i + LANES)), k * along
                        w0, w1 = weights[np.uint64(at + j0 * across)], weights[np.uint64(at + j1 * across)]
                        w2, w3 = weights[np.uint64(at + j2 * across)], weights[np.uint64(at + j3 * across)]
                        a0, a1, a2, a3 = a0 + w0 * a, a1 + w1 * a, a2 + w2 * a, a3 + w3 * a
                        b0, b1, b2, b3 = b0 + w0 * b, b1 + w1 * b, b2 + w2 * b, b3 + w3 * b
                        ahead = _fetch_ahead(upcoming, ahead)
                    for j, a, b in ((j1, a1, b1), (j2, a2, b2), (j3, a3, b3)):
                        store(tile, (target + j, i), a)
                        store(tile, (target + j, i + LANES), b)
                store(tile, (target + j0, i), a0)
                store(tile, (target + j0, i + LANES), b0)


@leaf
def add_products(
    left: Floats, upcoming: Floats, sources: Run, right: Floats, targets: Run, out: Floats
) -> None:
    """out[k · targets + j] += source k of `left` · target j of `right`, four k by two j at a time."""
    (source, last), (target, count) = (sources[0], sources[0] + sources[1] - 1), targets
    ahead = source * left.shape[1]
    for k0 in range(source, last + 1, 4):
        k1, k2, k3 = min(k0 + 1, last), min(k0 + 2, last), min(k0 + 3, last)
        for j in range(0, count, 2):
            paired = j + 1 < count
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0.0)
            for i in range(0, left.shape[1], LANES):
                x0, x1 = load(left, (k0, i)), load(left, (k1, i))
                x2, x3 = load(left, (k2, i)), load(left, (k3, i))
                a = load(right, (target + j, i))
                a0, a1, a2, a3 = a0 + x0 * a, a1 + x1 * a, a2 + x2 * a, a3 + x3 * a
                if paired:
                    b = load(right, (target + j + 1, i))
                    b0, b1, b2, b3 = b0 + x0 * b, b1 + x1 * b, b2 + x2 * b, b3 + x3 * b
                    ahead = _fetch_ahead(upcoming, ahead)
            for k, a, b in ((k0, a0, b0), (k0 + 1, a1, b1), (k0 + 2, a2, b2), (k0 + 3, a3, b3)):
                if k <= last:
                    at = np.uint64((k - source) * count + j)
                    out[at] += total(a)
                    if paired:
                        out[at + np.uint64(1)] += total(b)


@leaf
def forward(layers: NDArray[Any], activation: int, weights: Floats, tiles: Floats) -> None:
    """Evaluate `layers`, the last of which is the linear top layer."""
    for t in range(len(tiles)):
        tile, upcoming = tiles[t], tiles[_next_tile(tiles, t, t + 1)]
        for depth in range(len(layers)):
            at = layers[depth]
            own = weights[at.weights :]  # the top layer's are the last, which leaves it no biases
            sources, targets = (at.source, at.inputs), (at.target, at.outputs)
            biases = own[at.inputs * at.outputs :]
            _combine(tile, upcoming, sources, targets, own, (at.outputs, np.int64(1)), biases)
            if depth < len(layers) - 1:
                activate(tile[at.target], at.outputs * tile.shape[1], activation)


@leaf_reduction
def backward(
    network: Network,
    weights: Floats,
    tiles: Floats,
    residuals: Floats,
    scale: float,
    deltas: Floats,
    gradient: Floats,
) -> None:
    """The gradient of scale · Σ residual · f, after `forward`: with scale −2/n, that of the mean squared
    residual. `deltas` ends with the first tile's derivatives in each hidden node, before its activation."""
    layers, width = network.layers, tiles.shape[2]
    for k in range(len(gradient)):
        gradient[k] = 0.0
    for t in range(len(tiles) - 1, -1, -1):  # the last tiles of `forward` are still in the cache
        tile, upcoming = tiles[t], tiles[_next_tile(tiles, t, t - 1)]
        for i in range(width):
            deltas[-1, i] = scale * residuals[np.uint64(t * width + i)]
        for depth in range(len(layers) - 1, -1, -1):
            at = layers[depth]
            for j in range(at.outputs if depth < len(layers) - 1 else 0):
                node, bias = np.uint64(at.target + j), 0.0
                for i in range(width):
                    deltas[node, i] *= slope(tile[node, i], network.activation)
                    bias += deltas[node, i]
                gradient[at.weights + at.inputs * at.outputs + j] += bias
            above, below = (at.target, at.outputs), (at.source + at.data, at.inputs - at.data)
            add_products(tile, upcoming, (at.source, at.inputs), deltas, above, gradient[at.weights :])
            own = weights[at.weights + at.data * at.outputs :]
            _combine(deltas, deltas, above, below, own, (np.int64(1), at.outputs), own[:0])


def evaluate(network: Network, weights: Floats, inputs: Floats, scaling: Floats) -> Floats:
    """The tiles of every node's values at `inputs`."""
    tiles = new_tiles(network, len(inputs))
    fill_tiles(tiles, network.column_nodes, inputs, scaling.copy(), 0)
    forward(network.layers, network.activation, weights.copy(), tiles)
    return tiles


def loss_gradient(network: Network, weights: Floats, tiles: Floats, residuals: Floats) -> Floats:
    """Of the penalised loss, from `evaluate`'s tiles."""
    padded, gradient = np.zeros(tiles[:, -1].size), np.empty(len(weights))
    padded[: len(residuals)] = residuals
    backward(network, weights.copy(), tiles, padded, -2 / len(residuals), np.zeros_like(tiles[0]), gradient)
    return gradient + 2 * network.penalties * weights


def outputs(
    network: Network, weights: Floats, matrices: list[Floats], scaling: Floats
) -> tuple[Floats, bool]:
    """f at the inputs [X..., P], a few tiles at a time, and whether they are all finite."""
    n, weights, scaling, finite = len(matrices[0]), weights.copy(), scaling.copy(), True
    tiles = new_tiles(network, min(n, _ROWS_AT_A_TIME))
    room = len(tiles) * tiles.shape[2]
    f = np.empty((-(-n // room), len(tiles), tiles.shape[2]))
    for part, start in enumerate(range(0, n, room)):
        column = 0
        for matrix in matrices:
            finite &= fill_tiles(tiles, network.column_nodes, matrix[start : start + room], scaling, column)
            column += matrix.shape[1]
        forward(network.layers, network.activation, weights, tiles)
        f[part] = tiles[:, -1]
    return f.reshape(-1)[:n], finite
