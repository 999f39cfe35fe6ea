"""The staged search of one data set: subsets, best-K lists, pools and inclusion weights."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import inline, kernel
from mcstudy.numeric.lanes import LANES
from mcstudy.random.philox import fill_permutation
from mcstudy.stats.arrays import Floats, row
from mcstudy.stats.systems.candidate import Fit, fit_candidate, new_fit
from mcstudy.stats.systems.folds import Folds, aligned_zeros, fill_folds, new_folds
from mcstudy.stats.systems.scoring import AIC, CHUNK, CRPS, RMSE, SIC, held_out_sums, log_likelihood

Integers = NDArray[np.int64]

OK, BAD_VALUES, SMALL_POOL, NO_MODEL = range(4)
# A list's entry is a row: these three, then (candidate, free, coefficient) for each regressor.
VALUE, GROUP, SIZE, REGRESSORS = range(4)
# Different subsets can restrict to one model, and rounding must not decide between them.
_TIE = 1e-11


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


class Found(NamedTuple):
    values: Floats  # (metrics, targets, best)
    group: Integers
    variables: NDArray[np.bool_]  # (metrics, targets, best, candidates)
    free: NDArray[np.bool_]
    coef: Floats
    inclusion: Floats  # (metrics, targets, candidates)
    counts: Integers  # models, failed models, failed fits to splits


class Search(NamedTuple):
    """Working memory, for any number of data sets of one shape."""

    data: Floats
    folds: Folds
    fit: Fit
    columns: Integers
    errors: Floats
    variances: Floats
    sums: Floats
    entries: Floats  # the current model's, for each of its equations
    pooled: Floats  # for each equation: sums of e² and of CRPS
    lists: Floats  # (2, metrics, targets, best, entry): the stage's and the merged ones
    weights: Floats  # (metrics, targets, 2): the sum of w, and the lowest value so far


@kernel
def new_search(plan: Plan, n: int, best: int) -> Search:
    k, m, targets = 0, plan.groups.shape[1] - 1, 0
    for i in range(len(plan.sizes)):
        k = max(k, plan.kept + plan.sizes[i, 1])
    for place in plan.targets:
        targets += place >= 0
    columns, width = plan.intercept + len(plan.order) + len(plan.targets), REGRESSORS + 3 * k
    return Search(
        np.empty((n, columns)),
        new_folds(n, columns, plan.splits, plan.train, plan.critical),
        new_fit(k, m, min(n, columns)),
        np.empty(k + m, np.int64),
        aligned_zeros(CHUNK * LANES),
        aligned_zeros(CHUNK * LANES),
        np.empty((2, LANES)),
        np.empty((m, width)),
        np.empty((m, 2)),
        np.empty((2, len(plan.metrics), targets, best, width)),
        np.empty((len(plan.metrics), targets, 2)),
    )


@kernel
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


@inline
def _insert(
    lists: Floats, which: int, metric: int, target: int, entries: Floats, entry: int, floor: float
) -> None:
    """Put an entry in its place in a list, after those it ties with, if it is good enough."""
    value, rank = entries[entry, VALUE], lists.shape[3]
    value += _TIE * (abs(value) + floor)
    while rank > 0 and value < lists[which, metric, target, rank - 1, VALUE]:
        rank -= 1
    if rank < lists.shape[3]:
        for later in range(lists.shape[3] - 1, rank, -1):
            for i in range(lists.shape[4]):
                lists[which, metric, target, later, i] = lists[which, metric, target, later - 1, i]
        for i in range(lists.shape[4]):
            lists[which, metric, target, rank, i] = entries[entry, i]


@inline
def _weigh(search: Search, inclusion: Floats, metric: int, target: int, j: int, criterion: bool) -> None:
    """Add equation j's weight to its free candidates. A criterion's weights follow its running minimum."""
    entries, weights = search.entries, search.weights
    value = entries[j, VALUE]
    if criterion and value < weights[metric, target, 1]:
        shrink = math.exp((value - weights[metric, target, 1]) / 2)
        weights[metric, target, 0] *= shrink
        weights[metric, target, 1] = value
        for candidate in range(inclusion.shape[2]):
            inclusion[metric, target, candidate] *= shrink
    weight = math.exp((weights[metric, target, 1] - value) / 2) if criterion else 1 / value
    weights[metric, target, 0] += weight
    for at in range(REGRESSORS, REGRESSORS + 3 * int(entries[j, SIZE]), 3):
        inclusion[metric, target, int(entries[j, at])] += weight * entries[j, at + 1]


@kernel
def _try_model(plan: Plan, search: Search, k: int, group: int, inclusion: Floats, counts: Integers) -> None:
    """Fit regressors `search.columns[:k]` to a group, and record the model in the stage's lists."""
    folds, fit, columns, entries, pooled = (
        search.folds,
        search.fit,
        search.columns,
        search.entries,
        search.pooled,
    )
    n, m, responses = len(search.data), plan.groups[group, 0], plan.intercept + len(plan.order)
    for j in range(m):
        columns[k + j] = responses + plan.groups[group, 1 + j]
        pooled[j, 0] = pooled[j, 1] = 0.0
    counts[0] += 1
    deviance = free = tested = 0.0
    for pack in range(len(folds.reduced)):
        fit_candidate(folds, pack, columns, plan.kept, k, m, plan.rounds, fit)
        if pack == 0:
            deviance = -2 * log_likelihood(fit, m, n)
            if math.isnan(deviance):
                counts[1] += 1
                return
            for j in range(m):
                entries[j, GROUP], entries[j, SIZE] = group, k - plan.intercept
                free += plan.intercept
                for a in range(plan.intercept, k):
                    at = REGRESSORS + 3 * (a - plan.intercept)
                    entries[j, at] = plan.order[columns[a] - plan.intercept]
                    entries[j, at + 1], entries[j, at + 2] = fit.free[j * k + a, 0], fit.coef[j * k + a, 0]
                    free += fit.free[j * k + a, 0]
        lanes = range(1 if pack == 0 else 0, min(LANES, plan.splits + 1 - pack * LANES))
        for lane in lanes:
            failed = math.isnan(fit.factor[m - 1, m - 1, lane])
            counts[2] += failed
            tested += 0 if failed else n - plan.train
        for j in range(m if plan.splits else 0):
            if plan.targets[columns[k + j] - responses] >= 0:
                crps, sums = plan.metrics[-1] == CRPS, search.sums
                held_out_sums(
                    folds.held_out, pack, columns, k, m, j, fit, crps, search.errors, search.variances, sums
                )
                for lane in lanes:
                    if not math.isnan(fit.factor[m - 1, m - 1, lane]):
                        pooled[j, 0] += sums[0, lane]
                        pooled[j, 1] += sums[1, lane]
    for j in range(m):
        target = plan.targets[columns[k + j] - responses]
        for metric in range(len(plan.metrics) if target >= 0 else 0):
            kind = plan.metrics[metric]
            if kind <= SIC:
                entries[j, VALUE] = deviance + free * (2.0 if kind == AIC else math.log(n))
            elif tested:
                entries[j, VALUE] = (
                    math.sqrt(pooled[j, 0] / tested) if kind == RMSE else pooled[j, 1] / tested
                )
            else:
                continue
            _weigh(search, inclusion, metric, target, j, kind <= SIC)
            _insert(search.lists, 0, metric, target, entries, j, n * (kind <= SIC))


@kernel
def _next_pool(plan: Plan, lists: Floats, wanted: int, pool: Integers) -> int:
    """Take whole models by rank, metric and target until `wanted` candidates are in. Returns their count."""
    always, count = plan.kept - plan.intercept, 0
    chosen = np.zeros(len(plan.order), np.bool_)
    for rank in range(lists.shape[2]):
        for metric in range(lists.shape[0]):
            for target in range(lists.shape[1]):
                if count < wanted and lists[metric, target, rank, VALUE] < np.inf:
                    for a in range(always, int(lists[metric, target, rank, SIZE])):
                        candidate = int(lists[metric, target, rank, REGRESSORS + 3 * a])
                        count += not chosen[candidate]
                        chosen[candidate] = True
    count = 0
    for place in range(always, len(plan.order)):
        if chosen[plan.order[place]]:
            pool[count] = plan.intercept + place
            count += 1
    return count


@inline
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


@kernel
def _report(search: Search, found: Found) -> int:
    """Spread the merged lists over the candidates, and turn weights into shares."""
    lists = search.lists[1]
    for metric in range(lists.shape[0]):
        for target in range(lists.shape[1]):
            if lists[metric, target, 0, VALUE] == np.inf:
                return NO_MODEL
            for candidate in range(found.inclusion.shape[2]):
                found.inclusion[metric, target, candidate] /= search.weights[metric, target, 0]
            for rank in range(lists.shape[2]):
                entry = lists[metric, target, rank]
                found.values[metric, target, rank], found.group[metric, target, rank] = (
                    entry[VALUE],
                    entry[GROUP],
                )
                for at in range(REGRESSORS, REGRESSORS + 3 * int(entry[SIZE]), 3):
                    place = metric, target, rank, int(entry[at])
                    found.variables[place], found.free[place], found.coef[place] = (
                        True,
                        entry[at + 1],
                        entry[at + 2],
                    )
    return OK


@kernel
def search_one(X: Floats, Y: Floats, orders: Integers, plan: Plan, search: Search, found: Found) -> int:
    """Search one data set, with a permutation in each row of `orders`. `found` starts as zeros."""
    if not _load(X, Y, plan, search.data):
        return BAD_VALUES
    fill_folds(search.folds, search.data, orders)
    lists, columns, stages = search.lists, search.columns, len(plan.pools) + 1
    count = plan.intercept + len(plan.order) - plan.kept
    pool, subset = np.empty(count, np.int64), np.empty(len(columns), np.int64)
    for a in range(count):
        pool[a] = plan.kept + a
    for a in range(plan.kept):
        columns[a] = a
    for stage in range(stages):
        for metric in range(lists.shape[1]):
            for target in range(lists.shape[2]):
                if stage == 0:
                    search.weights[metric, target, 0], search.weights[metric, target, 1] = 0.0, np.inf
                for which in range(1 if stage else 2):
                    for rank in range(lists.shape[3]):
                        entry = lists[which, metric, target, rank]
                        entry[VALUE], entry[GROUP], entry[SIZE] = np.inf, -1.0, 0.0
        for i in range(len(plan.sizes)):
            size, more = plan.sizes[i, 1], plan.sizes[i, 0] == stage
            if more and size > count:
                return SMALL_POOL if found.counts[0] > found.counts[1] else NO_MODEL
            for a in range(size):
                subset[a] = a
            while more:
                for a in range(size):
                    columns[plan.kept + a] = pool[subset[a]]
                for group in range(len(plan.groups)):
                    _try_model(plan, search, plan.kept + size, group, found.inclusion, found.counts)
                more = _next_subset(subset, size, count)
        for metric in range(lists.shape[1]):
            for target in range(lists.shape[2]):
                floor = len(X) * (plan.metrics[metric] <= SIC)
                for rank in range(lists.shape[3]):
                    _insert(lists, 1, metric, target, lists[0, metric, target], rank, floor)
        if stage < stages - 1:
            count = _next_pool(plan, lists[0], plan.pools[stage], pool)
    return _report(search, found)


@kernel
def search_block(
    X: Floats,
    Y: Floats,
    orders: Integers,
    keys: NDArray[np.uint64],
    plan: Plan,
    block: Found,
    status: Integers,
    start: int,
    stop: int,
) -> None:
    """`search_one` for data sets `start:stop`. With `keys`, each draws its own `orders`."""
    search, orders = new_search(plan, X.shape[1], block.values.shape[3]), orders.copy()
    values, group, variables, free, coef, inclusion, counts = block
    for r in range(start, stop):
        for split in range(len(orders) if len(keys) else 0):
            fill_permutation(keys[r], split, orders[split])
        found = Found(values[r], group[r], variables[r], free[r], coef[r], inclusion[r], counts[r])
        status[r] = search_one(row(X, r), row(Y, r), orders, plan, search, found)
