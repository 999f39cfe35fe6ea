"""One candidate model, fitted to a pack of folds at once. A singular fit turns its lane to NaN.

With X = QR and Σ = LL′, the covariance of vec B is FF′ for F = L ⊗ R⁻¹. Restricted GLS is least squares
conditioned on the restricted coefficients being 0, so each restriction projects its row out of F.
No normal equations are formed, and errors grow with the condition of X, not its square.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.jit import leaf, leaf_inline, merged
from mcstudy.numeric.lanes import LANES, aligned_zeros, if_greater, load, root, splat, store, total
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.gram_schmidt import ALIAS_TOLERANCE
from mcstudy.stats.regression.triangular import GRAM_TOLERANCE
from mcstudy.stats.systems.folds import Folds
from mcstudy.stats.systems.gls import EXACT_FIT


class Fit(NamedTuple):
    """Room for a model of k regressors and m equations. Coefficient j · k + a is regressor a's in equation j.
    Every array has a last axis of lanes."""

    basis: Floats  # the model's columns, made orthogonal
    multiples: Floats  # [b, a]: how much of basis a was taken from column b
    inverse: Floats  # R⁻¹
    least_squares: Floats  # vec B before any restriction
    products: Floats  # E′E for its residuals
    sigma: Floats
    factor: Floats  # L for the current Σ
    factor_used: Floats  # L for the Σ behind `coef` and `spread`
    coef: Floats
    spread: Floats  # F
    free: Floats  # 1 or 0
    moved: Floats  # coef = least_squares + (L ⊗ R⁻¹) moved


@register_jitable
def new_fit(k: int, m: int, height: int) -> Fit:
    vectors, squares = aligned_zeros((4, k * m, LANES)), aligned_zeros((4, m, m, LANES))
    return Fit(
        basis=aligned_zeros((k + m, height, LANES)),
        multiples=aligned_zeros((k + m, k, LANES)),
        inverse=aligned_zeros((k, k, LANES)),
        spread=aligned_zeros((k * m, k * m, LANES)),
        least_squares=vectors[0],
        coef=vectors[1],
        free=vectors[2],
        moved=vectors[3],
        products=squares[0],
        sigma=squares[1],
        factor=squares[2],
        factor_used=squares[3],
    )


@leaf_inline
def _dot(matrix: Floats, a: int, b: int, count: int) -> Any:
    value = splat(0.0)
    for i in range(count):
        value += load(matrix, (a, i)) * load(matrix, (b, i))
    return value


@leaf_inline
def _subtract(matrix: Floats, target: int, multiple: Any, source: int, count: int) -> None:
    for i in range(count):
        store(matrix, (target, i), load(matrix, (target, i)) - multiple * load(matrix, (source, i)))


@merged
def _least_squares(folds: Folds, pack: int, columns: NDArray[np.int64], k: int, m: int, fit: Fit) -> None:
    """Modified Gram-Schmidt on the model's columns, whose heights never decrease."""
    basis, multiples, inverse, coef = fit.basis, fit.multiples, fit.inverse, fit.least_squares
    height = basis.shape[1]
    for a in range(k + m):
        for i in range(height if a >= k else folds.heights[columns[a]]):
            store(basis, (a, i), load(folds.reduced, (pack, columns[a], i)))
    for a in range(k):
        count = folds.heights[columns[a]]
        norm = _dot(basis, a, a, count)
        scale = if_greater(
            norm, ALIAS_TOLERANCE**2 * load(folds.norms, (pack, columns[a])), 1.0 / norm, math.nan
        )
        store(inverse, (a, a), root(scale))
        for b in range(a + 1, k + m):
            multiple = _dot(basis, a, b, count) * scale
            store(multiples, (b, a), multiple)
            _subtract(basis, b, multiple, a, count)
    for a in range(k - 1, -1, -1):
        for c in range(a + 1, k):
            value = splat(0.0)
            for b in range(a + 1, c + 1):
                value -= load(multiples, (b, a)) * load(inverse, (b, c))
            store(inverse, (a, c), value)
        for j in range(m):
            value = load(multiples, (k + j, a))
            for b in range(a + 1, k):
                value -= load(multiples, (b, a)) * load(coef, (j * k + b,))
            store(coef, (j * k + a,), value)
    for j in range(m):
        for i in range(j):
            store(fit.products, (j, i), _dot(basis, k + j, k + i, height))
        rss = _dot(basis, k + j, k + j, height)
        rss = if_greater(load(folds.rows, (pack,)), k + m - 0.5, rss, math.nan)
        store(
            fit.products,
            (j, j),
            if_greater(rss, EXACT_FIT * load(folds.norms, (pack, columns[k + j])), rss, math.nan),
        )


@leaf_inline
def _update_sigma(fit: Fit, k: int, m: int, share: Any) -> None:
    """Σ and its factor. Moving from least squares adds |R Δb|² to the residuals' cross products."""
    sigma, factor, moved = fit.sigma, fit.factor, fit.moved
    for j in range(m - 1, -1, -1):
        for a in range(k):
            value = splat(0.0)
            for i in range(j + 1):
                value += load(fit.factor_used, (j, i)) * load(moved, (i * k + a,))
            store(moved, (j * k + a,), value)
    for j in range(m):
        for i in range(j + 1):
            value = load(fit.products, (j, i))
            for a in range(k):
                value += load(moved, (j * k + a,)) * load(moved, (i * k + a,))
            value *= share
            store(sigma, (j, i), value)
            left = value - _dot(factor, j, i, i)
            if i < j:
                store(factor, (j, i), left / load(factor, (i, i)))
            else:
                store(factor, (j, j), root(if_greater(left, GRAM_TOLERANCE * value, left, math.nan)))


@leaf_inline
def _unrestrict(fit: Fit, k: int, m: int) -> None:
    for j in range(m):
        for a in range(k):
            store(fit.coef, (j * k + a,), load(fit.least_squares, (j * k + a,)))
            for i in range(m):
                for c in range(k):
                    value = load(fit.factor_used, (j, i)) * load(fit.inverse, (a, c))
                    store(fit.spread, (j * k + a, i * k + c), value if i <= j and c >= a else splat(0.0))


@leaf_inline
def _restrict(fit: Fit, size: int) -> None:
    """Impose every restriction, each in the lanes that have it."""
    coef, spread, moved = fit.coef, fit.spread, fit.moved
    for a in range(size):
        store(moved, (a,), splat(0.0))
    for a in range(size):
        free = load(fit.free, (a,))
        if total(free) < LANES:
            scale = if_greater(free, 0.0, 0.0, 1.0 / _dot(spread, a, a, size))
            step = scale * load(coef, (a,))
            for b in range(size):
                store(moved, (b,), load(moved, (b,)) - step * load(spread, (a, b)))
                if b != a:
                    covariance = _dot(spread, a, b, size)
                    store(coef, (b,), load(coef, (b,)) - step * covariance)
                    _subtract(spread, b, scale * covariance, a, size)
            store(coef, (a,), free * load(coef, (a,)))
            for b in range(size):
                store(spread, (a, b), free * load(spread, (a, b)))


@leaf
def fit_candidate(
    folds: Folds, pack: int, columns: NDArray[np.int64], kept: int, k: int, m: int, rounds: int, fit: Fit
) -> None:
    """Fit regressors `columns[:k]`, ascending, to the m responses after them. The significance search
    spares the first `kept`."""
    _least_squares(folds, pack, columns, k, m, fit)
    share, critical = 1.0 / load(folds.rows, (pack,)), load(folds.critical, (pack,))
    for a in range(k * m):
        store(fit.free, (a,), splat(1.0))
        store(fit.moved, (a,), splat(0.0))
    for j in range(m):
        for i in range(j + 1):
            store(fit.factor_used, (j, i), splat(0.0))
    _update_sigma(fit, k, m, share)
    for j in range(m):
        for i in range(j + 1):
            store(fit.factor_used, (j, i), load(fit.factor, (j, i)))
    _unrestrict(fit, k, m)
    for done in range(rounds):
        dropped = splat(0.0)
        for j in range(m):
            for a in range(j * k + kept, j * k + k):
                coef, free = load(fit.coef, (a,)), load(fit.free, (a,))
                lost = if_greater(critical * _dot(fit.spread, a, a, k * m), coef * coef, free, 0.0)
                store(fit.free, (a,), free - lost)
                dropped += lost
        if total(dropped) == 0:
            break
        if done > 0:  # a lane that has finished keeps its Σ, and so repeats its last fit
            for j in range(m):
                for i in range(j + 1):
                    newer = if_greater(dropped, 0.0, load(fit.factor, (j, i)), load(fit.factor_used, (j, i)))
                    store(fit.factor_used, (j, i), newer)
            _unrestrict(fit, k, m)
        _restrict(fit, k * m)
        _update_sigma(fit, k, m, share)
