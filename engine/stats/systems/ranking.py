"""Best-K lists and inclusion weights, for each metric and target."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.jit import leaf, leaf_inline
from mcstudy.stats.arrays import Floats

# A model's entry is a row: these three, then (candidate, free, coefficient) for each regressor.
VALUE, GROUP, SIZE, REGRESSORS = range(4)
# Different subsets can restrict to one model, and rounding must not decide between them.
_TIE = 1e-11


class Ranking(NamedTuple):
    """List `metric · targets + target` is along each first axis."""

    stage: Floats  # (lists, best, entry)
    merged: Floats
    floors: Floats  # n for a criterion, which can be near 0 but rounds on that scale; 0 for other metrics
    totals: Floats  # Σw
    lowest: Floats


class Found(NamedTuple):
    """Results. Each array starts with an axis of data sets."""

    values: Floats  # (lists, best)
    group: NDArray[np.int64]
    variables: NDArray[np.bool_]  # (lists, best, candidates)
    free: NDArray[np.bool_]
    coef: Floats
    inclusion: Floats  # (lists, candidates)
    counts: NDArray[np.int64]  # models, failed models, failed fits to splits
    status: NDArray[np.int64]


@register_jitable
def new_found(rows: int, lists: int, best: int, candidates: int) -> Found:
    ranked, spread = (rows, lists, best), (rows, lists, best, candidates)
    return Found(
        np.zeros(ranked),
        np.zeros(ranked, np.int64),
        np.zeros(spread, np.bool_),
        np.zeros(spread, np.bool_),
        np.zeros(spread),
        np.zeros((rows, lists, candidates)),
        np.zeros((rows, 3), np.int64),
        np.zeros(rows, np.int64),
    )


@leaf
def clear(lists: Floats) -> None:
    for which in range(lists.shape[0]):
        for rank in range(lists.shape[1]):
            lists[which, rank, VALUE], lists[which, rank, GROUP], lists[which, rank, SIZE] = np.inf, -1.0, 0.0


@leaf
def insert(models: Floats, entry: Floats, floor: float) -> None:
    """Put an entry in its place in a list, after those it ties with, if it is good enough."""
    value, rank = entry[VALUE] + _TIE * (abs(entry[VALUE]) + floor), len(models)
    while rank > 0 and value < models[rank - 1, VALUE]:
        rank -= 1
    for later in range(len(models) - 1, rank - 1, -1):
        source, target = models[later - 1] if later > rank else entry, models[later]
        for i in range(len(entry)):
            target[i] = source[i]


@leaf_inline
def record(ranking: Ranking, which: int, entry: Floats, inclusion: Floats) -> None:
    """List a model, and add its weight to its free candidates. AIC and SIC count from the lowest."""
    value, criterion = entry[VALUE], ranking.floors[which] > 0
    if criterion and value < ranking.lowest[which]:
        shrink = math.exp((value - ranking.lowest[which]) / 2)
        ranking.totals[which] *= shrink
        ranking.lowest[which] = value
        for candidate in range(inclusion.shape[1]):
            inclusion[which, candidate] *= shrink
    weight = math.exp((ranking.lowest[which] - value) / 2) if criterion else 1 / value
    ranking.totals[which] += weight
    for at in range(REGRESSORS, REGRESSORS + 3 * int(entry[SIZE]), 3):
        inclusion[which, int(entry[at])] += weight * entry[at + 1]
    if value < ranking.stage[which, -1, VALUE]:
        insert(ranking.stage[which], entry, ranking.floors[which])


@leaf
def choose_pool(lists: Floats, always: int, wanted: int, chosen: NDArray[np.bool_]) -> None:
    """Take whole models by rank, metric and target until `wanted` candidates are `chosen`."""
    count = 0
    for candidate in range(len(chosen)):
        chosen[candidate] = False
    for rank in range(lists.shape[1]):
        for which in range(lists.shape[0]):
            for a in range(always, int(lists[which, rank, SIZE]) if count < wanted else 0):
                candidate = int(lists[which, rank, REGRESSORS + 3 * a])
                count += not chosen[candidate]
                chosen[candidate] = True


@leaf
def report(ranking: Ranking, found: Found, r: int) -> bool:
    """Spread the merged lists over the candidates, and turn weights into shares. False if a list is empty."""
    for which in range(len(ranking.merged)):
        if ranking.merged[which, 0, VALUE] == np.inf:
            return False
        for candidate in range(found.inclusion.shape[2]):
            found.inclusion[r, which, candidate] /= ranking.totals[which]
        for rank in range(ranking.merged.shape[1]):
            entry = ranking.merged[which, rank]
            found.values[r, which, rank], found.group[r, which, rank] = entry[VALUE], entry[GROUP]
            for at in range(REGRESSORS, REGRESSORS + 3 * int(entry[SIZE]), 3):
                place = r, which, rank, int(entry[at])
                found.variables[place], found.free[place] = True, entry[at + 1]
                found.coef[place] = entry[at + 2]
    return True
