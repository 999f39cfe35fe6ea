"""Reducing each data set to at most p + 1 coordinates a column, which is all that a search needs."""

import math
from typing import NamedTuple

import numpy as np

from mcstudy.numeric.jit import leaf
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, row_index
from mcstudy.stats.regression.core import (
    fit_into,
    workspace_in,
    workspace_size,
)
from mcstudy.stats.regression.gram_schmidt import ALIAS_TOLERANCE, ROUNDING_TOLERANCE
from mcstudy.stats.regression.inputs import ABSENT, Problem
from mcstudy.stats.regression.linear import explained_ss
from mcstudy.stats.regression.panels import clear, dot, padded
from mcstudy.stats.regression.status import OK

STATUS, N, INTERCEPT, FULL_VARIANCE, TOTAL_SS, FACTS = range(6)


class Coordinates(NamedTuple):
    """After the leading axis come the columns of X, and then y."""

    vectors: Floats  # inner products of these are the weighted ones of the centred columns
    limits: Floats  # a column's residual counts as 0 up to this squared norm
    facts: Floats


def coordinates_of(problem: Problem) -> Coordinates:
    rows, (_, n, p) = math.prod(problem.leading), problem.X.shape
    found = Coordinates(
        np.empty((rows, p + 1, padded(min(n, p) + 1))), np.empty((rows, p + 1)), np.empty((rows, FACTS))
    )
    arrays, size = (
        (problem.X, problem.y, problem.vectors.get("weights", ABSENT), *found),
        workspace_size(n, p),
    )
    in_threads(
        lambda start, stop: _fill_rows(start, stop, *arrays, np.empty(n + size)), rows, n * p * (1 + 0.02 * p)
    )
    return found


@leaf
def _fill_rows(start: int, stop: int, *arrays: Floats) -> None:
    X, y, w, vectors, limits, facts, memory = arrays
    _, n, p = X.shape
    space = workspace_in(memory[n:], n, p)
    for r in range(start, stop):
        design, response, weights = X[row_index(X, r)], y[row_index(y, r)], w[row_index(w, r)]
        status, used, rank, intercept, rss = fit_into(
            design, response, weights, space, limits[r, :p], memory[:n]
        )
        factor, own, place = space.factor, vectors[r], 0
        clear(own)
        for k in range(p + 1 if status == OK else 0):
            if factor[k, k]:
                for j in range(k, p + 1):
                    own[j, place] = factor[j, k]
                place += 1
        weight = dot(own[intercept], own[intercept], own.shape[1]) if intercept >= 0 else 0.0
        for j in range(p + 1):
            norm = dot(own[j], own[j], own.shape[1])
            rounding = ROUNDING_TOLERANCE**2 * (norm + weight * space.centre[j] ** 2)
            limits[r, j] = max((ALIAS_TOLERANCE**2 if j < p else 1e-22) * norm, rounding, 1e-300)
        facts[r, STATUS], facts[r, N], facts[r, INTERCEPT] = status, used, intercept
        facts[r, FULL_VARIANCE] = (
            max(rss, limits[r, p]) / (used - rank) if status == OK and used > rank else np.nan
        )
        facts[r, TOTAL_SS] = rss + explained_ss(factor, intercept)
