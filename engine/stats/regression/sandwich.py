"""Leverage, and covariances that are robust to unequal variances or clusters, for one fit.

Rows are taken to the coordinates q = M z in which the design is orthonormal, so the meat of the
sandwich is as well conditioned as the residuals allow, whatever X is like.
"""

import math

import numpy as np

from mcstudy.numeric.jit import kernel, leaf_reduction
from mcstudy.numeric.lanes import LANES, load, splat, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.panels import (
    PANEL_ROWS,
    add_gram,
    clear,
    combine,
    dot,
    load_panel,
    padded,
    read_only,
)
from mcstudy.stats.regression.triangular import cholesky

FULL = 1 - 1e-10  # a leverage above this is 1 up to rounding


@leaf_reduction
def rotate_panel(inverse: Floats, count: int, panel: Floats) -> None:
    """Replace each z in the panel with M z, and leave |M z|² in the panel's row p."""
    p = len(inverse)
    for j in range(p - 1, -1, -1):
        combine(panel, j + 1, count, inverse[j], panel[j])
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
def sandwich_root(
    X: Floats,
    w: Floats,
    residuals: Floats,
    centre: Floats,
    inverse: Floats,
    power: int,
    clusters: Floats,
    panel: Floats,
    line: Floats,
    meat: Floats,
    root: Floats,
    isolated: Floats,
) -> int:
    """Fill `root` so that root'root is the robust covariance of the centred coefficients.

    Squared residuals are divided by (1 - leverage) ** `power`: 0 for HC0, 1 for HC2, 2 for HC3. If
    `clusters` is not empty, it numbers each row's cluster from 0, and the result is CR0.
    Returns the number of clusters with a positive weight, or of rows left out for having leverage 1.
    `isolated` gets a generic combination of those rows' q: a coefficient rests on them if its column
    of M is not orthogonal to it.
    """
    n, p = X.shape
    for j in range(p):
        isolated[j] = 0.0
    clear(meat)
    found = 0
    if len(clusters):
        found = _cluster_meat(X, w, residuals, centre, inverse, clusters, panel, meat)
    for start in range(0, n - len(clusters), PANEL_ROWS):
        count, errors, given = min(n - start, PANEL_ROWS), residuals[start:], w[start:]
        load_panel(X, start, count, centre, panel)
        rotate_panel(inverse, count, panel)
        before = found
        store(line, (padded(count) - LANES,), splat(0.0))
        for i in range(count):
            weight = given[i] if len(w) else 1.0
            left = 1.0 - weight * panel[p, i] if power else 1.0
            found += left < 1 - FULL
            square = (weight * errors[i]) ** 2 / (left * left if power == 2 else left)
            line[i] = square if left >= 1 - FULL and weight > 0 else 0.0
        for i in range(count if found > before else 0):
            if panel[p, i] * (given[i] if len(w) else 1.0) > FULL:
                for j in range(p):
                    isolated[j] += panel[j, i] * (2 + math.cos(start + i)) / math.sqrt(panel[p, i])
        add_gram(panel, p, padded(count), line, meat)
    cholesky(meat, p, 1e-15)
    for k in range(p):
        for j in range(p):
            total = 0.0
            for i in range(max(j, k), p):
                total += meat[i, k] * inverse[i, j]
            root[k, j] = total
    return found


@kernel
def _cluster_meat(
    X: Floats,
    w: Floats,
    residuals: Floats,
    centre: Floats,
    inverse: Floats,
    clusters: Floats,
    panel: Floats,
    meat: Floats,
) -> int:
    n, p = X.shape
    groups = 0
    for i in range(n):
        groups = max(groups, int(clusters[i]) + 1)
    scores, present = np.zeros((groups, p)), np.zeros(groups)
    for i in range(n):
        weight, group = w[i] if len(w) else 1.0, int(clusters[i])
        if weight > 0:
            present[group] = 1.0
            for j in range(p):
                scores[group, j] += weight * residuals[i] * (X[i, j] - centre[j])
    origin = np.zeros(p)
    for start in range(0, groups, PANEL_ROWS):
        count = min(groups - start, PANEL_ROWS)
        load_panel(read_only(scores), start, count, origin, panel)
        rotate_panel(inverse, count, panel)
        add_gram(panel, p, count, present[start:], meat)
    return math.floor(dot(present, present, groups))
