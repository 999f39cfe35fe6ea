"""Leaving out each row of a regression, from the leverages of one fit."""

from typing import Any

import numpy as np

from mcstudy.numeric.jit import leaf
from mcstudy.stats.arrays import Floats, row_index
from mcstudy.stats.regression.core import Workspace, fit_into, workspace_in, workspace_size
from mcstudy.stats.regression.panels import PANEL_ROWS, combine, load_panel
from mcstudy.stats.regression.sandwich import rotate_panel
from mcstudy.stats.regression.status import OK
from mcstudy.stats.resampling.refits import SMALLEST_PIVOT
from mcstudy.stats.resampling.whitening import fill_transform


def score_rows(X: Floats, y: Floats, w: Floats, offset: int, outputs: Any) -> bool:
    """Fill a `Tally`'s arrays from data set `offset` on.

    A row whose leverage is too near 1 is marked as failed. Returns whether a fitted data set has one.
    """
    _, n, p = X.shape
    return _score_rows(X, y, w, offset, outputs, np.empty(workspace_size(n, p)), np.empty((p + 1, p)))


@leaf
def _score_rows(
    X: Floats, y: Floats, w: Floats, offset: int, outputs: Any, memory: Floats, small: Floats
) -> bool:
    (count, n, p), unsure = X.shape, False
    space, coef, transform = workspace_in(memory, n, p), small[0], small[1:]
    for r in range(count):
        design, weights, at = X[r], w[row_index(w, r)], offset + r
        solution = fit_into(design, y[r], weights, space, coef, outputs[2][at])
        fill_transform(space, solution.intercept, transform)
        for start in range(0, n, PANEL_ROWS):
            size = min(PANEL_ROWS, n - start)
            if size < n:  # else the fit has left the design there
                load_panel(design, start, size, space.centre, space.panel)
            failed = _score_panel(space, size, weights[start:], outputs, at, start)
            _move_fit(space, size, coef, transform, solution.intercept, outputs[0], at, start)
            unsure |= failed and solution.status == OK
    return unsure


@leaf
def _score_panel(space: Workspace, size: int, w: Floats, outputs: Any, r: int, start: int) -> bool:
    """A row's error is its residual over 1 − leverage. The residuals lie where the splits' totals go.

    The panel's first p lines become those of the basis, q, and the next w times the errors.
    """
    panel, line, p, any_failed = space.panel, space.line, len(space.inverse), False
    failed, split_totals, split_sizes = outputs[1][r, start:], outputs[2][r, start:], outputs[3][r, start:]
    row_totals, row_counts = outputs[4][r, start:], outputs[5][r, start:]
    rotate_panel(space.inverse, size, panel)
    for i in range(size):
        weight = w[i] if len(w) else 1.0
        left = 1.0 - weight * panel[p, i]
        error = split_totals[i] / left if left > SMALLEST_PIVOT else np.nan
        panel[p, i], line[i] = weight * error, weight * error * error
    for i in range(size):
        split_totals[i] = row_totals[i] = line[i] if panel[p, i] == panel[p, i] else 0.0
    for i in range(size):
        sound = panel[p, i] == panel[p, i]
        split_sizes[i] = row_counts[i] = sound & (w[i] > 0 if len(w) else True)
        any_failed |= not sound
    for i in range(size if any_failed else 0):
        failed[i] = panel[p, i] != panel[p, i]
    return any_failed


@leaf
def _move_fit(
    space: Workspace,
    size: int,
    coef: Floats,
    transform: Floats,
    intercept: int,
    out: Floats,
    r: int,
    start: int,
) -> None:
    """Without a row, the coefficients move by `transform` q times −w error."""
    panel, line, p = space.panel, space.line, len(coef)
    for j in range(p):
        first = 0 if j == intercept else j  # the other rows of `transform` are those of a triangle
        combine(panel[first:], p - first, size, transform[j, first:], line)
        own, whole = out[r, j, start:], coef[j]
        for i in range(size):
            own[i] = whole - line[i] * panel[p, i]
