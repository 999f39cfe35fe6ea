"""Best subsets of one data set, by branch and bound.

The terms not yet decided are held as a triangular factor, with the included ones projected out. To
include the first is to move down the diagonal, at no cost; to exclude it is to rotate its rows into the
rest (Gentleman 1973). The fit with all undecided terms bounds every subset below a node, and taking the
strongest terms first makes that bound bite early.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel, leaf, leaf_inline, merged, plain_int
from mcstudy.numeric.lanes import LANES, aligned_zeros, load, store
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.panels import padded
from mcstudy.stats.regression.status import NO_RESIDUAL_DF, NOT_CONVERGED, OK
from mcstudy.stats.selection.candidates import Integers
from mcstudy.stats.selection.coordinates import INTERCEPT, STATUS, N
from mcstudy.stats.selection.updating import (
    Model,
    add,
    add_term,
    assign,
    begin,
    gain_from,
    inner,
    mark_fixed,
    new_model,
)


@kernel
def search_rows(start: int, stop: int, budget: int, *arrays: Any) -> None:
    """Fill entry [row, size, place] of `rss`, `ranks` and `selected` where a model beats it.

    Stops at a row whose search takes more than `budget` steps, and gives it the status NOT_CONVERGED.
    """
    vectors, limits, facts, starts, columns, margins, kept, rss, ranks, selected = arrays
    forced = np.empty(len(kept), np.bool_)
    for r in range(start, stop):
        model, n, intercept = new_model(vectors[r], limits[r]), int(facts[r, N]), int(facts[r, INTERCEPT])
        mark_fixed(intercept, starts, columns, kept, forced)
        rank = begin(model, intercept, starts, columns, forced)
        if facts[r, STATUS] != OK or rank >= n:
            facts[r, STATUS] = facts[r, STATUS] or NO_RESIDUAL_DF
            continue
        order, edges, places = _strongest_first(model, starts, columns, forced)
        begin(model, intercept, starts, columns, forced)
        size, levels = len(places), min(rss.shape[1], len(order) + 1)
        factors, scales = aligned_zeros((levels * size + 1, padded(size))), np.empty((levels, size))
        own_limits, stack, sums = np.empty(size), np.empty((3, levels), np.intp), np.empty(levels)
        _triangulate(model, places, factors, scales[0], own_limits)
        found = (rss[r], ranks[r], selected[r])
        if not _descend(
            budget, factors, scales, own_limits, edges, order, margins, forced, n, rank, stack, sums, *found
        ):
            facts[r, STATUS] = NOT_CONVERGED
            return


@merged
def _strongest_first(
    model: Model, starts: Integers, columns: Integers, forced: NDArray[np.bool_]
) -> tuple[Integers, Integers, Integers]:
    """The free terms as forward selection takes them, where each one's columns begin, and those columns."""
    terms, y = len(forced), len(model.roles) - 1
    order, edges, places = np.empty(terms, np.intp), np.zeros(terms + 1, np.intp), np.empty(y + 1, np.intp)
    taken, count = forced.copy(), 0
    while True:
        best, most = -1, -1.0
        for t in range(terms):
            gain = -1.0 if taken[t] else gain_from(model, columns[starts[t] : starts[t + 1]])[0]
            best, most = (t, gain) if gain > most else (best, most)
        if best < 0:
            places[edges[count]] = y
            return order[:count], edges[: count + 1], places[: edges[count] + 1]
        own = columns[starts[best] : starts[best + 1]]
        add_term(model, own)
        for k in range(len(own)):
            places[edges[count] + k] = own[k]
        taken[best], order[count], edges[count + 1], count = True, best, edges[count] + len(own), count + 1


@leaf
def _triangulate(model: Model, places: Integers, factor: Floats, scales: Floats, limits: Floats) -> None:
    """The residuals' Gram matrix is U' diag(scales) U, with U unit upper triangular."""
    residuals = model.residuals
    for j in range(len(places)):
        left, limits[j] = inner(residuals, places[j], residuals, places[j]), model.limits[places[j]]
        scales[j], factor[j, j] = left if left > limits[j] else 0.0, 1.0
        for k in range(j + 1, len(places) if scales[j] else 0):
            factor[j, k] = inner(residuals, places[j], residuals, places[k]) / left
            add(residuals, places[k], -factor[j, k], residuals, places[j])


@leaf
def _descend(
    budget: int,
    factors: Floats,
    scales: Floats,
    limits: Floats,
    edges: Integers,
    order: Integers,
    margins: Integers,
    forced: NDArray[np.bool_],
    n: int,
    rank: int,
    stack: Integers,
    sums: Floats,
    rss: Floats,
    ranks: Integers,
    selected: NDArray[np.bool_],
) -> bool:
    """At level k, k terms are included. It reads the factor `source[k]`, and may overwrite only factor k.

    Returns whether it finished within `budget` steps, each about as long as one vector operation.
    """
    (levels, size), terms, last = scales.shape, len(order), rss.shape[1] - 1
    position, source, rank_at, y, k = stack[0], stack[1], stack[2], size - 1, plain_int(0)
    position[0], source[0], rank_at[0] = 0, 0, rank
    sums[0] = _sum_from(factors, scales, k, k)
    slack, arriving = 1e-12 * sums[0], True  # sums that were reached by subtraction are this uncertain
    while k >= 0 and budget > 0:
        budget -= 8 + levels - k
        if arriving and rank_at[k] < n and sums[k] < rss[k, last] + slack:
            exact = max(_sum_from(factors, scales, source[k], edges[position[k]]), limits[y])
            budget -= size
            if exact < rss[k, last]:
                budget -= (last + len(margins)) * terms // 4
                _insert(
                    exact, rank_at[k], order, position[:k], margins, forced, rss[k], ranks[k], selected[k]
                )
        t = position[k] + (not arriving)
        wanted = -np.inf  # the largest sum of squares that would still enter some list from here
        for reach in range(k + 1, min(levels, k + terms - t + 1)):
            wanted = max(wanted, rss[reach, last])
        promising = rank_at[k] < n and max(scales[source[k], y], limits[y]) < wanted
        if promising and not arriving:
            _exclude(factors, scales, limits, source[k], k, edges[t - 1], edges[t])
            budget -= (edges[t] - edges[t - 1]) * (size - edges[t]) * (4 + (size - edges[t]) // 16)
            source[k], position[k], promising = k, t, scales[k, y] < wanted
        if promising:
            position[k + 1], source[k + 1], rank_at[k + 1], sums[k + 1] = (
                t + 1,
                source[k],
                rank_at[k],
                sums[k],
            )
            for j in range(edges[t], edges[t + 1]):
                sums[k + 1] -= scales[source[k], j] * factors[source[k] * size + j, y] ** 2
                rank_at[k + 1] += scales[source[k], j] > 0
        k, arriving = k + (1 if promising else -1), promising
    return k < 0


@leaf_inline
def _sum_from(factors: Floats, scales: Floats, source: int, first: int) -> float:
    """The residual sum of squares without the columns from `first` on."""
    size, result = scales.shape[1], 0.0
    for j in range(first, size - 1):
        result += scales[source, j] * factors[source * size + j, size - 1] ** 2
    return result + scales[source, size - 1]


@leaf_inline
def _exclude(
    factors: Floats, scales: Floats, limits: Floats, source: int, target: int, first: int, rest: int
) -> None:
    """Make `target` the factor of the columns from `rest` on, without those from `first` to `rest`."""
    size, width, x, origin = scales.shape[1], factors.shape[1], len(factors) - 1, source
    for c in range(first, max(rest, first + 1)):
        weight = scales[origin, c] if c < rest else 0.0
        assign(factors, x, 1.0, factors, origin * size + c)
        for j in range(np.uintp(rest), np.uintp(size - 1)):
            value, scale = factors[np.uintp(x), j], scales[np.uintp(source), j]
            grown = scale + weight * value * value
            keep, take = (scale / grown, weight * value / grown) if grown > limits[j] else (1.0, 0.0)
            value, weight = value if grown > limits[j] else 0.0, weight * keep
            scales[np.uintp(target), j] = grown if grown > limits[j] else 0.0
            for i in range((np.intp(j) + 1) & -LANES, width, LANES):
                old, line = load(factors, (source * size + np.intp(j), i)), load(factors, (x, i))
                store(factors, (target * size + np.intp(j), i), keep * old + take * line)
                store(factors, (x, i), line - value * old)
        scales[target, size - 1] = scales[source, size - 1] + weight * factors[x, size - 1] ** 2
        source = target


@leaf
def _insert(
    value: float,
    rank: int,
    order: Integers,
    positions: Integers,
    margins: Integers,
    forced: NDArray[np.bool_],
    rss: Floats,
    ranks: Integers,
    selected: NDArray[np.bool_],
) -> None:
    """Put a model into one size's sorted list, unless it has an interaction without its margins."""
    for pair in range(len(margins)):
        lower, higher = forced[margins[pair, 0]], False
        for position in positions:
            lower, higher = (
                lower | (order[position] == margins[pair, 0]),
                higher | (order[position] == margins[pair, 1]),
            )
        if higher and not lower:
            return
    place = len(rss) - 1
    while place and rss[place - 1] > value:
        rss[place], ranks[place] = rss[place - 1], ranks[place - 1]
        for t in range(len(forced)):
            selected[place, t] = selected[place - 1, t]
        place -= 1
    rss[place], ranks[place] = value, rank
    for t in range(len(forced)):
        selected[place, t] = forced[t]
    for position in positions:
        selected[place, order[position]] = True
