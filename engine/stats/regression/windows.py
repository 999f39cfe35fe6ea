"""Passes over eight responses at once, each copied to a *line* in windows of eight observations.

The last window overlaps its neighbour, and the design repeats those observations with weight 0. So no pass
needs a scalar remainder, and results go straight to their rows. There must be at least eight observations.
"""

from typing import Any

import numpy as np

from mcstudy.numeric.jit import leaf, leaf_inline
from mcstudy.numeric.lanes import LANES, load, splat, store, transpose
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.elements import Elements


@leaf_inline
def overlap_last(panel: Floats, n: int) -> None:
    """Lay out in windows a panel of n observations whose last row holds their weights."""
    last = panel.shape[1] - LANES
    for j in range(len(panel)):
        store(panel, (j, last), load(panel, (j, n - LANES)))
    for i in range(last, 2 * last + LANES - n):
        panel[-1, i] = 0.0


@leaf
def load_lines(y: Floats, first: int, stop: int, anchor: int, levels: Floats, lines: Floats) -> None:
    """Each response less its level, which is its observation `anchor`, or 0 if that is -1."""
    n = y.shape[1]
    for lane in range(LANES):
        r = min(first + lane, stop - 1)
        levels[lane] = level = y[r, anchor] if anchor >= 0 else 0.0
        for i in range(0, n, LANES):
            store(lines, (lane, i), load(y, (r, min(i, n - LANES))) - level)


@leaf
def load_squares(residuals: Floats, first: int, stop: int, lines: Floats) -> None:
    n = residuals.shape[1]
    for lane in range(LANES):
        for i in range(0, n, LANES):
            errors = load(residuals, (min(first + lane, stop - 1), min(i, n - LANES)))
            store(lines, (lane, i), errors * errors)


@leaf_inline
def _window(lines: Floats, i: int) -> Any:
    low = load(lines, (0, i)), load(lines, (1, i)), load(lines, (2, i)), load(lines, (3, i))
    return (*low, load(lines, (4, i)), load(lines, (5, i)), load(lines, (6, i)), load(lines, (7, i)))


@leaf_inline
def _plus(sums: Any, multiple: Any, terms: Any) -> Any:
    a, b, c, d, e, f, g, h = sums
    low = a + multiple * terms[0], b + multiple * terms[1], c + multiple * terms[2], d + multiple * terms[3]
    high = e + multiple * terms[4], f + multiple * terms[5], g + multiple * terms[6], h + multiple * terms[7]
    return low + high


@leaf
def products(panel: Floats, lines: Floats, out: Elements) -> None:
    """Set out[j] to the inner products of the panel's row j with the eight lines."""
    none = splat(0.0)
    for j in range(len(panel)):
        sums = (none, none, none, none, none, none, none, none)
        for i in range(0, lines.shape[1], LANES):
            sums = _plus(sums, load(panel, (j, i)), _window(lines, i))
        a, b, c, d, e, f, g, h = transpose(sums)
        out[j] = (a + b) + (c + d) + ((e + f) + (g + h))


@leaf
def take_residuals(
    panel: Floats,
    projection: Floats,
    y: Floats,
    first: int,
    stop: int,
    lines: Floats,
    fitted: Floats,
    residuals: Floats,
) -> None:
    """Take the panel times each lane's `projection` from its line, and leave the squares there."""
    n = y.shape[1]
    for i in range(0, n, LANES):
        errors, k = _window(lines, i), min(i, n - LANES)
        for j in range(len(panel)):
            errors = _plus(errors, -0.0 - load(panel, (j, i)), projection[np.uintp(j * LANES) :])
        for lane in range(LANES):
            r = min(first + lane, stop - 1)
            store(lines, (lane, i), errors[lane] * errors[lane])
            store(residuals, (r, k), errors[lane])
            store(fitted, (r, k), load(y, (r, k)) - errors[lane])
