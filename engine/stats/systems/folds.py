"""The full sample and the training splits, eight side by side, so that one pass fits a model to all.

Fold 0 is the full sample, and fold s is split s − 1. Fold f is lane `f % 8` of pack `f // 8`; spare lanes
repeat the full sample. A fold's training rows are reduced once, by orthogonal steps, to a triangle with the
same cross products, so that the cost of fitting a model does not grow with n.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.jit import leaf
from mcstudy.numeric.lanes import LANES, aligned_zeros, if_greater, load, root, splat, store
from mcstudy.stats.arrays import Floats


class Folds(NamedTuple):
    reduced: Floats  # (packs, columns, rows, lanes)
    heights: NDArray[np.int64]  # a reduced column is zero from this row on
    norms: Floats  # (packs, columns, lanes): sums of squares
    held_out: Floats  # (packs, columns, test rows, lanes)
    rows: Floats  # (packs, lanes): how many train
    critical: Floats  # (packs, lanes): the squared t that a coefficient needs
    trains: Floats  # room for a pack's (n, lanes) ones and zeros
    line: Floats  # room for one row


@register_jitable
def new_folds(n: int, columns: int, splits: int, train: int, critical: tuple[float, float]) -> Folds:
    """`critical` is for the full sample and for a split."""
    packs, height, tests = splits // LANES + 1, min(n, columns), n - train if splits else 0
    rows, squares = np.full(packs * LANES, float(n)), np.full(packs * LANES, critical[0] ** 2)
    rows[1 : splits + 1], squares[1 : splits + 1] = train, critical[1] ** 2
    return Folds(
        aligned_zeros((packs, columns, height, LANES)),
        np.full(columns, n) if n <= columns else np.arange(1, columns + 1),
        np.empty((packs, columns, LANES)),
        aligned_zeros((packs, columns, tests, LANES)),
        rows.reshape(packs, LANES),
        squares.reshape(packs, LANES),
        np.empty((n, LANES)),
        np.empty((columns, LANES)),
    )


@leaf
def _rotate_in(triangle: Floats, line: Floats) -> None:
    """Add a row by Givens rotations, which need no pivot and so cope with collinear candidates."""
    for j in range(len(line)):
        pivot, value = load(triangle, (j, j)), load(line, (j,))
        length = root(pivot * pivot + value * value)
        scale = if_greater(length, 0.0, 1.0 / length, 0.0)
        cosine, sine = if_greater(length, 0.0, pivot * scale, 1.0), value * scale
        store(triangle, (j, j), length)
        for k in range(j + 1, len(line)):
            upper, lower = load(triangle, (k, j)), load(line, (k,))
            store(triangle, (k, j), cosine * upper + sine * lower)
            store(line, (k,), cosine * lower - sine * upper)


@leaf
def fill_folds(folds: Folds, data: Floats, orders: NDArray[np.int64]) -> None:
    """Load `data`, (n, columns). Split s trains on the first rows of `orders[s]`, and tests on the rest."""
    (n, columns), (reduced, _, norms, held_out, _, _, trains, line) = data.shape, folds
    train = n - held_out.shape[2]
    for pack in range(len(reduced)):
        triangle = reduced[pack]
        for j in range(columns):
            for i in range(triangle.shape[1]):
                store(triangle, (j, i), splat(0.0))
        for i in range(n):
            store(trains, (i,), splat(1.0))
        for lane in range(LANES):
            split = pack * LANES + lane - 1
            for i in range(n - train if 0 <= split < len(orders) else 0):
                chosen = orders[split, train + i]
                trains[chosen, lane] = 0.0
                for j in range(columns):
                    held_out[pack, j, i, lane] = data[chosen, j]
        for i in range(n):
            for j in range(columns):
                store(line, (j,), data[i, j] * load(trains, (i,)))
                if n <= columns:
                    store(triangle, (j, i), load(line, (j,)))
            if n > columns:
                _rotate_in(triangle, line)
        for j in range(columns):
            norm = splat(0.0)
            for i in range(triangle.shape[1]):
                norm += load(triangle, (j, i)) * load(triangle, (j, i))
            store(norms, (pack, j), norm)
