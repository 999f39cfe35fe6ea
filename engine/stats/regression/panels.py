"""Passes over a *panel*: some rows of a design, transposed so that every loop runs along the rows."""

from mcstudy.numeric.jit import kernel, reduction
from mcstudy.stats.arrays import Floats

# Fits the cache beside its neighbours; a power of two would put all columns in the same cache sets.
PANEL_ROWS = 544


@kernel
def load_panel(X: Floats, start: int, count: int, centre: Floats, panel: Floats) -> None:
    """Set panel[j, i] = X[start + i, j] - centre[j] for i below `count`."""
    rows = X[start:]
    for j in range(X.shape[1]):
        shift = centre[j]
        for i in range(count):
            panel[j, i] = rows[i, j] - shift


@reduction
def add_gram(panel: Floats, size: int, count: int, weights: Floats, gram: Floats) -> None:
    """Add Σ weights[i] panel[j, i] panel[k, i], over i below `count`, to gram[j, k] for k ≤ j < `size`.

    Sixteen sums at a time stay in registers. At the edge, a tile repeats the last column.
    """
    last = size - 1
    for j in range(0, size, 4):
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        for k in range(0, j + 1, 4):
            k1, k2, k3 = min(k + 1, last), min(k + 2, last), min(k + 3, last)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = 0.0
            for i in range(count):
                w = weights[i]
                a, b, c, d = w * panel[j, i], w * panel[j1, i], w * panel[j2, i], w * panel[j3, i]
                x0, x1, x2, x3 = panel[k, i], panel[k1, i], panel[k2, i], panel[k3, i]
                a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
                c0, c1, c2, c3 = c0 + c * x0, c1 + c * x1, c2 + c * x2, c3 + c * x3
                d0, d1, d2, d3 = d0 + d * x0, d1 + d * x1, d2 + d * x2, d3 + d * x3
            tile = (a0, a1, a2, a3, b0, b1, b2, b3, c0, c1, c2, c3, d0, d1, d2, d3)
            for down in range(4):
                for across in range(4):
                    if k + across <= j + down <= last:
                        gram[j + down, k + across] += tile[4 * down + across]


@kernel
def combine(panel: Floats, size: int, count: int, multiples: Floats, out: Floats) -> None:
    """Set out[i] = Σ multiples[j] panel[j, i], over j below `size`."""
    for i in range(count):
        out[i] = 0.0
    for j in range(size // 4):
        k = 4 * j
        a, b, c, d = multiples[k], multiples[k + 1], multiples[k + 2], multiples[k + 3]
        for i in range(count):
            out[i] += a * panel[k, i] + b * panel[k + 1, i] + c * panel[k + 2, i] + d * panel[k + 3, i]
    for k in range(size - size % 4, size):
        a = multiples[k]
        for i in range(count):
            out[i] += a * panel[k, i]


@reduction
def dot(first: Floats, second: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += first[i] * second[i]
    return total
