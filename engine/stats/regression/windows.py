"""Passes over eight responses at once, each copied to a *line* in windows of eight observations.

The last window overlaps its neighbour, and the design repeats those observations with weight 0. So no pass
needs a scalar remainder, and results go straight to their rows. There must be at least eight observations.
"""

from typing import Any

import numpy as np

from mcstudy.numeric.jit import leaf, leaf_inline
from mcstudy.numeric.lanes import LANES, load, splat, store, transpose
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.elements import Element, Elements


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
        out[j] = _totals(sums)


@leaf_inline
def _totals(sums: Any) -> Element:
    """Lane k is the total of sums[k]."""
    a, b, c, d, e, f, g, h = transpose(sums)
    return (a + b) + (c + d) + ((e + f) + (g + h))


@leaf_inline
def _squared(values: Any) -> Any:
    a, b, c, d, e, f, g, h = values
    return a * a, b * b, c * c, d * d, e * e, f * f, g * g, h * h


@leaf
def take_residuals(
    panel: Floats,
    weights: Floats,
    projection: Floats,
    levels: Floats,
    first: int,
    stop: int,
    lines: Floats,
    keep_squares: bool,
    fitted: Floats,
    residuals: Floats,
) -> Element:
    """Take the panel times each lane's `projection` from its line. Returns the weighted sums of squares.

    With `keep_squares`, the lines are left holding the squared residuals.
    """
    n, none = residuals.shape[1], splat(0.0)
    sums = zeros = (none, none, none, none, none, none, none, none)
    for i in range(0, n, LANES):
        fit, k = zeros, min(i, n - LANES)
        for j in range(len(panel)):
            fit = _plus(fit, load(panel, (j, i)), projection[np.uintp(j * LANES) :])
        errors = _plus(_window(lines, i), -1.0, fit)
        squares = _squared(errors)
        sums = _plus(sums, load(weights, (i,)), squares)
        for lane in range(LANES):
            r = min(first + lane, stop - 1)
            store(residuals, (r, k), errors[lane])
            store(fitted, (r, k), fit[lane] + levels[lane])
        for lane in range(LANES if keep_squares else 0):
            store(lines, (lane, i), squares[lane])
    return _totals(sums)
