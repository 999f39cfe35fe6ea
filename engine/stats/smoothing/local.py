"""Exact kernel regression: local means and local polynomials."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, as_floats, one_of, require
from mcstudy.stats.options import whole_number
from mcstudy.stats.smoothing.local_rows import fit_rows, mean_rows, sweep_rows, valid_settings, weighted_fits
from mcstudy.stats.smoothing.means import WORK, Mask
from mcstudy.stats.smoothing.ordering import stable_order
from mcstudy.stats.smoothing.sample import Sample, as_sample, as_setting, reject_bad_points
from mcstudy.stats.smoothing.scans import gather
from mcstudy.stats.smoothing.shapes import MAX_DEGREE, SHAPES, Form, reject_bad_bandwidths

KernelFunction = Callable[[Floats], ArrayLike]

# Up to this many points, a pass over the data for each costs less than sorting: for means, and for fits.
_FEW_MEANS, _FEW_FITS = 24, 4
# A user's kernel function is given about this many values at a time.
_BATCH = 2**15
_KEEP_ALL = np.empty((1, 0), dtype=bool)
_KEEP_ALL.setflags(write=False)


def kernel_smooth(
    x: ArrayLike,
    y: ArrayLike,
    at: ArrayLike | None,
    bandwidth: ArrayLike,
    kernel: str | KernelFunction = "gaussian",
    degree: int = 0,
    weights: ArrayLike | None = None,
    *,
    derivative: int = 0,
    per_row: str | Collection[str] = (),
) -> Any:
    """Fit a polynomial around each point of `at`, with weights `weights · K((x − at) / bandwidth)`.

    x, y and weights have shape (..., n). The result has their leading axes, then the shape of
    `bandwidth`, then that of `at`. It is NaN where a window holds fewer than degree + 1 distinct x.
    `at=None` stands for each data set's own x. `per_row` names those of "at" and "bandwidth" that
    start with the leading axes, and so differ between data sets.

    >>> float(kernel_smooth([1, 2, 3, 9], [2, 4, 9, 0], at=2, bandwidth=1.5, kernel="uniform"))
    5.0
    """
    if not callable(kernel) and not (type(kernel) is str and kernel in SHAPES):
        one_of("kernel", kernel, SHAPES)
    degree = whole_number("degree", degree, 0, MAX_DEGREE)
    derivative = whole_number("derivative", derivative, 0, degree)
    own = _names(per_row) if per_row else ()
    sample, keep = (as_sample(x, y, None), _KEEP_ALL) if weights is None else _sample_and_mask(x, y, weights)
    h_shape, h = as_setting("bandwidth", bandwidth, sample.leading, "bandwidth" in own)
    if at is None:
        at_shape, points = sample.x.shape[1:], sample.x
    else:
        at_shape, points = as_setting("at", at, sample.leading, "at" in own)

    count = points.shape[1]
    out = np.empty((sample.rows, count, h.shape[1]))
    if degree == 0 and count <= _FEW_MEANS and not callable(kernel):
        valid = _by_means(sample, keep, points, h, SHAPES[kernel], out)
    else:
        if keep is not _KEEP_ALL:
            sample = replace(sample, weights=as_floats("weights", keep))
        if callable(kernel):
            valid = _by_function(sample, points, h, kernel, degree, derivative, out)
        else:
            valid = _by_fits(sample, points, h, (SHAPES[kernel], degree, derivative), out)
    if not valid:
        sample.reject_bad_values()
        if not (sample.leading and "bandwidth" in own):
            reject_bad_bandwidths("bandwidth", h.reshape(h_shape))
        if at is not None and not (sample.leading and "at" in own):
            reject_bad_points(points, at_shape)
    if h_shape and at_shape:
        out = np.ascontiguousarray(out.transpose(0, 2, 1))
    return sample.shaped(out, *h_shape, *at_shape)


def _names(per_row: Any) -> Collection[str]:
    given = per_row if isinstance(per_row, (tuple, list, set)) else (per_row,)
    return [one_of("per_row", name, ("at", "bandwidth")) for name in given]


def _sample_and_mask(x: ArrayLike, y: ArrayLike, weights: ArrayLike) -> tuple[Sample, Mask]:
    """Boolean weights stay as they are: converting them would take half as long as smoothing."""
    if type(weights) is np.ndarray and weights.dtype == np.bool_:
        sample = as_sample(x, y, None)
        if weights.shape == (*sample.leading, sample.n):
            keep = np.ascontiguousarray(weights).reshape(-1, sample.n)
            keep.setflags(write=False)
            return sample, keep
    return as_sample(x, y, weights), _KEEP_ALL


def _by_means(sample: Sample, keep: Mask, at: Floats, h: Floats, shape: int, out: Floats) -> bool:
    data, (rows, points, widths) = (sample.x, sample.y, sample.weights, keep), out.shape

    def work(start: int, stop: int) -> bool:
        return mean_rows(data, at, h, shape, np.empty(WORK), out, start, stop)

    return work(0, 1) if rows == 1 else all(in_threads(work, rows, 0.2 * sample.n * points * (widths + 1)))


def _by_fits(sample: Sample, at: Floats, h: Floats, form: Form, out: Floats) -> bool:
    rows, points, widths = out.shape
    if points <= _FEW_FITS:
        work = partial(fit_rows, sample.arrays, at, h, form, out)
        return all(in_threads(work, rows, 3.0 * sample.n * points * widths))
    order = stable_order(sample.x)
    orders = order, order if at is sample.x else at.argsort()
    work = partial(sweep_rows, sample.arrays, orders, at, h, form, out)
    return all(in_threads(work, rows * widths, 15.0 * (sample.n + points)))


def _by_function(
    sample: Sample, at: Floats, h: Floats, function: KernelFunction, degree: int, derivative: int, out: Floats
) -> bool:
    out.fill(math.nan)
    data, order, valid = np.empty((3, sample.n)), np.arange(sample.n), True
    for r in range(len(out)):
        xs, ys, ws, points, widths = (array[r % len(array)] for array in (*sample.arrays, at, h))
        count = gather(xs, ys, ws, order, data)
        if count < 0 or not valid_settings(points, widths):
            valid = False
            continue
        x, y, weights = data[:, :count]
        step = 1 + _BATCH // sample.n
        for b, width in enumerate(widths):
            for j in range(0, len(points), step):
                some = points[j : j + step]
                k = _kernel_values(function, ((x - some[:, None]) / width).ravel()).reshape(len(some), count)
                out[r, j : j + step, b] = weighted_fits(x, y, k * weights, some, degree, derivative)
    return valid


def _kernel_values(function: KernelFunction, u: Floats) -> Floats:
    k = as_floats("kernel(u)", function(u))
    if k.shape != u.shape:
        raise ValueError(f"kernel must return one weight for each u, but gave shape {k.shape} for {u.shape}")
    require("kernel(u)", k, np.isfinite(k), "finite")
    return k
