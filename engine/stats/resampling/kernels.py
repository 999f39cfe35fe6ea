"""The pairs bootstrap of one data set, for users' own `@njit` code.

For one key these see the resamples that `bootstrap` does. A data set with a bad value gives NaN throughout.
"""

import math
from typing import Any

import numpy as np

from mcstudy.numeric.jit import kernel, plain_int
from mcstudy.numeric.lanes import LANES
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.core import fit_into, workspace
from mcstudy.stats.regression.panels import read_only
from mcstudy.stats.resampling.draws import Indices, fill_indices
from mcstudy.stats.resampling.medians import drawn_medians
from mcstudy.stats.resampling.refits import fits_a_table, refit, row_terms
from mcstudy.stats.resampling.schemes import resamples_a_tile
from mcstudy.stats.resampling.sums import add_drawn_numbers, add_panels, in_panels
from mcstudy.stats.resampling.whitening import fit_each


@kernel
def _tile(key: Any, first: int, resamples: int, n: int) -> Indices:
    """The rows of the resamples from `first` on, as far as its tile goes."""
    size = resamples_a_tile(4 * n)
    rows = np.empty((1, min(size, resamples - first), n), np.uint32)
    fill_indices(np.uint64(key), first // size, n, rows.reshape(-1))
    return rows


@kernel
def _all_finite(values: Floats) -> bool:
    finite = True
    for value in values.flat:
        finite &= math.isfinite(value)
    return finite


@kernel
def bootstrap_means(x: Floats, key: Any, resamples: int) -> Floats:
    n, out = len(x), np.full(resamples, np.nan)
    tiles = -(-resamples // resamples_a_tile(4 * n)) if _all_finite(x) else 0
    keys = np.full(1, np.uint64(key))
    add_drawn_numbers((x / n).reshape(1, n), keys, out.reshape(1, resamples), plain_int(0), tiles)
    return out


@kernel
def bootstrap_medians(x: Floats, key: Any, resamples: int) -> Floats:
    n, out = len(x), np.full(resamples, np.nan)
    ordered, ranks = np.empty((1, 1, n)), np.empty((1, 1, n), np.uint32)
    for rank, i in enumerate(np.argsort(x, kind="mergesort")):
        ordered[0, 0, rank], ranks[0, 0, i] = x[i], rank
    for first in range(0, resamples if _all_finite(x) else 0, resamples_a_tile(4 * n)):
        drawn_medians(ordered, ranks, _tile(key, first, resamples, n), first, out.reshape(1, 1, resamples))
    return out


@kernel
def bootstrap_sums(terms: Floats, key: Any, resamples: int) -> Floats:
    """The column sums of each resample of the rows of `terms`: shape (resamples, columns)."""
    n, width = terms.shape
    table = in_panels(np.ascontiguousarray(terms).reshape(1, n, width))
    out = np.full((resamples, table.shape[1] * LANES), np.nan)
    for first in range(0, resamples if _all_finite(terms) else 0, resamples_a_tile(4 * n)):
        rows = _tile(key, first, resamples, n)
        add_panels(table, rows, out[first : first + rows.shape[1]].reshape(1, rows.shape[1], -1))
    return out[:, :width]


@kernel
def bootstrap_wls(X: Floats, y: Floats, w: Floats, key: Any, resamples: int) -> Floats:
    """Coefficients of shape (resamples, p), with NaN for a singular resample. An empty `w` means 1."""
    if len(y) != len(X) or len(w) not in (0, len(X)):
        raise ValueError("y, and w unless it is empty, need a value for each row of X")
    design, response, weights = _counted_rows(X, y, w)
    (_, n, p), out = design.shape, np.full((1, X.shape[1], resamples), np.nan)
    coef, residuals, _, centred, inverse, transform = fit_each(design, response, weights)
    if not (n and np.isfinite(residuals[0, 0]) and _all_finite(X) and _all_finite(y)):
        return out[0].T
    by_sums, df = fits_a_table(n, p), np.zeros(1)  # no standard errors are wanted
    table = in_panels(row_terms((centred[0] @ inverse[0]).reshape(1, n, p)[: int(by_sums)], residuals))
    for first in range(0, resamples, resamples_a_tile(4 * n)):
        rows = _tile(key, first, resamples, n)
        if by_sums:
            sums = np.empty((1, rows.shape[1], table.shape[1] * LANES))
            add_panels(table, rows, sums)
            refit(sums, coef, transform, df, first, out)
        for b in range(rows.shape[1]):
            if _lacks(out[0, :, first + b], coef[0]):
                _refit_rows(design[0], response[0], weights[0], rows[0, b], coef[0], out[0, :, first + b])
    return out[0].T


@kernel
def _counted_rows(X: Floats, y: Floats, w: Floats) -> tuple[Floats, Floats, Floats]:
    """A block of one data set, without its rows of weight 0."""
    n, kept = np.count_nonzero(w) if len(w) else len(X), 0
    design, response, weights = np.empty((1, n, X.shape[1])), np.empty((1, n)), np.empty((1, n))
    for i in range(len(X)):
        if not len(w) or w[i]:
            response[0, kept], weights[0, kept] = y[i], w[i] if len(w) else 1.0
            for j in range(X.shape[1]):
                design[0, kept, j] = X[i, j]
            kept += 1
    return read_only(design), read_only(response), read_only(weights)


@kernel
def _lacks(values: Floats, estimate: Floats) -> bool:
    lacking = False
    for j in range(len(values)):
        lacking |= np.isnan(values[j]) and not np.isnan(estimate[j])
    return lacking


@kernel
def _refit_rows(X: Floats, y: Floats, w: Floats, rows: Indices, estimate: Floats, out: Floats) -> None:
    (n, p), weights = X.shape, np.zeros(len(X))
    for i in rows:
        weights[i] += w[i]
    coef = np.empty(p)
    fit_into(X, y, read_only(weights), workspace(n, p), coef, np.empty(n))
    singular = _lacks(coef, estimate)
    for j in range(p):
        out[j] = np.nan if singular else coef[j]
