"""Leverage, and covariances that are robust to unequal variances or clusters, for one fit.

Rows are taken to the coordinates q = M z in which the design is orthonormal, so the meat of the
sandwich is as well conditioned as the residuals allow, whatever X is like.
"""

import math

import numpy as np

from mcstudy.numeric.jit import leaf_inline, leaf_reduction, merged
from mcstudy.numeric.lanes import LANES, load, splat, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression import fits
from mcstudy.stats.regression.core import Workspace
from mcstudy.stats.regression.elements import Element, Elements
from mcstudy.stats.regression.panels import (
    PANEL_ROWS,
    add_gram,
    clear,
    combine_between,
    dot,
    load_panel,
    padded,
    read_only,
)
from mcstudy.stats.regression.status import OK
from mcstudy.stats.regression.triangular import factor_in_place

FULL = 1 - 1e-10  # a leverage above this is 1 up to rounding
MEAT_TOLERANCE = 1e-15
_STRETCH = 8 * LANES  # rows whose columns all stay in the nearest cache while they are rotated


@leaf_inline
def is_plain(totals: Floats, r: int, p: int) -> bool:
    """Whether fit r has no caveat, no aliased column and a residual degree of freedom."""
    return totals[r, fits.STATUS] == OK and totals[r, fits.N] > totals[r, fits.RANK] == p


@leaf_reduction
def rotate_panel(inverse: Elements, count: int, panel: Floats) -> None:
    """Replace each z in the panel with M z, and leave |M z|² in the panel's row p."""
    p = len(inverse)
    for start in range(0, count, _STRETCH):
        for j in range(p - 1, -1, -1):
            combine_between(panel, j + 1, start, min(start + _STRETCH, padded(count)), inverse[j], panel[j])
    for i in range(0, count, LANES):
        norm = splat(0.0)
        for j in range(p):
            norm += load(panel, (j, i)) * load(panel, (j, i))
        store(panel, (p, i), norm)


@leaf_reduction
def leverage_into(
    X: Floats, w: Floats, centre: Floats, inverse: Floats, panel: Floats, leverage: Floats
) -> None:
    """Fill `leverage` with the diagonal of the hat matrix."""
    n, p = X.shape
    for start in range(0, n, PANEL_ROWS):
        count, given, out = min(n - start, PANEL_ROWS), w[start:], leverage[start:]
        load_panel(X, start, count, centre, panel)
        rotate_panel(inverse, count, panel)
        for i in range(count):
            value = panel[p, i] * (given[i] if len(w) else 1.0)
            out[i] = 1.0 if value > FULL else value


@leaf_reduction
def weigh_errors(norms: Floats, w: Floats, count: int, power: int, errors: Floats) -> int:
    """Replace each e with (w e)² / (1 - leverage) ** `power`: 0 gives HC0, 1 HC2 and 2 HC3.

    `norms` holds |q|². Returns how many rows get 0 instead, because that would divide by zero.
    """
    isolated = 0
    for i in range(count):
        weight = w[i] if len(w) else 1.0
        left = 1.0 - weight * norms[i] if power else 1.0
        isolated += left < 1 - FULL
        square = (weight * errors[i]) ** 2
        square = square / (left * left if power == 2 else left) if power else square
        errors[i] = square if left >= 1 - FULL and weight > 0 else 0.0
    return isolated


@merged
def row_meat(
    X: Floats, w: Floats, residuals: Floats, centre: Floats, inverse: Floats, power: int, space: Workspace
) -> int:
    """Add Σ q q', weighted by `weigh_errors`, to `space.factor`.

    Returns how many rows were left out for having leverage 1. `space.centred_coef` gets a generic
    combination of their q: a coefficient rests on them if its column of M is not orthogonal to that.
    """
    (n, p), panel, line, isolated, found = X.shape, space.panel, space.line, space.centred_coef, 0
    for j in range(p):
        isolated[j] = 0.0
    for start in range(0, n, PANEL_ROWS):
        count, errors, given, before = min(n - start, PANEL_ROWS), residuals[start:], w[start:], found
        load_panel(X, start, count, centre, panel)
        rotate_panel(inverse, count, panel)
        store(line, (padded(count) - LANES,), splat(0.0))
        for i in range(count):
            line[i] = errors[i]
        found += weigh_errors(panel[p], given, count, power, line)
        for i in range(count if found > before else 0):
            if panel[p, i] * (given[i] if len(w) else 1.0) > FULL:
                for j in range(p):
                    isolated[j] += panel[j, i] * (2 + math.cos(start + i)) / math.sqrt(panel[p, i])
        add_gram(panel, p, padded(count), line, space.factor)
    return found


@merged
def cluster_meat(
    X: Floats,
    w: Floats,
    residuals: Floats,
    centre: Floats,
    inverse: Floats,
    clusters: Floats,
    scores: Floats,
    present: Floats,
    space: Workspace,
) -> int:
    """Add each cluster's outer product of Σ q w e to `space.factor`.

    `clusters` number the rows of `scores` and `present`, which are spare memory. Returns how many
    clusters have a positive weight.
    """
    (n, p), groups = X.shape, len(scores)
    clear(scores)
    present[:groups].fill(0.0)
    for i in range(n):
        weight, group = w[i] if len(w) else 1.0, np.uintp(clusters[i])
        if weight > 0:
            present[group] = 1.0
            for j in range(p):
                scores[group, j] += weight * residuals[i] * (X[i, j] - centre[j])
    for j in range(p):
        space.centre[j] = 0.0
    for start in range(0, groups, PANEL_ROWS):
        count = min(groups - start, PANEL_ROWS)
        load_panel(read_only(scores), start, count, space.centre, space.panel)
        rotate_panel(inverse, count, space.panel)
        add_gram(space.panel, p, count, present[start:], space.factor)
    return int(dot(present, present, groups))


@leaf_reduction
def sandwich_root(meat: Elements, inverse: Elements, scale: Element, root: Elements) -> None:
    """Fill `root` so that root'root = scale² M' meat M, the covariance of the centred coefficients."""
    p = len(inverse)
    factor_in_place(meat, p, MEAT_TOLERANCE)
    clear(root)
    for i in range(p):
        for k in range(i + 1):
            multiple = scale * meat[i, k]
            for j in range(i + 1):
                root[k, j] += multiple * inverse[i, j]
