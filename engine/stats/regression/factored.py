"""From the factor L of a Gram matrix and M = L⁻¹ to a fit's numbers, for floats or stacks.

The terms are those of `core.Workspace`. The *projection* is y's row of L: the fit's coordinates in an
orthonormal basis.
"""

import numpy as np

from mcstudy.numeric.jit import leaf_inline, leaf_reduction
from mcstudy.stats.regression import fits
from mcstudy.stats.regression.elements import Element, Elements, if_above, sqrt, zero
from mcstudy.stats.regression.status import NO_RESIDUAL_DF, OK
from mcstudy.stats.regression.triangular import LARGEST, MAX_INFLATION, MIN_SPREAD, SMALLEST


@leaf_inline
def in_range(squares: Element) -> Element:
    return if_above(squares, SMALLEST, if_above(LARGEST, squares, 1.0, 0.0), 0.0)


@leaf_reduction
def well_conditioned(factor: Elements, inverse: Elements, centre: Elements, intercept: int) -> Element:
    """1 if a fit through the Gram matrix is accurate, else 0."""
    sound = zero(factor) + 1.0
    rounding = MIN_SPREAD * factor[intercept, intercept] if intercept >= 0 else zero(factor)
    for j in range(len(inverse)):
        norm = precision = zero(factor)
        for k in range(len(inverse)):
            norm += factor[j, k] * factor[j, k]
            precision += inverse[k, j] * inverse[k, j]
        noise = rounding * centre[j]
        sound = if_above(MAX_INFLATION, norm * precision, sound * in_range(norm), 0.0)
        sound = if_above(factor[j, j] * factor[j, j], noise * noise, sound, 0.0)
    return sound


@leaf_reduction
def solve_centred(projection: Elements, inverse: Elements, centred_coef: Elements) -> None:
    for j in range(len(inverse)):
        value = zero(projection)
        for k in range(len(inverse)):
            value += projection[k] * inverse[k, j]
        centred_coef[j] = value


@leaf_inline
def uncentre(
    centred_coef: Elements, centre: Elements, level: Element, intercept: int, coef: Elements
) -> None:
    """Fill `coef`, given that `level` was taken from y."""
    for j in range(len(coef)):
        coef[j] = centred_coef[j]
        level -= centre[j] * centred_coef[j]
    if intercept >= 0:
        coef[intercept] += level


@leaf_reduction
def standard_errors(
    root: Elements, centre: Elements, intercept: int, variance: Element, coef: Elements, se: Elements
) -> None:
    """Fill `se`, given that the centred coefficients have covariance `variance` root'root."""
    p = len(coef)
    at_origin = zero(se)
    for j in range(p):
        se[j] = zero(se)
    for k in range(p):
        part = root[k, intercept]
        for j in range(p):
            se[j] += root[k, j] * root[k, j]
            part -= root[k, j] * centre[j]
        at_origin += part * part
    if intercept >= 0:
        se[intercept] = at_origin
    for j in range(p):
        se[j] = sqrt(variance * se[j]) + 0.0 * coef[j]  # NaN where the coefficient is


@leaf_inline
def explained(projection: Elements, factor: Elements, intercept: int) -> Element:
    """The fit's sum of squares about its mean, or about 0 without an intercept."""
    along, norm, squares = zero(projection), zero(factor), zero(projection)
    for k in range(intercept + 1):
        along += projection[k] * factor[intercept, k]
        norm += factor[intercept, k] * factor[intercept, k]
    for k in range(len(factor) - 1):
        part = projection[k] - along / norm * factor[intercept, k] if k <= intercept else projection[k]
        squares += part * part
    return squares


@leaf_inline
def fill_totals(
    used: Element, rank: int, intercept: int, rss: Element, model_ss: Element, totals: Elements
) -> None:
    """The totals of a linear fit."""
    none = zero(totals)
    df = none + used - float(rank)
    totals[fits.STATUS] = if_above(df, 0.0, float(OK), float(NO_RESIDUAL_DF))
    totals[fits.N], totals[fits.RANK], totals[fits.DF] = none + used, none + float(rank), df
    totals[fits.INTERCEPT], totals[fits.ITERATIONS] = none + float(intercept), none + 1.0
    totals[fits.DEVIANCE], totals[fits.EXPLAINED] = rss, model_ss
    totals[fits.DISPERSION] = if_above(df, 0.0, rss / df, np.nan)
