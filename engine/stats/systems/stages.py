"""The staged search: every subset of each stage's pool, fitted to every group."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.jit import leaf, leaf_inline, merged
from mcstudy.numeric.lanes import LANES, aligned_zeros
from mcstudy.random.philox import fill_permutation
from mcstudy.stats.arrays import Floats, row_index
from mcstudy.stats.systems.candidate import Fit, fit_candidate, new_fit
from mcstudy.stats.systems.folds import Folds, fill_folds, new_folds
from mcstudy.stats.systems.ranking import (
    GROUP,
    REGRESSORS,
    SIZE,
    VALUE,
    Found,
    Ranking,
    choose_pool,
    clear,
    insert,
    record,
    report,
)
from mcstudy.stats.systems.scoring import AIC, CHUNK, CRPS, RMSE, SIC, held_out_sums, log_likelihood

Integers = NDArray[np.int64]

OK, BAD_VALUES, SMALL_POOL, NO_MODEL = range(4)


class Plan(NamedTuple):
    """What `search_plan` makes of the options. Columns are the intercept, `order` of X, then Y."""

    intercept: int  # 1 or 0
    order: Integers  # the candidates, with those in every model first
    kept: int  # columns in every model, the intercept included
    sizes: Integers  # (stage, size) rows
    pools: Integers  # the least pool of each stage after the first
    groups: Integers  # a group's count of responses, then those responses
    targets: Integers  # each response's place among the targets, or −1
    metrics: Integers
    rounds: int
    critical: tuple[float, float]  # |t| for the full sample and for a split
    splits: int
    train: int


class Room(NamedTuple):
    """Working memory."""

    data: Floats
    orders: Integers  # a permutation for each split
    chosen: NDArray[np.bool_]  # the candidates in the pool
    pool: Integers  # their columns
    subset: Integers  # places in the pool
    columns: Integers  # the model's regressors, then its responses
    scratch: Floats
    entries: Floats  # the model's, for each of its equations
    pooled: Floats  # for each equation: sums of e² and of CRPS


@register_jitable
def new_memory(plan: Plan, orders: Integers, found: Found) -> tuple[Room, Folds, Fit, Ranking]:
    """For any number of data sets. `orders` is (splits, n); it is overwritten if the search has keys."""
    n, (_, lists, best, p) = orders.shape[1], found.free.shape
    k, m = plan.kept + int(plan.sizes[:, 1].max()), plan.groups.shape[1] - 1
    columns, width = plan.intercept + p + len(plan.targets), REGRESSORS + 3 * k
    room = Room(
        np.empty((n, columns)),
        orders.copy(),
        np.empty(p, np.bool_),
        np.empty(p, np.int64),
        np.empty(k, np.int64),
        np.empty(k + m, np.int64),
        aligned_zeros((2, CHUNK * LANES)),
        np.empty((m, width)),
        np.empty((m, 2)),
    )
    floors = np.repeat((plan.metrics <= SIC) * float(n), lists // len(plan.metrics))
    ranking = Ranking(
        np.empty((lists, best, width)),
        np.empty((lists, best, width)),
        floors,
        np.empty(lists),
        np.empty(lists),
    )
    return (
        room,
        new_folds(n, columns, plan.splits, plan.train, plan.critical),
        new_fit(k, m, min(n, columns)),
        ranking,
    )


@leaf
def _load(X: Floats, Y: Floats, plan: Plan, data: Floats) -> bool:
    """Arrange the columns, centred if there is an intercept. False if one's squares are out of range."""
    n, p = X.shape
    for column in range(data.shape[1]):
        j, mean, largest = column - plan.intercept, 0.0, 0.0
        for i in range(n):
            data[i, column] = 1.0 if j < 0 else X[i, plan.order[j]] if j < p else Y[i, j - p]
            mean += data[i, column] / n
            largest = max(largest, abs(data[i, column]))
        if not (abs(mean) < np.inf and (largest == 0 or 1e-60 < largest < 1e60)):
            return False
        for i in range(n if plan.intercept and j >= 0 else 0):
            data[i, column] -= mean
    return True


@leaf_inline
def _describe(plan: Plan, room: Room, fit: Fit, k: int, group: int) -> float:
    """Write the full-sample fit into the equations' entries. Returns how many coefficients are free."""
    free = 0.0
    for j in range(plan.groups[group, 0]):
        entry = room.entries[j]
        entry[GROUP], entry[SIZE] = group, k - plan.intercept
        room.pooled[j, 0] = room.pooled[j, 1] = 0.0
        free += plan.intercept
        for a in range(plan.intercept, k):
            at = REGRESSORS + 3 * (a - plan.intercept)
            entry[at] = plan.order[room.columns[a] - plan.intercept]
            entry[at + 1], entry[at + 2] = fit.free[j * k + a, 0], fit.coef[j * k + a, 0]
            free += entry[at + 1]
    return free


@merged
def _try_model(
    plan: Plan,
    room: Room,
    folds: Folds,
    fit: Fit,
    ranking: Ranking,
    k: int,
    group: int,
    inclusion: Floats,
    counts: Integers,
) -> None:
    """Fit regressors `room.columns[:k]` to a group, and record the model."""
    n, m, columns, pooled = len(room.data), plan.groups[group, 0], room.columns, room.pooled
    for j in range(m):
        columns[k + j] = plan.intercept + len(plan.order) + plan.groups[group, 1 + j]
    counts[0] += 1
    deviance = free = tested = 0.0
    for pack in range(len(folds.reduced)):
        fit_candidate(folds, pack, columns, plan.kept, k, m, plan.rounds, fit)
        if pack == 0:
            deviance, free = -2 * log_likelihood(fit, m, n), _describe(plan, room, fit, k, group)
            if math.isnan(deviance):
                counts[1] += 1
                return
        lanes = range(1 if pack == 0 else 0, min(LANES, plan.splits + 1 - pack * LANES))
        for lane in lanes:
            failed = math.isnan(fit.factor[m - 1, m - 1, lane])
            counts[2] += failed
            tested += 0 if failed else n - plan.train
        for j in range(m if plan.splits else 0):
            if plan.targets[plan.groups[group, 1 + j]] >= 0:
                held_out_sums(
                    folds.held_out[pack], columns, k, m, j, fit, plan.metrics[-1] == CRPS, room.scratch
                )
                for lane in lanes:
                    if not math.isnan(fit.factor[m - 1, m - 1, lane]):
                        pooled[j, 0] += room.scratch[0, lane]
                        pooled[j, 1] += room.scratch[1, lane]
    for j in range(m):
        target, entry = plan.targets[plan.groups[group, 1 + j]], room.entries[j]
        for metric in range(len(plan.metrics) if target >= 0 else 0):
            kind = plan.metrics[metric]
            if kind <= SIC:
                entry[VALUE] = deviance + free * (2.0 if kind == AIC else math.log(n))
            else:
                entry[VALUE] = math.sqrt(pooled[j, 0] / tested) if kind == RMSE else pooled[j, 1] / tested
            if kind <= SIC or tested:
                record(ranking, metric * (len(inclusion) // len(plan.metrics)) + target, entry, inclusion)


@leaf
def _open_stage(plan: Plan, room: Room, ranking: Ranking, stage: int) -> int:
    """Fill the pool, and return its size."""
    always, count = plan.kept - plan.intercept, 0
    if stage == 0:
        clear(ranking.merged)
        for which in range(len(ranking.totals)):
            ranking.totals[which], ranking.lowest[which] = 0.0, np.inf
    else:
        choose_pool(ranking.stage, always, plan.pools[stage - 1], room.chosen)
    clear(ranking.stage)
    for a in range(plan.kept):
        room.columns[a] = a
    for place in range(always, len(plan.order)):
        if stage == 0 or room.chosen[plan.order[place]]:
            room.pool[count] = plan.intercept + place
            count += 1
    return count


@leaf_inline
def _next_subset(subset: Integers, size: int, count: int) -> bool:
    """Step through the subsets of range(count) in lexical order. False after the last."""
    a = size - 1
    while a >= 0 and subset[a] == count - size + a:
        a -= 1
    if a < 0:
        return False
    subset[a] += 1
    for b in range(a + 1, size):
        subset[b] = subset[b - 1] + 1
    return True


@merged
def _search_stages(
    plan: Plan, room: Room, folds: Folds, fit: Fit, ranking: Ranking, found: Found, r: int
) -> int:
    inclusion, counts = found.inclusion[r], found.counts[r]
    for stage in range(len(plan.pools) + 1):
        count = _open_stage(plan, room, ranking, stage)
        for i in range(len(plan.sizes)):
            size, more = plan.sizes[i, 1], plan.sizes[i, 0] == stage
            if more and size > count:
                return SMALL_POOL if counts[0] > counts[1] else NO_MODEL
            for a in range(size):
                room.subset[a] = a
            while more:
                for a in range(size):
                    room.columns[plan.kept + a] = room.pool[room.subset[a]]
                for group in range(len(plan.groups)):
                    _try_model(plan, room, folds, fit, ranking, plan.kept + size, group, inclusion, counts)
                more = _next_subset(room.subset, size, count)
        for which in range(len(ranking.stage)):
            for rank in range(ranking.stage.shape[1]):
                insert(ranking.merged[which], ranking.stage[which, rank], ranking.floors[which])
    return OK if report(ranking, found, r) else NO_MODEL


@leaf
def search_block(
    X: Floats,
    Y: Floats,
    keys: NDArray[np.uint64],
    plan: Plan,
    memory: tuple[Room, Folds, Fit, Ranking],
    found: Found,
    start: int,
    stop: int,
) -> None:
    """Search data sets `start:stop` of X and Y, either of which may hold just one for all.

    With `keys`, each data set draws its own splits.
    """
    room, folds, fit, ranking = memory
    for r in range(start, stop):
        for split in range(plan.splits if len(keys) else 0):
            fill_permutation(keys[r], split, room.orders[split])
        found.status[r] = BAD_VALUES
        if _load(X[row_index(X, r)], Y[row_index(Y, r)], plan, room.data):
            fill_folds(folds, room.data, room.orders)
            found.status[r] = _search_stages(plan, room, folds, fit, ranking, found, r)
