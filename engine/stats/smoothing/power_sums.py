"""Local moments for kernels that are polynomials, from running sums of powers of sorted x.

A group of targets, no wider than one bandwidth, shares an anchor that lies in all their windows. Sums
run outwards from it, so a window's sum is an addition of two of them and nothing cancels.
"""

from typing import Any

import numpy as np

from mcstudy.numeric.jit import inline, leaf, leaf_inline
from mcstudy.numeric.lanes import LANES, if_greater, load, splat, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.smoothing.polynomial import RESPONSE, SCALE, UNIT
from mcstudy.stats.smoothing.scans import Data, count_below
from mcstudy.stats.smoothing.shapes import EPANECHNIKOV, GAUSSIAN, Form, bell

# Around an anchor, the Gaussian is K(a − s) = K(a) K(s) Σ (a s)ᵐ / m!. For |a s| ≤ 1 that is a polynomial
# too, as 1 / 18! < 2e-16.
_GAUSSIAN_TERMS = 18
_POWERS = 4 * LANES
_BITS_OF_LANE = np.array([[lane >> bit & 1 for lane in range(LANES)] for bit in range(3)], dtype=float)


@inline
def power_workspace() -> Floats:
    return np.empty((2, _POWERS))


@inline
def powers(a: float) -> tuple[Any, float]:
    """The lanes 1, a, …, a⁷, and a⁸."""
    square = a * a
    fourth = square * square
    lanes = if_greater(load(_BITS_OF_LANE, (0,)), 0.0, a, 1.0)
    lanes *= if_greater(load(_BITS_OF_LANE, (1,)), 0.0, square, 1.0)
    return lanes * if_greater(load(_BITS_OF_LANE, (2,)), 0.0, fourth, 1.0), fourth * fourth


@leaf_inline
def _shift(record: Floats, count: int, s: float) -> None:
    """Turn sums of aᵐ into sums of (a − s)ᵐ."""
    for done in range(1, count):
        before = record[done - 1]
        for m in range(done, count):
            record[m], before = record[m] - s * before, record[m]


@leaf_inline
def _fit_unit_to_weights(record: Floats, degree: int, spread: float) -> None:
    """Measure u in units of `spread`. Sound for the Gaussian, whose sums hold the kernel's weights."""
    factor = 1.0
    for m in range(1, 2 * degree + 1):
        factor /= spread
        record[m] *= factor
        record[RESPONSE + m] *= factor
    record[UNIT] *= spread


@leaf
def power_moments(
    data: Data, level: float, at: Floats, h: float, form: Form, sums: Floats, records: Floats
) -> None:
    """Fill a record of x and y − level for each of the sorted targets.

    x must hold little more than the targets' windows, since its extent sets the unit.
    """
    (x, y, weights), (shape, degree, _) = data, form
    anchor = at[len(at) // 2] if shape == GAUSSIAN else at[0] + 0.5 * (at[-1] - at[0])
    unit = max(abs(x[0] - anchor), abs(x[-1] - anchor), 1e-100 * h)
    inverse_unit, inverse_h, ratio = 1.0 / unit, 1.0 / h, unit / h
    terms = _GAUSSIAN_TERMS if shape == GAUSSIAN else (3 if shape == EPANECHNIKOV else 1)
    split = count_below(x, anchor)
    for side in range(-1, 2, 2):
        for m in range(0, _POWERS, LANES):
            store(sums, (0, m), splat(0.0))
            store(sums, (1, m), splat(0.0))
        i, end = (split, len(x)) if side > 0 else (split - 1, -1)
        masses = responses = splat(0.0)  # the first eight powers, which mostly suffice, stay in registers
        for step in range(len(at)):
            j = step if side > 0 else len(at) - 1 - step
            while i != end and (shape == GAUSSIAN or side * (x[i] - at[j]) < h):
                a, value = (x[i] - anchor) * inverse_unit, y[i] - level
                lanes, eighth = powers(a) if terms + degree > 1 else (splat(1.0), 1.0)
                lanes *= weights[i] * bell(a * ratio) if shape == GAUSSIAN else weights[i]
                masses += lanes
                responses += lanes * value
                for m in range(LANES, terms + 2 * degree, LANES):
                    lanes *= eighth
                    store(sums, (0, m), load(sums, (0, m)) + lanes)
                    store(sums, (1, m), load(sums, (1, m)) + lanes * value)
                i += side
            store(sums, (0, 0), masses)
            store(sums, (1, 0), responses)

            # The kernel at this target is a polynomial in a; `factor` runs through its coefficients.
            s = (at[j] - anchor) * inverse_h
            factor = bell(s) if shape == GAUSSIAN else (1.0 - s * s if shape == EPANECHNIKOV else 1.0)
            moments, products = masses * factor, responses * factor
            for m in range(1, terms):
                if shape == GAUSSIAN:
                    factor *= s * ratio / m
                else:
                    factor = 2.0 * s * ratio if m == 1 else -ratio * ratio
                moments += load(sums, (0, m)) * factor
                products += load(sums, (1, m)) * factor
            scale = sums[0, 0]
            if side > 0:
                moments += load(records, (j, 0))
                products += load(records, (j, RESPONSE))
                scale += records[j, SCALE]
            store(records, (j, 0), moments)
            store(records, (j, RESPONSE), products)
            record = records[j]
            record[SCALE], record[UNIT] = scale, unit
            if side > 0 and degree > 0:
                offset, top = (at[j] - anchor) * inverse_unit, record[2 * degree]
                _shift(record, 2 * degree + 1, offset)
                _shift(record[RESPONSE:], degree + 1, offset)
                if shape == GAUSSIAN:
                    _fit_unit_to_weights(record, degree, (top / record[0]) ** (0.5 / degree) + abs(offset))
                else:
                    record[SCALE] = max(scale, record[2 * degree])
