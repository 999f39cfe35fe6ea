"""The cubic smoothing spline's equations, solved for eight values of λ at once.

Data and penalty are each reduced to a banded triangle. Merging the two by rotations, unlike adding their
Gram matrices, stays accurate when knots nearly coincide.
"""

import math
from typing import Any

from mcstudy.numeric.jit import inline, leaf, leaf_inline
from mcstudy.numeric.lanes import LANES, load, splat, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.smoothing.bsplines import EMPTY, column_squares, knot, rotation

# The rows of `trial`, whose columns are the lanes.
LAMBDA, DF, RSS = range(3)
Row = tuple[Any, Any, Any, Any, Any]


@leaf_inline
def _curvature(breaks: Floats, i: int) -> tuple[float, float, float]:
    """f″ at break i, as multiples of the coefficients i, i + 1 and i + 2."""
    scale = 6.0 / (knot(breaks, i + 1) - knot(breaks, i - 1))
    before = scale / (knot(breaks, i + 1) - knot(breaks, i - 2))
    after = scale / (knot(breaks, i + 2) - knot(breaks, i - 1))
    return before, -before - after, after


@leaf
def fill_penalty(breaks: Floats, penalty: Floats) -> None:
    """Write ∫ f″² as a sum of squares: row i holds a weight and multiples of the coefficients i … i + 3.

    f″ is linear between breaks, so the integral is a tridiagonal form in its values there, factored here.
    """
    carried = 0.0
    for i in range(len(breaks)):
        gap = knot(breaks, i + 1) - breaks[i]
        weight = carried + gap / 3
        share = gap / (6 * weight)
        carried = gap / 3 - share * gap / 6
        a, b, c = _curvature(breaks, i)
        d, e, f = _curvature(breaks, min(i + 1, len(breaks) - 1))
        penalty[i, 0], penalty[i, 1], penalty[i, 2] = weight, a, b + share * d
        penalty[i, 3], penalty[i, 4] = c + share * e, share * f


@leaf
def trace_ratio(data: Floats, penalty: Floats) -> float:
    """R's unit of λ: tr(B′WB) / tr(penalty) over all B-splines but the first two and the last three."""
    fit = roughness = 0.0
    for j in range(2, len(data) - 3):
        fit += column_squares(data, j)
        for lag in range(min(4, j + 1)):
            roughness += penalty[j - lag, 0] * penalty[j - lag, lag + 1] ** 2
    return fit / roughness


@inline
def _rotate(held: Row, weight: Any, new: Row) -> tuple[Row, Any, Row]:
    """`held` is (weight, u₁, u₂, u₃, response), and `new` is (v₀, v₁, v₂, v₃, response)."""
    combined, c, s, weight = rotation(held[0], weight, new[0])
    _, u1, u2, u3, z = held
    lead, v1, v2, v3, y = new
    left = (v1 - lead * u1, v2 - lead * u2, v3 - lead * u3, splat(0.0), y - lead * z)
    return (combined, c * u1 + s * v1, c * u2 + s * v2, c * u3 + s * v3, c * z + s * y), weight, left


@inline
def _absorb(window: tuple[Row, Row, Row, Row], weight: Any, new: Row) -> tuple[Row, Row, Row, Row]:
    first, weight, new = _rotate(window[0], weight, new)
    second, weight, new = _rotate(window[1], weight, new)
    third, weight, new = _rotate(window[2], weight, new)
    return first, second, third, _rotate(window[3], weight, new)[0]


@leaf
def solve_splines(data: Floats, penalty: Floats, merged: Floats, trial: Floats) -> None:
    """Fill in the df of each λ of `trial`, and its residual squares beyond those of an unpenalised fit.

    `merged` has shape (B-splines, 5, lanes), and is left with the coefficients in `merged[:, 4]`.
    """
    zero, one, lam = splat(0.0), splat(1.0), load(trial, (LAMBDA,))
    empty = (splat(EMPTY), zero, zero, zero, zero)
    window = (empty, empty, empty, empty)
    for j in range(len(data)):
        d = data[j]
        window = _absorb(window, splat(d[0]), (one, splat(d[1]), splat(d[2]), splat(d[3]), splat(d[4])))
        if j < len(penalty):
            p = penalty[j]
            window = _absorb(window, lam * p[0], (splat(p[1]), splat(p[2]), splat(p[3]), splat(p[4]), zero))
        for m, lanes in enumerate(window[0]):
            store(merged, (j, m), lanes)
        window = (window[1], window[2], window[3], empty)

    # Backwards: the coefficients c₁, c₂, c₃ after j, and their block of the inverse Gram matrix as
    # Σ wₖ rₖ rₖ′ with r₁ = (1, r₁₂, r₁₃), r₂ = (0, 1, r₂₃), r₃ = (0, 0, 1). This is the recurrence of
    # Takahashi et al. (1973) in factored form, which loses half as many digits.
    c1 = c2 = c3 = w1 = w2 = w3 = r12 = r13 = r23 = df = rss = zero
    for j in range(len(data) - 1, -1, -1):
        u1, u2, u3 = load(merged, (j, 1)), load(merged, (j, 2)), load(merged, (j, 3))
        c0 = load(merged, (j, 4)) - u3 * c3 - u2 * c2 - u1 * c1
        store(merged, (j, 4), c0)
        own = 1.0 / load(merged, (j, 0))
        weight, v1, v2, v3, response = data[j, 0], data[j, 1], data[j, 2], data[j, 3], data[j, 4]
        residual = response - c0 - v1 * c1 - v2 * c2 - v3 * c3
        rss += weight * residual * residual
        e3 = v3 - u3
        e2, e1 = v2 - u2 + e3 * r23, v1 - u1 + (v2 - u2) * r12 + e3 * r13
        df += weight * (own + w1 * e1 * e1 + w2 * e2 * e2 + w3 * e3 * e3)  # the data row's leverage
        window = ((own + w3 * u3 * u3, zero, zero, zero, zero), empty, empty, empty)
        window = _absorb(window, w1, (zero - u1 - u2 * r12 - u3 * r13, one, r12, zero, zero))
        window = _absorb(window, w2, (zero - u2 - u3 * r23, zero, one, zero, zero))
        (w1, r12, r13), (w2, r23), w3 = window[0][:3], window[1][:2], window[2][0]
        c1, c2, c3 = c0, c1, c2
    store(trial, (DF,), df)
    store(trial, (RSS,), rss)


@inline
def gcv_score(rss: float, df: float, n: int) -> float:
    return rss / n / (1.0 - df / n) ** 2


@leaf_inline
def _loss(trial: Floats, lane: int, rss: float, n: int, target: float) -> float:
    if target > 0.0:
        return math.log(trial[DF, lane] / target) ** 2
    return gcv_score(rss + trial[RSS, lane], trial[DF, lane], n)


@leaf
def search_lambda(
    data: Floats, penalty: Floats, rss: float, n: int, target: float, least: float, merged: Any, trial: Any
) -> float:
    """The λ ≥ `least` whose df is nearest to `target`, or for a target of 0 the λ with the least GCV.

    log λ is scanned from a straight line downwards, then on ever finer grids around the best value.
    Near interpolation GCV tends to 0 / 0 and often dips: only a descent already under way may go there.
    """
    step, position, floor = 1.25, math.log(1e3 * n), math.log(least)
    best, best_loss, searching = position, math.inf, True
    while searching:
        for lane in range(LANES):
            trial[LAMBDA, lane] = math.exp(position - lane * step)
        solve_splines(data, penalty, merged, trial)
        for lane in range(LANES):
            loss, df = _loss(trial, lane, rss, n, target), trial[DF, lane]
            descending = loss < best_loss and best < position + 1.5 * step
            if target > 0.0:
                hopeless = df > target - 1e-9
            else:
                hopeless = gcv_score(rss, df, n) > best_loss or (df > 0.8 * n and not descending)
            if searching and loss < best_loss and (target > 0.0 or not hopeless):
                best, best_loss = position, loss
            position -= step
            searching &= position > floor and not hopeless
    lowest = 0
    for _ in range(6 if target > 0.0 else 3):
        step *= 2 / (LANES - 1)
        first = max(best - 0.5 * (LANES - 1) * step, floor)
        for lane in range(LANES):
            trial[LAMBDA, lane] = math.exp(first + lane * step)
        solve_splines(data, penalty, merged, trial)
        for lane in range(LANES):
            if _loss(trial, lane, rss, n, target) < _loss(trial, lowest, rss, n, target):
                lowest = lane
        best = first + lowest * step
    if 0 < lowest < LANES - 1:
        middle = _loss(trial, lowest, rss, n, target)
        below = _loss(trial, lowest - 1, rss, n, target) - middle
        above = _loss(trial, lowest + 1, rss, n, target) - middle
        if below + above > 0.0:
            best += 0.5 * step * (below - above) / (below + above)  # the vertex of their parabola
    return math.exp(best)
