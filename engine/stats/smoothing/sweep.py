"""Local polynomials at many sorted targets, from sorted, distinct x with positive weights."""

import math

import numpy as np

from mcstudy.numeric.jit import inline, kernel, leaf, leaf_inline
from mcstudy.stats.arrays import Floats
from mcstudy.stats.smoothing.gridding import REACH, SPAN, fill_grid, grid_workspace, gridded_record
from mcstudy.stats.smoothing.polynomial import (
    RECORD,
    fit_from_moments,
    fit_workspace,
    local_fit,
    small_system,
)
from mcstudy.stats.smoothing.power_sums import power_moments, power_workspace
from mcstudy.stats.smoothing.scans import Data, common_level, count_below
from mcstudy.stats.smoothing.shapes import GAUSSIAN, Form

Workspace = tuple[Floats, Floats, Floats, Floats]

# Gaussian weights below e⁻⁶⁰ of those that determine the fit cannot change it. Those points may be only
# a rounding error apart, which for each degree gives a distant point up to e⁷⁵ times their pull.
_NEGLIGIBLE_EXPONENT, _PULL_EXPONENT = 60.0, 75.0
_SERIES_REACH = 38.0  # bandwidths, at which the Gaussian underflows
_LEAST_SERIES_GROUP = 8


@inline
def sweep_workspace(targets: int) -> Workspace:
    return small_system(), power_workspace(), grid_workspace(), np.empty((targets, RECORD))


@leaf_inline
def _next_cluster(x: Floats, at: Floats, out: Floats, start: int, h: float) -> tuple[int, int]:
    """The next run of targets without a fit that is long and narrow enough for the Gaussian's series."""
    while start < len(at):
        stop, farthest = start, min(max(at[start] - x[0], x[-1] - at[start]) / h, _SERIES_REACH)
        while stop < len(at) and math.isnan(out[stop]) and (at[stop] - at[start]) * (farthest + 1) < h:
            stop += 1
        if stop - start >= _LEAST_SERIES_GROUP:
            return start, stop
        start = max(stop, start + 1)
    return len(at), len(at)


@leaf
def quick_fits(
    data: Data, at: Floats, h: float, form: Form, work: Workspace, out: Floats, information: Floats
) -> None:
    """Fits from shared sums, with NaN where those are too inexact: `careful_fit` then has the answer.

    An observation at a target has leverage weight / `information`.
    """
    (x, y, weights), (shape, degree, derivative), (system, sums, grid, records) = data, form, work
    level, gridded = common_level(y), shape == GAUSSIAN
    # The grid cannot resolve points that cluster within a small part of h: they get a second turn.
    for second_turn in range(1 + (gridded and 0 < degree < len(x))):
        span, reach = (SPAN * h, REACH * h) if gridded else (h, _SERIES_REACH * h if second_turn else h)
        stop = low = high = 0
        while stop < len(at):
            if second_turn:
                start, stop = _next_cluster(x, at, out, stop, h)
                if start == stop or _gap(x, at[start]) > REACH * h:
                    continue
            else:
                start, stop = stop, stop + 1
                while stop < len(at) and at[stop] - at[start] < span and at[stop] - at[stop - 1] < 2 * reach:
                    stop += 1
            while low < len(x) and at[start] - x[low] >= reach:
                low += 1
            while high < len(x) and x[high] - at[stop - 1] < reach:
                high += 1
            if high - low <= degree:
                for j in range(start, stop):
                    out[j] = information[j] = math.nan
                continue
            near, targets = (x[low:high], y[low:high], weights[low:high]), at[start:stop]
            if gridded:
                fill_grid(near, level, targets, h, grid)
            else:
                power_moments(near, level, targets, h, form, sums, records)
            for j in range(start, stop):
                record = records[0 if gridded else j - start]
                if gridded:
                    gridded_record(targets, j - start, h, degree, grid, record)
                value = fit_from_moments(record, degree, derivative, system)
                out[j], information[j] = value + (0.0 if derivative else level), system[0, 0]
        gridded = False


@leaf_inline
def _gap(x: Floats, at: float) -> float:
    above = count_below(x, at)
    return min(at - x[above - 1] if above else math.inf, x[above] - at if above < len(x) else math.inf)


@leaf
def gaussian_margin(weights: Floats) -> float:
    """How far log K must fall before a point is negligible, whatever its weight."""
    lightest, heaviest = math.inf, 0.0
    for weight in weights:
        lightest, heaviest = min(lightest, weight), max(heaviest, weight)
    return _NEGLIGIBLE_EXPONENT + math.log(heaviest) - math.log(lightest)


@leaf
def careful_fit(
    data: Data, at: float, h: float, form: Form, margin: float, work: Floats, system: Floats
) -> float:
    """`local_fit` on the points that can matter. A weight may be zero here."""
    (x, y, weights), (shape, degree, _) = data, form
    low = high = count_below(x, at)
    radius = h
    if shape == GAUSSIAN:
        found = 0
        while found <= degree and (low > 0 or high < len(x)):
            leftwards = high == len(x) or (low > 0 and at - x[low - 1] < x[high] - at)
            low, high, i = (low - 1, high, low - 1) if leftwards else (low, high + 1, high)
            found += weights[i] > 0.0
            radius = abs(x[i] - at)
        radius = math.sqrt(radius * radius + 2.0 * (margin + degree * _PULL_EXPONENT) * h * h)
    while low > 0 and at - x[low - 1] <= radius:
        low -= 1
    while high < len(x) and x[high] - at <= radius:
        high += 1
    return local_fit((x[low:high], y[low:high], weights[low:high]), at, h, form, work, system)


@kernel
def smooth_sorted(
    x: Floats,
    y: Floats,
    weights: Floats,
    at: Floats,
    h: float,
    shape: int,
    degree: int,
    derivative: int,
    out: Floats,
) -> None:
    """`kernel_smooth` for one bandwidth. x and `at` ascend, x has no ties and weights are positive."""
    data, form = (x, y, weights), (shape, degree, derivative)
    quick_fits(data, at, h, form, sweep_workspace(len(at)), out, np.empty(len(at)))
    work, system, margin = fit_workspace(len(x)), small_system(), 0.0
    for j in range(len(at)):
        if math.isnan(out[j]):
            if j > 0 and at[j] == at[j - 1]:
                out[j] = out[j - 1]
                continue
            margin = margin or gaussian_margin(weights)
            out[j] = careful_fit(data, at[j], h, form, margin, work, system)
