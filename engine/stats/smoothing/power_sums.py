"""Local moments for kernels that are polynomials, from running sums of powers of sorted x.

A group of targets, no wider than one bandwidth, shares an anchor that lies in all their windows. Sums
run outwards from it, so a window's sum is an addition of two of them and nothing cancels.
"""

import math

import numpy as np

from mcstudy.numeric.jit import inline, kernel
from mcstudy.stats.arrays import Floats
from mcstudy.stats.smoothing.polynomial import MOMENTS, RESPONSE
from mcstudy.stats.smoothing.sample import count_below
from mcstudy.stats.smoothing.shapes import EPANECHNIKOV, GAUSSIAN, bell

# Where data and targets are all within h of the anchor, the Gaussian is a polynomial too:
# K(a − s) = K(a) K(s) Σ (a s)ᵐ / m!, and 1 / 18! < 2e-16.
_GAUSSIAN_TERMS = 18
# A target's record: its moments, then the scale of their rounding errors.
SCALE, RECORD = MOMENTS, MOMENTS + 1


@inline
def power_workspace() -> Floats:
    return np.empty((3, _GAUSSIAN_TERMS + RESPONSE))


@inline
def _shift(record: Floats, first: int, count: int, s: float) -> None:
    """Turn sums of aᵐ into sums of (a − s)ᵐ."""
    for done in range(1, count):
        for m in range(first + count - 1, first + done - 1, -1):
            record[m] -= s * record[m - 1]


@kernel
def power_moments(
    x: Floats,
    y: Floats,
    weights: Floats,
    level: float,
    at: Floats,
    h: float,
    shape: int,
    degree: int,
    sums: Floats,
    records: Floats,
) -> float:
    """Fill a record of x and y − level for each of the sorted targets; returns the unit of u.

    x must hold little more than the targets' windows, since its extent sets the unit.
    """
    anchor = at[0] + 0.5 * (at[-1] - at[0])
    unit = max(abs(x[0] - anchor), abs(x[-1] - anchor), 1e-100 * h)
    inverse_unit, ratio = 1.0 / unit, unit / h
    terms = _GAUSSIAN_TERMS if shape == GAUSSIAN else (3 if shape == EPANECHNIKOV else 1)
    split = count_below(x, anchor)
    for side in (-1, 1):
        for m in range(terms + 2 * degree):
            sums[0, m] = sums[1, m] = 0.0
        i, end = (split, len(x)) if side > 0 else (split - 1, -1)
        for step in range(len(at)):
            j = step if side > 0 else len(at) - 1 - step
            while i != end and (shape == GAUSSIAN or side * (x[i] - at[j]) < h):
                a, value = (x[i] - anchor) * inverse_unit, y[i] - level
                power = weights[i] * bell(a * ratio) if shape == GAUSSIAN else weights[i]
                for m in range(terms + 2 * degree):
                    sums[0, m] += power
                    sums[1, m] += power * value
                    power *= a
                i += side
            # The kernel at this target, as a polynomial in a.
            s, record = (at[j] - anchor) / h, records[j]
            sums[2, 0] = 1.0
            if shape == EPANECHNIKOV:
                sums[2, 0], sums[2, 1], sums[2, 2] = 1.0 - s * s, 2.0 * s * ratio, -ratio * ratio
            elif shape == GAUSSIAN:
                sums[2, 0] = bell(s)
                for m in range(1, terms):
                    sums[2, m] = sums[2, m - 1] * (s * ratio / m)
            for power_of_a in range(2 * degree + 1):
                moment = response = 0.0
                for m in range(terms):
                    moment += sums[2, m] * sums[0, m + power_of_a]
                    response += sums[2, m] * sums[1, m + power_of_a]
                record[power_of_a] = moment + (record[power_of_a] if side > 0 else 0.0)
                if power_of_a <= degree:
                    place = RESPONSE + power_of_a
                    record[place] = response + (record[place] if side > 0 else 0.0)
            if side < 0:
                record[SCALE] = sums[0, 0]
            else:
                offset = (at[j] - anchor) * inverse_unit
                _shift(record, 0, 2 * degree + 1, offset)
                _shift(record, RESPONSE, degree + 1, offset)
                record[SCALE] = max(record[SCALE] + sums[0, 0], math.fabs(record[2 * degree]))
    return unit
