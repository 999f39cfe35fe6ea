"""The loops of `kernel_smooth` over a block. Each fills out[row, point, bandwidth].

A row with a bad value becomes NaN, and the loop then returns False.
"""

import math
from typing import Any

import numpy as np

from mcstudy.numeric.jit import kernel, leaf, leaf_inline
from mcstudy.stats.arrays import Floats, row, row_index
from mcstudy.stats.smoothing.means import kernel_means
from mcstudy.stats.smoothing.polynomial import fit_workspace, local_fit, small_system, weighted_fit
from mcstudy.stats.smoothing.scans import Data, columns, data_set, extent, gather_row, merge_ties, weight_of
from mcstudy.stats.smoothing.shapes import GAUSSIAN, Form, is_bandwidth
from mcstudy.stats.smoothing.sweep import smooth_sorted


@leaf_inline
def valid_settings(at: Floats, bandwidths: Floats) -> bool:
    valid = True
    for point in at:
        valid &= abs(point) < math.inf
    for h in bandwidths:
        valid &= is_bandwidth(h)
    return valid


@leaf_inline
def _spoil(out: Floats, r: int) -> None:
    for j in range(out.shape[1]):
        for b in range(out.shape[2]):
            out[r, j, b] = math.nan


@leaf
def mean_rows(
    data: Any, at: Floats, h: Floats, shape: int, work: Floats, out: Floats, start: int, stop: int
) -> bool:
    x, y, weights, keep = data
    all_valid = True
    for r in range(start, stop):
        points, widths, kept = at[row_index(at, r)], h[row_index(h, r)], keep[row_index(keep, r)]
        xs, ys, ws = x[row_index(x, r)], y[row_index(y, r)], weights[row_index(weights, r)]
        valid = valid_settings(points, widths)
        for j in range(len(points)):
            valid &= kernel_means(xs, ys, ws, kept, points[j], widths, shape, work, out[r, j])
        if not valid:
            all_valid = False
            _spoil(out, r)
    return all_valid


@leaf
def _window(data: Data, at: float, radius: float, near: Floats) -> int:
    x, y, weights = data
    count: Any = np.uint64(0)  # an unsigned index needs no test for counting from the end
    for i in range(len(x)):
        near[0, count], near[1, count], near[2, count] = x[i], y[i], weight_of(weights, i)
        count += np.uint64(abs(x[i] - at) < radius)
    return np.int64(count).item()


@kernel
def fit_rows(block: Data, at: Floats, h: Floats, form: Form, out: Floats, start: int, stop: int) -> bool:
    n, all_valid = block[0].shape[1], True
    near, work, system = np.empty((3, n)), fit_workspace(n), small_system()
    for r in range(start, stop):
        data, points, widths = data_set(block, r), row(at, r), row(h, r)
        if not (extent(*data)[0] and valid_settings(points, widths)):
            all_valid = False
            _spoil(out, r)
            continue
        for j, point in enumerate(points):
            for b, width in enumerate(widths):
                count = _window(data, point, math.inf if form[0] == GAUSSIAN else width, near)
                out[r, j, b] = local_fit(columns(near, 0, count), point, width, form, work, system)
    return all_valid


@kernel
def sweep_rows(
    block: Data, orders: Any, at: Floats, h: Floats, form: Form, out: Floats, start: int, stop: int
) -> bool:
    """`orders` sort x and `at`. A task is one bandwidth of one row, so one data set can use several cores."""
    data, targets, fits = np.empty((3, block[0].shape[1])), np.empty(at.shape[1]), np.empty(at.shape[1])
    all_valid, valid, count = True, True, 0
    for task in range(start, stop):
        r, b = divmod(task, h.shape[1])
        points, places = row(at, r), row(orders[1], r)
        if b == 0 or task == start:
            valid, count = gather_row(block, orders[0], r, data)
            valid &= valid_settings(points, row(h, r))
            all_valid &= valid
            count = merge_ties(data, count)
            for j in range(len(points)):
                targets[j] = points[places[j]]
        if valid:
            smooth_sorted(*columns(data, 0, count), targets, row(h, r)[b], *form, fits)
        for j in range(len(points)):
            out[r, places[j], b] = fits[j] if valid else math.nan
    return all_valid


@kernel
def weighted_fits(x: Floats, y: Floats, k: Floats, at: Floats, degree: int, derivative: int) -> Floats:
    out, work, system = np.empty(len(at)), fit_workspace(len(x)), small_system()
    for j in range(len(at)):
        out[j] = weighted_fit(x, y, k[j], at[j], degree, derivative, work, system)
    return out
