"""Cubic smoothing splines, with the conventions of R's `smooth.spline`."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcstudy.numeric.jit import kernel, leaf, plain_int
from mcstudy.numeric.lanes import LANES
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, as_floats, one_of
from mcstudy.stats.options import whole_number
from mcstudy.stats.smoothing.bsplines import absorb, basis_values, clear, taylor_piece
from mcstudy.stats.smoothing.curves import Curve, evaluate
from mcstudy.stats.smoothing.ordering import stable_order
from mcstudy.stats.smoothing.penalised import (
    DF,
    LAMBDA,
    RSS,
    fill_penalty,
    gcv_score,
    search_lambda,
    solve_splines,
    trace_ratio,
)
from mcstudy.stats.smoothing.sample import as_sample, number, status_of
from mcstudy.stats.smoothing.scans import Data, Indices, columns, common_level, gather_row, quantile

BY_GCV, BY_SPAR, BY_LAMBDA, BY_DF = range(4)
# GCV stops where df is within about 1e-6 of its limit. Otherwise λ may fall until the penalty nears the
# rounding errors of the rotations; a smaller one, 0 included, means interpolation.
_LEAST_GCV_SPAR, _LEAST_SPAR, _LEAST_LAMBDA = -0.6, -1.5, 1e-22
_FAILED = (math.nan,) * 5
_LOG_KNOTS = tuple(math.log2(count) for count in (50, 100, 140, 200))


@dataclass(frozen=True)
class SmoothingSpline(Curve):
    """`lam` multiplies ∫ f″² with x scaled to [0, 1]; times the cube of x's range, it is in x's units."""

    fitted: Floats
    lam: Any
    spar: Any
    df: Any
    gcv: Any
    n_knots: Any
    status: Any


def smoothing_spline(
    x: ArrayLike,
    y: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    spar: float | None = None,
    lam: float | None = None,
    df: float | None = None,
    knots: int | str | None = None,
) -> SmoothingSpline:
    """Minimise Σ w (y − f(x))² + λ ∫ f″², with x scaled to [0, 1] and positive weights to a mean of 1.

    Give one of `spar`, `lam` and `df`, or none for generalised cross-validation. `knots` is their number,
    or "all" for one at each distinct x; the default is R's. Beyond the data the curve is linear.

    >>> fit = smoothing_spline([0, 1, 2, 3, 4], [1, 3, 5, 7, 9], df=3)
    >>> float(fit.predict(10).round(9))
    21.0
    """
    if sum(value is not None for value in (spar, lam, df)) > 1:
        raise ValueError(f"give only one of spar, lam and df, not spar={spar}, lam={lam}, df={df}")
    sample, rule, value = as_sample(x, y, weights), BY_GCV, 0.0
    if spar is not None:
        rule, value = BY_SPAR, number("spar", spar, _LEAST_SPAR, 10)
    elif lam is not None:
        rule, value = BY_LAMBDA, number("lam", lam, 0, 1e50)
    elif df is not None:
        rule, value = BY_DF, number("df", df, 2, max(2, sample.n))
    if isinstance(knots, str):
        one_of("knots", knots, ("all",))
        wanted = sample.n
    else:
        wanted = 0 if knots is None else whole_number("knots", knots, 4, 2**62)
    size = 1 + knot_count(sample.n, wanted, value if rule == BY_DF else 0.0)
    breaks, pieces = np.empty((sample.rows, size)), np.empty((sample.rows, size, 4))
    summary, status = np.empty((sample.rows, 5)), np.empty(sample.rows, np.int8)
    order = stable_order(sample.x)
    work = partial(
        _spline_rows, sample.arrays, order, (wanted, rule, value), (breaks, pieces, summary, status)
    )
    in_threads(work, sample.rows, 60.0 * sample.n + 800.0 * size)
    checked = sample.checked(
        status, "a smoothing spline needs 4 distinct x, and as many x and knots as its df"
    )
    fitted = evaluate(as_floats("breaks", breaks), as_floats("pieces", pieces), sample.x)
    return SmoothingSpline(
        breaks=sample.shaped(breaks, size),
        pieces=sample.shaped(pieces, size, 4),
        fitted=sample.shaped(fitted, sample.n),
        status=checked,
        **{
            name: sample.shaped(summary[:, j])
            for j, name in enumerate(("lam", "spar", "df", "gcv", "n_knots"))
        },
    )


@leaf
def knot_count(distinct: int, wanted: int, df: float) -> int:
    """R's default grows ever more slowly from 50 distinct x on. A larger `df` gets more."""
    if wanted == 0:
        if distinct >= 3200:
            wanted = int(200 + (distinct - 3200) ** 0.2)
        else:
            part = 0 if distinct < 200 else (1 if distinct < 800 else 2)
            start, low, high = 50 * 4**part, _LOG_KNOTS[part], _LOG_KNOTS[part + 1]
            wanted = (
                distinct
                if distinct < 50
                else int(2.0 ** (low + (high - low) * (distinct - start) / (3 * start)))
            )
        wanted = int(2 * df) if df > wanted else wanted
    return min(wanted, distinct)


@leaf
def _lambda(spar: float, ratio: float) -> float:
    return ratio * 256.0 ** (3 * spar - 1)


@leaf
def _distinct_values(x: Floats, out: Floats) -> int:
    """As in R, x that round to the same multiple of 1e-6 interquartile ranges from the mean are tied."""
    mean = 0.0
    for value in x:
        mean += value - x[0]
    mean /= len(x)
    scale = 1e6 / ((quantile(x, 0.75) - quantile(x, 0.25)) or x[-1] - x[0] or 1.0)
    count, previous = 0, math.nan
    for value in x:
        out[count], rounded = value, np.rint((value - x[0] - mean) * scale)
        count, previous = count + (rounded != previous), rounded
    out[count - 1] = x[-1]
    return count


@kernel
def smoothing_spline_sorted(
    x: Floats, y: Floats, weights: Floats, knots: int, rule: int, value: float, breaks: Floats, pieces: Floats
) -> tuple[float, float, float, float, float]:
    """Fill `breaks` and `pieces` from ascending x and positive weights; `knots` is 0 for the default.

    Returns λ, spar, df, GCV and the number of knots, which is one less than the pieces filled; or NaNs.
    """
    n, target = len(x), value if rule == BY_DF else 0.0
    distinct = np.empty(n)
    available = _distinct_values(x, distinct) if n > 0 else 0
    count = knot_count(available, knots, target)
    if count < max(4, target):
        return _FAILED
    low, width, level, mass = x[0], x[-1] - x[0], common_level(y), 0.0
    inner = breaks[1 : count + 1]
    for j in range(count):
        inner[j] = distinct[j * (available - 1) // (count - 1)]
    for weight in weights:
        mass += weight

    data, penalty, work = np.empty((count + 2, 5)), np.empty((count, 5)), np.empty((2, 4))
    clear(data)
    piece, rss, values, cubic = 0, 0.0, work[0], plain_int(3)
    for i in range(n):
        while piece < count - 2 and x[i] >= inner[piece + 1]:
            piece += 1
        basis_values(inner, piece, cubic, x[i], values)
        rss += absorb(data, piece, values, y[i] - level, weights[i] * (n / mass))
    for j in range(count):
        distinct[j] = (inner[j] - low) / width
    fill_penalty(distinct[:count], penalty)

    ratio, merged, trial = trace_ratio(data, penalty), np.empty((count + 2, 5, LANES)), np.empty((3, LANES))
    least = min(_lambda(_LEAST_SPAR, ratio), _LEAST_LAMBDA)
    if rule == BY_SPAR:
        lam = _lambda(value, ratio)
    elif rule == BY_LAMBDA:
        lam = max(value, least)
    else:
        least = least if rule == BY_DF else _lambda(_LEAST_GCV_SPAR, ratio)
        lam = search_lambda(data, penalty, rss, n, target, least, merged, trial)
    for lane in range(LANES):
        trial[LAMBDA, lane] = lam
    solve_splines(data, penalty, merged, trial)

    if rule == BY_DF and abs(trial[DF, 0] - target) > 0.01:
        return _FAILED

    coef = np.empty(count + 2)
    for j in range(count + 2):
        coef[j] = merged[j, 4, 0]
    breaks[0] = low
    for j in range(count + 1):
        taylor_piece(inner, coef, min(max(j - 1, 0), count - 2), breaks[j], work, pieces[j])
        pieces[j, 0] += level
    pieces[0, 2] = pieces[0, 3] = pieces[count, 2] = pieces[count, 3] = 0.0
    spar, df = (math.log2(lam / ratio) / 8 + 1) / 3, trial[DF, 0]
    return lam, spar, df, gcv_score(rss + trial[RSS, 0], df, n), float(count)


@kernel
def _spline_rows(
    block: Data, order: Indices, settings: tuple[int, int, float], out: Any, start: int, stop: int
) -> None:
    data, (breaks, pieces, summary, status) = np.empty((3, order.shape[1])), out
    for r in range(start, stop):
        for j in range(breaks.shape[1]):
            breaks[r, j], pieces[r, j, 0] = math.inf, math.nan
            pieces[r, j, 1] = pieces[r, j, 2] = pieces[r, j, 3] = math.nan
        valid, n = gather_row(block, order, r, data)
        found = smoothing_spline_sorted(*columns(data, 0, n), *settings, breaks[r], pieces[r])
        for j, figure in enumerate(found):
            summary[r, j] = figure
        status[r] = status_of(valid, not math.isnan(found[0]))
