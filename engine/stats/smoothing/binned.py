"""Local polynomials on linearly binned data (Wand and Jones 1995), as `KernSmooth::locpoly`."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcstudy.numeric.jit import kernel, leaf, plain_int
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, row
from mcstudy.stats.options import whole_number
from mcstudy.stats.smoothing.curves import Curve
from mcstudy.stats.smoothing.polynomial import (
    RECORD,
    RESPONSE,
    SCALE,
    UNIT,
    fit_from_moments,
    fit_workspace,
    local_fit,
    small_system,
)
from mcstudy.stats.smoothing.sample import BAD_VALUES, COARSE_GRID, as_sample, as_setting, status_of
from mcstudy.stats.smoothing.scans import Data, columns, common_level, data_set, extent, weight_of
from mcstudy.stats.smoothing.shapes import GAUSSIAN, MAX_DEGREE, bell, is_bandwidth, reject_bad_bandwidths

MAX_GRID = 100_000
CUT = 4.0  # the kernel ends this many bandwidths from its centre


@dataclass(frozen=True)
class BinnedFit:
    """`values` has the leading axes, the shape of the bandwidth, then an axis along `grid`."""

    grid: Floats
    values: Floats
    status: Any

    def predict(self, at: ArrayLike, *, per_row: bool = False) -> Any:
        """Linear interpolation between the grid's values, continued beyond its ends."""
        extra = tuple(range(self.grid.ndim - 1, self.values.ndim - 1))
        grid = np.broadcast_to(np.expand_dims(self.grid, extra), self.values.shape)
        pieces = np.stack([self.values[..., :-1], np.diff(self.values) / np.diff(grid)], axis=-1)
        if per_row:
            leading = self.grid.shape[:-1]
            shape, points = as_setting("at", at, leading, per_row)
            at = np.broadcast_to(points.reshape(leading + (1,) * len(extra) + shape), grid.shape[:-1] + shape)
        return Curve(grid[..., :-1], pieces).predict(at, per_row=per_row)


def locpoly(
    x: ArrayLike,
    y: ArrayLike,
    bandwidth: ArrayLike,
    degree: int | None = None,
    weights: ArrayLike | None = None,
    *,
    derivative: int = 0,
    gridsize: int = 401,
    per_row: bool = False,
) -> BinnedFit:
    """A Gaussian local polynomial on `gridsize` equally spaced points from the least x to the greatest.

    `degree` defaults to `derivative` + 1. With `per_row`, `bandwidth` starts with the leading axes.
    """
    derivative = whole_number("derivative", derivative, 0, MAX_DEGREE)
    degree = min(derivative + 1, MAX_DEGREE) if degree is None else degree
    degree = whole_number("degree", degree, derivative, MAX_DEGREE)
    gridsize = whole_number("gridsize", gridsize, max(2, degree + 1), MAX_GRID)
    sample = as_sample(x, y, weights)
    shape, h = as_setting("bandwidth", bandwidth, sample.leading, per_row)
    if not (per_row and sample.leading):
        reject_bad_bandwidths("bandwidth", h.reshape(shape))
    grid, values = np.empty((sample.rows, gridsize)), np.empty((sample.rows, h.shape[1], gridsize))
    status = np.empty(sample.rows, np.int8)
    work = partial(_locpoly_rows, sample.arrays, h, degree, derivative, (grid, values, status))
    in_threads(work, sample.rows, 3.0 * sample.n + 60.0 * gridsize * h.shape[1])
    if not sample.leading and status[0] == COARSE_GRID:
        raise ValueError(
            f"bandwidth {h.min():g} is too small for a grid with spacing {grid[0, 1] - grid[0, 0]:g}: "
            "raise gridsize, or use kernel_smooth"
        )
    checked = sample.checked(status, f"locpoly needs {max(2, degree + 1)} distinct x")
    return BinnedFit(sample.shaped(grid, gridsize), sample.shaped(values, *shape, gridsize), checked)


@leaf
def bin_linearly(
    x: Floats, y: Floats, weights: Floats, level: float, low: float, spacing: float, bins: Floats
) -> None:
    """Share each weight, and weight · (y − level), between the two grid points around x: rows 0 and 1."""
    for j in range(bins.shape[1]):
        bins[0, j] = bins[1, j] = 0.0
    inverse_spacing, last = 1.0 / spacing, bins.shape[1] - 1.0
    for i in range(len(x)):
        position = min(max((x[i] - low) * inverse_spacing, 0.0), last)
        g = np.uint64(min(position, last - 1.0))
        weight, value = weight_of(weights, i), y[i] - level
        upper = weight * (position - g)
        bins[0, g] += weight - upper
        bins[0, g + np.uint64(1)] += upper
        bins[1, g] += (weight - upper) * value
        bins[1, g + np.uint64(1)] += upper * value


@leaf
def convolve(values: Floats, lags: int, step: float, unit: float, power: int, out: Floats) -> None:
    """out[g] = Σ K(lag · step) (lag · unit)^power values[g + lag], for |lag| ≤ lags."""
    for g in range(len(out)):
        out[g] = values[g] if power == 0 else 0.0
    for lag in range(1, min(lags, len(out) - 1) + 1):
        factor, above, later = bell(lag * step) * (lag * unit) ** power, values[lag:], out[lag:]
        for g in range(len(above)):
            out[g] += factor * above[g]
        factor = -factor if power % 2 else factor
        for g in range(len(later)):
            later[g] += factor * values[g]


@kernel
def binned_fits(bins: Floats, spacing: float, h: float, degree: int, derivative: int, out: Floats) -> None:
    """The fit or a derivative at each grid point. Where the cut kernel holds too little, it is not cut."""
    size, width = len(out), h / spacing
    lags, unit = int(min(CUT * h / spacing, size)), min(width, size)
    moments, record, system = np.empty((RECORD, size)), np.empty(RECORD), small_system()
    for m in range(2 * degree + 1):
        convolve(bins[0], lags, 1.0 / width, 1.0 / unit, m, moments[m])
        if m <= degree:
            convolve(bins[1], lags, 1.0 / width, 1.0 / unit, m, moments[RESPONSE + m])
    occupied, work, count = np.empty((3, size)), fit_workspace(size), 0
    for g in range(size):
        occupied[0, count], occupied[1, count], occupied[2, count] = g, bins[1, g] / bins[0, g], bins[0, g]
        count += bins[0, g] > 0.0
    form, per_step, low, high = (plain_int(GAUSSIAN), degree, derivative), spacing**-derivative, 0, 0
    for g in range(size):
        for m in range(2 * degree + 1):
            record[m], record[RESPONSE + m] = moments[m, g], moments[RESPONSE + min(m, degree), g]
        record[SCALE], record[UNIT] = record[0], unit
        value = fit_from_moments(record, degree, derivative, system)
        while low < count and occupied[0, low] < g - lags:
            low += 1
        while high < count and occupied[0, high] <= g + lags:
            high += 1
        if math.isnan(value):
            first, last = (low, high) if high - low > degree else (0, count)
            value = local_fit(columns(occupied, first, last), float(g), width, form, work, system)
        out[g] = value * per_step


@leaf
def _distinct(x: Floats, weights: Floats, wanted: int, found: Floats) -> bool:
    count = 0
    for i in range(len(x)):
        new = weight_of(weights, i) > 0.0
        for j in range(count):
            new &= found[j] != x[i]
        found[count] = x[i]
        count += new
        if count == wanted:
            return True
    return False


@kernel
def _locpoly_rows(
    block: Data, h: Floats, degree: int, derivative: int, out: Any, start: int, stop: int
) -> None:
    grid, values, status = out
    size = grid.shape[1]
    bins = np.empty((2, size))
    for r in range(start, stop):
        xs, ys, ws = data_set(block, r)
        valid, low, high = extent(xs, ys, ws)
        enough = valid and _distinct(xs, ws, max(2, degree + 1), bins[0])
        status[r] = status_of(valid, enough)
        spacing, level = (high - low) / (size - 1) if enough else math.nan, common_level(ys)
        for g in range(size):
            grid[r, g] = low + g * spacing
        if enough:
            grid[r, -1] = high
            bin_linearly(xs, ys, ws, level, low, spacing, bins)
        for b, width in enumerate(row(h, r)):
            fits, offset = values[r, b], 0.0 if derivative else level
            if enough and is_bandwidth(width) and CUT * width >= spacing:
                binned_fits(bins, spacing, width, degree, derivative, fits)
            else:
                offset = math.nan
                if enough:
                    status[r] = COARSE_GRID if is_bandwidth(width) else BAD_VALUES
            for g in range(size):
                fits[g] += offset
