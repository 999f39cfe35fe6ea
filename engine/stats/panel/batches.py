"""Minibatches and dropout masks."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.jit import leaf, leaf_inline
from mcstudy.random.philox import philox, to_uniform
from mcstudy.stats.arrays import Floats
from mcstudy.stats.panel.layout import Network
from mcstudy.stats.panel.propagation import backward, forward
from mcstudy.stats.panel.tiles import Panel, new_tiles, score


class Batches(NamedTuple):
    edges: NDArray[np.int64]  # batch b is rows order[edges[b]:edges[b + 1]]
    order: NDArray[np.int64]
    room: Panel  # for the largest batch
    keep_hidden: float
    keep_inputs: float
    masks: Floats  # a node's factor: 0, or 1 / its probability of being kept
    masked: Floats  # the weights, each times its source node's factor
    deltas: Floats


@register_jitable
def new_batches(network: Network, n: int, size: int, keep_hidden: float, keep_inputs: float) -> Batches:
    """Batches of `size` rows. A remainder under half a batch is spread among them."""
    size = min(size, n)
    if 2 * (n % size) < size:
        edges = np.arange(n // size + 1) * n // (n // size)
    else:
        edges = np.minimum(np.arange(n // size + 2) * size, n)
    rows = max(size, -(-n // (len(edges) - 1)))
    tiles = new_tiles(network, rows)
    room = Panel(tiles, np.zeros(rows), np.zeros(rows, np.int64), np.zeros(len(tiles) * tiles.shape[2]))
    masks, masked, deltas = (
        np.ones(tiles.shape[1]),
        np.zeros(len(network.penalties)),
        new_tiles(network, tiles.shape[2])[0],
    )
    return Batches(edges, np.arange(n), room, keep_hidden, keep_inputs, masks, masked, deltas)


@leaf
def draw_masks(
    runs: NDArray[np.int64], keep: float, key: np.uint64, epoch: int, batch: int, masks: Floats
) -> None:
    """Bernoulli masks for each run of nodes. The node with the least draw always survives."""
    for r in range(len(runs)):
        least, luckiest = 2.0, 0
        for node in range(runs[r, 0], runs[r, 0] + runs[r, 1]):
            draw = to_uniform(philox(key, node, epoch, batch + 1, 0)[0])
            masks[node] = 1 / keep if draw < keep else 0.0
            if draw < least:
                least, luckiest = draw, node
        masks[luckiest] = 1 / keep


@leaf_inline
def _mask_weights(network: Network, masks: Floats, values: Floats, out: Floats) -> None:
    """Scaling a hidden node is scaling the weights that leave it, and their gradient likewise."""
    for k in range(len(values)):
        out[k] = values[k]
    for depth in range(len(network.layers)):
        at = network.layers[depth]
        for k in range(at.data, at.inputs):
            for j in range(at.outputs):
                out[np.uint64(at.weights + k * at.outputs + j)] *= masks[at.source + k]


@leaf
def batch_gradient(
    network: Network,
    panel: Panel,
    batches: Batches,
    batch: int,
    weights: Floats,
    effects: Floats,
    gradient: Floats,
) -> None:
    """The gradient of a batch's mean squared residual under the current masks, with `effects` held."""
    first, rows = batches.edges[batch], batches.edges[batch + 1] - batches.edges[batch]
    room, masks, nodes = batches.room, batches.masks, network.column_nodes
    source, target = panel.tiles, room.tiles
    for i in range(rows):
        chosen = batches.order[first + i]
        room.y[i], room.units[i] = panel.y[chosen], panel.units[chosen]
        t, at = divmod(np.uint64(chosen), np.uint64(source.shape[2]))
        u, to = divmod(np.uint64(i), np.uint64(target.shape[2]))
        for j in range(len(nodes)):
            node = np.uint64(nodes[j])
            target[u, node, to] = source[t, node, at] * masks[node]
    if batches.keep_hidden < 1:
        _mask_weights(network, masks, weights, batches.masked)
        weights = batches.masked
    forward(network.layers, network.activation, weights, target)
    score(Panel(target, room.y[:rows], room.units[:rows], room.residuals), effects, effects[:0])
    backward(network, weights, target, room.residuals, -2 / rows, batches.deltas, gradient)
    if batches.keep_hidden < 1:
        _mask_weights(network, masks, gradient, gradient)
