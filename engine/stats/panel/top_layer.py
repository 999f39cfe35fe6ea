"""The OLS trick: the top layer's exact ridge solution, given the layers under it."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from mcstudy.numeric.jit import kernel, plain_int
from mcstudy.stats.arrays import Floats
from mcstudy.stats.panel.layout import Network
from mcstudy.stats.panel.propagation import add_products
from mcstudy.stats.panel.tiles import Panel, demean

# Eigenvalues under this share of the largest are rounding error in the cross products.
NEGLIGIBLE = 1e-13


class TopSolver(NamedTuple):
    every: int
    within: Floats  # room for [H̃, ỹ]′, with zeros after the last row


@register_jitable
def new_top_solver(network: Network, panel: Panel, every: int) -> TopSolver:
    return TopSolver(every, np.zeros((network.layers[-1]["inputs"] + 1, panel.residuals.size)))


@kernel
def solve_top_layer(network: Network, panel: Panel, counts: Floats, weights: Floats, within: Floats) -> None:
    """Set (β, c) = (H̃′H̃ + nλD)⁺H̃′ỹ after `forward`."""
    top, tiles, units = network.layers[-1], panel.tiles, panel.units
    n, k, width = len(units), top.inputs, tiles.shape[2]
    products = np.zeros((k + 1) * (k + 1))
    for j in range(k + 1):
        for t in range(len(tiles)):
            for i in range(min(width, n - t * width)):
                at = np.uint64(t * width + i)
                within[j, at] = tiles[t, top.source + j, i] if j < k else panel.y[at]
    demean(within, units, counts, np.empty(len(counts)))
    everything = (plain_int(0), k + 1)
    add_products(within, within, everything, within, everything, products)

    # A heavy penalty must not dwarf the other columns. The null space has no penalised coordinate,
    # so scaling those leaves the pseudoinverse's choice as it is.
    system, scale = np.empty((k, k)), np.empty(k)
    for a in range(k):
        penalty = network.penalties[top.weights + a]
        products[a * (k + 2)] += n * penalty
        scale[a] = 1 / np.sqrt(1 + penalty)
        for b in range(a + 1):
            system[a, b] = system[b, a] = products[a * (k + 1) + b] * scale[a] * scale[b]
        weights[top.weights + a] = 0.0 if np.isfinite(system[a, a] + products[-1]) else np.nan
    for a in range(k):
        if np.isnan(weights[top.weights + a]):
            return
    values, vectors = np.linalg.eigh(system)
    for e in range(k):
        if values[e] > NEGLIGIBLE * max(values[-1], n):
            along = 0.0
            for a in range(k):
                along += vectors[a, e] * scale[a] * products[a * (k + 1) + k]
            for a in range(k):
                weights[top.weights + a] += scale[a] * vectors[a, e] * along / values[e]
