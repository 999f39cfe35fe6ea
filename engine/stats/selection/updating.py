"""A least-squares model that gains and loses columns without being refitted.

It works on the columns' coordinates, and keeps the
residual of every column outside it, and for each column of its basis a *dual*: the vector in the
model's span that is orthogonal to the basis's other columns. Adding a column extends the span along its
residual, dropping one shrinks the span along its dual, and either costs O(p²) (Greville 1960).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel, leaf, leaf_inline, merged, plain_int
from mcstudy.numeric.lanes import LANES, aligned_zeros, load, splat, store, total
from mcstudy.stats.arrays import Floats
from mcstudy.stats.selection.candidates import Integers

OUTSIDE, BASIC, ALIASED = range(3)


class Model(NamedTuple):
    """Rows are columns of X, and then y."""

    vectors: Floats
    limits: Floats  # a residual's squared norm counts as 0 up to this
    residuals: Floats
    duals: Floats
    scratch: Floats
    roles: Integers


@kernel
def new_model(vectors: Floats, limits: Floats) -> Model:
    size, width = vectors.shape
    memory = aligned_zeros((4 * size, width))
    return Model(
        vectors, limits, memory[:size], memory[size : 2 * size], memory[2 * size :], np.empty(size, np.intp)
    )


@leaf_inline
def inner(first: Floats, j: int, second: Floats, k: int) -> float:
    sums = splat(0.0)
    for i in range(0, first.shape[1], LANES):
        sums += load(first, (j, i)) * load(second, (k, i))
    return total(sums)


@leaf_inline
def add(target: Floats, j: int, multiple: float, source: Floats, k: int) -> None:
    for i in range(0, target.shape[1], LANES):
        store(target, (j, i), load(target, (j, i)) + multiple * load(source, (k, i)))


@leaf_inline
def assign(target: Floats, j: int, multiple: float, source: Floats, k: int) -> None:
    for i in range(0, target.shape[1], LANES):
        store(target, (j, i), multiple * load(source, (k, i)))


@leaf
def begin(
    model: Model, intercept: int, starts: Integers, columns: Integers, chosen: NDArray[np.bool_]
) -> int:
    """Make the model that of the intercept and the chosen terms. Returns its rank."""
    for j in range(len(model.roles)):
        model.roles[j] = OUTSIDE
        assign(model.residuals, j, 1.0, model.vectors, j)
    rank = add_column(model, intercept) if intercept >= 0 else 0
    for t in range(len(chosen)):
        for place in range(starts[t], starts[t + 1] if chosen[t] else 0):
            rank += add_column(model, columns[place])
    return rank


@leaf
def mark_fixed(
    intercept: int, starts: Integers, columns: Integers, kept: NDArray[np.bool_], fixed: NDArray[np.bool_]
) -> None:
    """The terms that are in every model: those kept, and the intercept's."""
    for t in range(len(kept)):
        fixed[t] = kept[t] or holds(columns[starts[t] : starts[t + 1]], intercept)


@leaf
def holds(values: Integers, wanted: int) -> bool:
    found = False
    for value in values:
        found |= value == wanted
    return found


@leaf
def residual_ss(model: Model) -> float:
    """Kept above rounding error, so that nothing is gained after a perfect fit."""
    y = len(model.roles) - 1
    return max(inner(model.residuals, y, model.residuals, y), model.limits[y])


@leaf
def add_column(model: Model, c: int) -> int:
    """Returns the rank gained."""
    vectors, limits, residuals, duals, _, roles = model
    left = inner(residuals, c, residuals, c)
    if roles[c] == BASIC or left <= limits[c]:
        roles[c] = BASIC if roles[c] == BASIC else ALIASED
        return 0
    assign(duals, c, 1 / left, residuals, c)
    for j in range(len(roles)):
        if roles[j] == BASIC:
            add(duals, j, -inner(duals, j, vectors, c), duals, c)
        elif j != c:
            add(residuals, j, -inner(residuals, j, residuals, c), duals, c)
    assign(residuals, c, 0.0, duals, c)
    roles[c] = BASIC
    return 1


@merged
def add_term(model: Model, columns: Integers) -> int:
    gained = 0
    for c in columns:
        gained += add_column(model, c)
    return gained


@merged
def drop_term(model: Model, columns: Integers) -> None:
    vectors, _, residuals, duals, _, roles = model
    for c in columns:
        was_basic, roles[c] = roles[c] == BASIC, OUTSIDE
        scale = 1 / inner(duals, c, duals, c)
        for j in range(len(roles) if was_basic else 0):
            if roles[j] == BASIC:
                add(duals, j, -scale * inner(duals, j, duals, c), duals, c)
            else:
                add(residuals, j, scale * inner(vectors, j, duals, c), duals, c)
    for j in range(len(roles)):
        if roles[j] == ALIASED:
            add_column(model, j)


@leaf
def _extend(basis: Floats, first: int, count: int, limit: float) -> int:
    """Make row `count` orthonormal to the rows from `first` on. Returns the new count of rows."""
    for k in range(first, count):
        add(basis, count, -inner(basis, count, basis, k), basis, k)
    left = inner(basis, count, basis, count)
    if left <= limit:
        return count
    assign(basis, count, 1 / math.sqrt(left), basis, count)
    return count + 1


@leaf_inline
def gain_from(model: Model, columns: Integers) -> tuple[float, int]:
    """The sum of squares and the rank that adding these columns would gain."""
    _, limits, residuals, _, scratch, roles = model
    y, gain, count = len(roles) - 1, 0.0, plain_int(0)
    if len(columns) == 1:
        left = inner(residuals, columns[0], residuals, columns[0])
        if left > limits[columns[0]]:
            gain, count = (inner(residuals, columns[0], residuals, y) / math.sqrt(left)) ** 2, 1
    else:
        for c in columns:
            assign(scratch, count, 1.0, residuals, c)
            count = _extend(scratch, plain_int(0), count, limits[c])
        for k in range(count):
            gain += inner(scratch, k, residuals, y) ** 2
    return gain if gain > limits[y] else 0.0, count


@leaf_inline
def loss_from(model: Model, columns: Integers, any_aliased: bool) -> tuple[float, int]:
    """The sum of squares and the rank that dropping these columns would lose."""
    vectors, limits, _, duals, _, roles = model
    y = len(roles) - 1
    if len(columns) == 1 and not any_aliased:
        loss, df = inner(duals, columns[0], vectors, y) ** 2 / inner(duals, columns[0], duals, columns[0]), 1
    else:
        loss, df = _loss_in_general(model, columns)
    return loss if df and loss > limits[y] else 0.0, df


@leaf
def _loss_in_general(model: Model, columns: Integers) -> tuple[float, int]:
    """The span of the columns' duals is lost, except where other terms' aliased columns reach into it."""
    vectors, limits, _, duals, scratch, roles = model
    y, lost, loss = len(roles) - 1, plain_int(0), 0.0
    for c in columns:
        if roles[c] == BASIC:
            assign(scratch, lost, 1.0, duals, c)
            lost = _extend(scratch, plain_int(0), lost, 0.0)
    count = lost
    for j in range(y):
        if roles[j] == ALIASED and count < 2 * lost and not holds(columns, j):
            assign(scratch, count, 0.0, vectors, j)
            for k in range(lost):
                add(scratch, count, inner(scratch, k, vectors, j), scratch, k)
            count = _extend(scratch, lost, count, limits[j])
    for k in range(count):
        loss += inner(scratch, k, vectors, y) ** 2 * (1 if k < lost else -1)
    return loss, 2 * lost - count
