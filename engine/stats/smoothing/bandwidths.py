"""Choosing a kernel smoother's bandwidth by cross-validation."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcstudy.numeric import jit
from mcstudy.numeric.threads import in_threads
from mcstudy.random import Rng, stream_keys
from mcstudy.random.philox import fill_permutation
from mcstudy.stats.arrays import Floats, as_floats, one_of, require, row
from mcstudy.stats.options import whole_number
from mcstudy.stats.smoothing.ordering import stable_order
from mcstudy.stats.smoothing.polynomial import fit_workspace, small_system
from mcstudy.stats.smoothing.sample import BAD_VALUES, OK, TOO_FEW_POINTS, Sample, as_sample
from mcstudy.stats.smoothing.scans import Data, Indices, columns, gather_row, merge_ties, weight_of
from mcstudy.stats.smoothing.shapes import MAX_DEGREE, SHAPES, Form, is_bandwidth, reject_bad_bandwidths
from mcstudy.stats.smoothing.sweep import (
    careful_fit,
    gaussian_margin,
    quick_fits,
    smooth_sorted,
    sweep_workspace,
)

_DEFAULT_CANDIDATES = 30
# With less than this left of 1 − leverage, dividing by it would magnify rounding errors too much.
_LEAST_REMAINDER = 1e-3


@dataclass(frozen=True)
class BandwidthChoice:
    """The best `bandwidth`, and the cross-validated `mse` of each of the `candidates`."""

    bandwidth: Any
    candidates: Floats
    mse: Floats
    status: Any


def select_bandwidth(
    x: ArrayLike,
    y: ArrayLike,
    candidates: ArrayLike | None = None,
    kernel: str = "gaussian",
    degree: int = 0,
    weights: ArrayLike | None = None,
    *,
    folds: int | ArrayLike | None = None,
    rng: Rng = None,
) -> BandwidthChoice:
    """The candidate with which `kernel_smooth` best predicts left-out observations.

    `folds` is None for leave-one-out, a number of random folds, or each observation's fold label.
    A candidate that leaves any prediction undefined has `mse` NaN and is not chosen. The default
    candidates rise geometrically from about the spacing of x to twice its range.
    """
    shape = SHAPES[one_of("kernel", kernel, SHAPES)]
    degree = whole_number("degree", degree, 0, MAX_DEGREE)
    sample = as_sample(x, y, weights)
    if candidates is None:
        widths = np.full((sample.rows, _DEFAULT_CANDIDATES), math.nan)
    else:
        given = as_floats("candidates", candidates)
        if given.ndim != 1 or not given.size:
            raise ValueError(f"candidates must be a list of bandwidths, but has shape {given.shape}")
        reject_bad_bandwidths("candidates", given)
        widths = np.tile(given, (sample.rows, 1))
    labels, order = _fold_labels(sample, folds, rng), stable_order(sample.x)
    mse, status = np.empty(widths.shape), np.zeros(sample.rows, np.int8)
    work = partial(_score_rows, sample.arrays, order, labels, (shape, degree, 0), (widths, mse, status))
    in_threads(work, widths.size, 40.0 * sample.n)
    undefined = np.isnan(mse)
    status[undefined.all(axis=1) & (status == OK)] = TOO_FEW_POINTS
    best = widths[np.arange(sample.rows), np.where(undefined, math.inf, mse).argmin(axis=1)]
    return BandwidthChoice(
        status=sample.checked(
            status, f"no candidate leaves {degree + 1} distinct x around each left-out one"
        ),
        bandwidth=sample.shaped(np.where(status == OK, best, math.nan)),
        candidates=sample.shaped(widths, widths.shape[1]),
        mse=sample.shaped(mse, widths.shape[1]),
    )


def _fold_labels(sample: Sample, folds: Any, rng: Rng) -> Indices:
    """Folds numbered from 0, in one shared row or a row for each data set; empty for leave-one-out."""
    if folds is None:
        return np.empty((1, 0), np.int64)
    if np.ndim(folds) == 0:
        count = whole_number("folds", folds, 2, sample.n)
        return _random_folds(sample.weights, sample.n, count, stream_keys(rng, sample.leading))
    labels = np.asarray(folds)
    if labels.shape not in ((sample.n,), (*sample.leading, sample.n)):
        raise ValueError(f"folds must label the {sample.n} observations, but has shape {labels.shape}")
    require("folds", labels, labels == labels, "free of missing values")
    return np.unique(labels, return_inverse=True)[1].reshape(-1, sample.n)


@jit.kernel
def _random_folds(weights: Floats, n: int, folds: int, keys: Any) -> Indices:
    """Folds as equal as possible in their numbers of positive weights."""
    labels, shuffled = np.empty((len(keys), n), np.int64), np.empty(n, np.int64)
    for r in range(len(keys)):
        used = 0
        for i in range(n):
            labels[r, i] = used
            used += weight_of(row(weights, r), i) > 0.0
        fill_permutation(keys[r], 0, shuffled[:used])
        for i in range(n):
            labels[r, i] = shuffled[labels[r, i]] % folds if labels[r, i] < used else 0
    return labels


@jit.leaf_inline
def _default_candidate(x: Floats, place: float) -> float:
    """From distinct sorted x. The spacing is taken in the middle half, which outliers cannot stretch."""
    first = len(x) // 4
    last = len(x) - 1 - first
    if first >= last:
        return 1.0
    smallest = 0.25 * len(x) ** 0.25 * (x[last] - x[first]) / (last - first)
    return smallest * (2.0 * (x[-1] - x[0]) / smallest) ** place


@jit.leaf_inline
def _copy(data: Floats, i: int, into: Floats, j: int) -> None:
    into[0, j], into[1, j], into[2, j] = data[0, i], data[1, i], data[2, i]


@jit.kernel
def _leave_one_out(data: Floats, n: int, merged: Floats, m: int, h: float, form: Form) -> float:
    """The weighted sum of squared errors, from residual / (1 − leverage) wherever that is accurate."""
    x, y, weights = distinct = columns(merged, 0, m)
    fits, information = np.empty(m), np.empty(m)
    quick_fits(distinct, x, h, form, sweep_workspace(m), fits, information)
    work, system, margin = fit_workspace(m), small_system(), 0.0
    total, j = 0.0, 0
    for i in range(n):
        j += data[0, i] != x[j]
        value, weight = data[1, i], data[2, i]
        remainder = 1.0 - weight / information[j]
        error = (value - fits[j]) / remainder
        if math.isnan(error) or remainder < _LEAST_REMAINDER:
            margin = margin or gaussian_margin(data[2, :n])
            mean, mass = y[j], weights[j]
            weights[j] = mass - weight
            y[j] = mean + weight * (mean - value) / weights[j] if weights[j] > 0.0 else mean
            error = value - careful_fit(distinct, x[j], h, form, margin, work, system)
            y[j], weights[j] = mean, mass
            if math.isnan(error):
                return math.nan
        total += weight * error * error
    return total


@jit.kernel
def _leave_folds_out(data: Floats, n: int, labels: Indices, h: float, form: Form) -> float:
    training, held, fits = np.empty((3, n)), np.empty((3, n)), np.empty(n)
    total, fold, done = 0.0, 0, 0
    while done < n and not math.isnan(total):
        kept = left = 0
        for i in range(n):
            _copy(data, i, training, kept)
            _copy(data, i, held, left)
            kept += labels[i] != fold
            left += labels[i] == fold
        smooth_sorted(*columns(training, 0, merge_ties(training, kept)), held[0, :left], h, *form, fits)
        for i in range(left):
            total += held[2, i] * (held[1, i] - fits[i]) ** 2
        fold, done = fold + 1, done + left
    return total


@jit.kernel
def _score_rows(
    block: Data, order: Indices, labels: Indices, form: Form, out: Any, start: int, stop: int
) -> None:
    """A task is one candidate of one row. A candidate that is NaN is replaced by the default."""
    (x, _, weights), (widths, mse, status) = block, out
    data, merged = np.empty((3, x.shape[1])), np.empty((3, x.shape[1]))
    folds = np.empty(labels.shape[1], np.int64)
    valid, n, m, mass = True, 0, 0, 0.0
    for task in range(start, stop):
        r, b = divmod(task, widths.shape[1])
        if b == 0 or task == start:
            (valid, n), mass = gather_row(block, order, r, data), 0.0
            for i in range(n):
                _copy(data, i, merged, i)
                mass += data[2, i]
            m, used = merge_ties(merged, n), 0
            for i in row(order, r)[: len(folds)]:
                folds[used] = row(labels, r)[i]
                used += weight_of(row(weights, r), i) > 0.0
        mse[r, b] = math.nan
        if not valid:
            status[r] = BAD_VALUES
            continue
        if math.isnan(widths[r, b]):
            widths[r, b] = _default_candidate(merged[0, :m], b / (widths.shape[1] - 1))
        if not is_bandwidth(widths[r, b]):
            continue
        if len(folds):
            mse[r, b] = _leave_folds_out(data, n, folds, widths[r, b], form) / mass
        else:
            mse[r, b] = _leave_one_out(data, n, merged, m, widths[r, b], form) / mass
