"""Local polynomials at many sorted targets, from sorted, distinct x with positive weights."""

import math

import numpy as np

from mcstudy.numeric.jit import inline, kernel
from mcstudy.stats.arrays import Floats
from mcstudy.stats.smoothing.gridding import REACH, SPAN, grid_workspace, gridded_moments
from mcstudy.stats.smoothing.leaves import leaf
from mcstudy.stats.smoothing.polynomial import (
    RECORD,
    fit_from_moments,
    fit_workspace,
    local_fit,
    small_system,
)
from mcstudy.stats.smoothing.power_sums import power_moments, power_workspace
from mcstudy.stats.smoothing.sample import common_level, count_below
from mcstudy.stats.smoothing.shapes import GAUSSIAN

Workspace = tuple[Floats, Floats, Floats, Floats]

# Gaussian weights below e⁻⁶⁰ of those that determine the fit cannot change it.
_NEGLIGIBLE_EXPONENT = 60.0


@inline
def sweep_workspace(targets: int) -> Workspace:
    return small_system(), power_workspace(), grid_workspace(), np.empty((targets, RECORD))


@leaf
def quick_fits(
    x: Floats,
    y: Floats,
    weights: Floats,
    at: Floats,
    h: float,
    shape: int,
    degree: int,
    derivative: int,
    work: Workspace,
    out: Floats,
    information: Floats,
) -> None:
    """Fits from shared sums, with NaN where those are too inexact: `careful_fit` then has the answer.

    An observation at a target has leverage weight / `information`.
    """
    system, sums, grid, records = work
    span, reach = (SPAN * h, REACH * h) if shape == GAUSSIAN else (h, h)
    level, stop, low, high = common_level(y), 0, 0, 0
    while stop < len(at):
        start, stop = stop, stop + 1
        while stop < len(at) and at[stop] - at[start] < span and at[stop] - at[stop - 1] < 2.0 * reach:
            stop += 1
        while low < len(x) and at[start] - x[low] >= reach:
            low += 1
        while high < len(x) and x[high] - at[stop - 1] < reach:
            high += 1
        if high - low <= degree:
            for j in range(start, stop):
                out[j] = information[j] = math.nan
            continue
        xs, ys, ws, targets = x[low:high], y[low:high], weights[low:high], at[start:stop]
        middle, unit = at[start] + 0.5 * (at[stop - 1] - at[start]), h
        # The grid cannot resolve powers of u that are all tiny.
        if shape != GAUSSIAN or (degree > 0 and max(middle - min(xs[0], at[start]), xs[-1] - middle) < h):
            unit = power_moments(xs, ys, ws, level, targets, h, shape, degree, sums, records)
        else:
            gridded_moments(xs, ys, ws, level, targets, h, degree, grid, records)
        for j in range(start, stop):
            value = fit_from_moments(records[j - start], unit, degree, derivative, system)
            out[j], information[j] = value + (0.0 if derivative else level), system[0, 0]


@leaf
def gaussian_margin(weights: Floats) -> float:
    """How far log K must fall before a point is negligible, whatever its weight."""
    lightest, heaviest = math.inf, 0.0
    for weight in weights:
        lightest, heaviest = min(lightest, weight), max(heaviest, weight)
    return _NEGLIGIBLE_EXPONENT + math.log(heaviest) - math.log(lightest)


@leaf
def careful_fit(
    x: Floats,
    y: Floats,
    weights: Floats,
    at: float,
    h: float,
    shape: int,
    degree: int,
    derivative: int,
    margin: float,
    work: Floats,
    system: Floats,
) -> float:
    """`local_fit` on the points that can matter. A weight may be zero here."""
    low = high = count_below(x, at)
    radius = h
    if shape == GAUSSIAN:
        found = 0
        while found <= degree and (low > 0 or high < len(x)):
            leftwards = high == len(x) or (low > 0 and at - x[low - 1] < x[high] - at)
            low, high, i = (low - 1, high, low - 1) if leftwards else (low, high + 1, high)
            found += weights[i] > 0.0
            radius = abs(x[i] - at)
        radius = math.sqrt(radius * radius + 2.0 * margin * h * h)
    while low > 0 and at - x[low - 1] <= radius:
        low -= 1
    while high < len(x) and x[high] - at <= radius:
        high += 1
    return local_fit(
        x[low:high], y[low:high], weights[low:high], at, h, shape, degree, derivative, work, system
    )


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
    quick_fits(
        x, y, weights, at, h, shape, degree, derivative, sweep_workspace(len(at)), out, np.empty(len(at))
    )
    work, system, margin = fit_workspace(len(x)), small_system(), 0.0
    for j in range(len(at)):
        if math.isnan(out[j]):
            if j > 0 and at[j] == at[j - 1]:
                out[j] = out[j - 1]
                continue
            margin = margin or gaussian_margin(weights)
            out[j] = careful_fit(x, y, weights, at[j], h, shape, degree, derivative, margin, work, system)
