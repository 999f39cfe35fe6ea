"""The loops of `kernel_smooth` over a block. Each fills out[row, point, bandwidth].

A row with a bad value becomes NaN, and the loop then returns False.
"""

import math
from typing import Any

import numpy as np

from mcstudy.numeric.jit import kernel, leaf, leaf_inline
from mcstudy.stats.arrays import Floats, row, row_index
from mcstudy.stats.smoothing.means import Mask, kernel_means
from mcstudy.stats.smoothing.polynomial import fit_workspace, local_fit, small_system, weighted_fit
from mcstudy.stats.smoothing.scans import Indices, extent, gather, merge_ties, weight_of
from mcstudy.stats.smoothing.shapes import GAUSSIAN, is_bandwidth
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
    x: Floats,
    y: Floats,
    weights: Floats,
    keep: Mask,
    at: Floats,
    h: Floats,
    shape: int,
    work: Floats,
    out: Floats,
    start: int,
    stop: int,
) -> bool:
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
def _window(x: Floats, y: Floats, weights: Floats, at: float, radius: float, data: Floats) -> int:
    count: Any = np.uint64(0)  # an unsigned index needs no test for counting from the end
    for i in range(len(x)):
        data[0, count], data[1, count], data[2, count] = x[i], y[i], weight_of(weights, i)
        count += np.uint64(abs(x[i] - at) < radius)
    return np.int64(count).item()


@kernel
def fit_rows(
    x: Floats,
    y: Floats,
    weights: Floats,
    at: Floats,
    h: Floats,
    shape: int,
    degree: int,
    derivative: int,
    out: Floats,
    start: int,
    stop: int,
) -> bool:
    data, work, system = np.empty((3, x.shape[1])), fit_workspace(x.shape[1]), small_system()
    all_valid = True
    for r in range(start, stop):
        xs, ys, ws, points, widths = row(x, r), row(y, r), row(weights, r), row(at, r), row(h, r)
        if not (extent(xs, ys, ws)[0] and valid_settings(points, widths)):
            all_valid = False
            _spoil(out, r)
            continue
        for j, point in enumerate(points):
            for b, width in enumerate(widths):
                n = _window(xs, ys, ws, point, math.inf if shape == GAUSSIAN else width, data)
                out[r, j, b] = local_fit(
                    data[0, :n],
                    data[1, :n],
                    data[2, :n],
                    point,
                    width,
                    shape,
                    degree,
                    derivative,
                    work,
                    system,
                )
    return all_valid


@kernel
def sweep_rows(
    x: Floats,
    y: Floats,
    weights: Floats,
    order: Indices,
    at_order: Indices,
    at: Floats,
    h: Floats,
    shape: int,
    degree: int,
    derivative: int,
    out: Floats,
    start: int,
    stop: int,
) -> bool:
    """A task is one bandwidth of one row, so that a single data set can use several cores."""
    data, targets, fits = np.empty((3, x.shape[1])), np.empty(at.shape[1]), np.empty(at.shape[1])
    all_valid, valid, count = True, True, 0
    for task in range(start, stop):
        r, b = divmod(task, h.shape[1])
        points, places = row(at, r), row(at_order, r)
        if b == 0 or task == start:
            count = gather(row(x, r), row(y, r), row(weights, r), row(order, r), data)
            valid = count >= 0 and valid_settings(points, row(h, r))
            all_valid &= valid
            count = merge_ties(data, count)
            for j in range(len(points)):
                targets[j] = points[places[j]]
        if valid:
            xs, ys, ws = data[0, :count], data[1, :count], data[2, :count]
            smooth_sorted(xs, ys, ws, targets, row(h, r)[b], shape, degree, derivative, fits)
        for j in range(len(points)):
            out[r, places[j], b] = fits[j] if valid else math.nan
    return all_valid


@kernel
def weighted_fits(x: Floats, y: Floats, k: Floats, at: Floats, degree: int, derivative: int) -> Floats:
    out, work, system = np.empty(len(at)), fit_workspace(len(x)), small_system()
    for j in range(len(at)):
        out[j] = weighted_fit(x, y, k[j], at[j], degree, derivative, work, system)
    return out
