"""Seemingly unrelated regressions against batched NumPy, and their search against that and ldt."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numba
import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from benchmarks.commands import seconds_per_replication
from benchmarks.harness import Ratio, r_seconds, seconds
from mcstudy.stats import sur, sur_search
from mcstudy.stats.arrays import as_floats
from mcstudy.stats.systems.gls import System, fit_systems, new_estimates

LDT_SEARCH = 34e-3  # stated for ldt 0.2.0's C++ on the example


def draw(n: int, p: int, m: int = 2, leading: tuple[int, ...] = ()) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.normal(np.arange(1, p + 1) / p, 1, (*leading, n, p))
    return X, X[..., :m] + 2 * X[..., -1:] + 3 * rng.normal(size=(*leading, n, m)) + rng.normal(
        size=(*leading, n, 1)
    )


def numpy_fgls(Xs: list[Any], Y: Any) -> tuple[Any, Any, Any]:
    """Coefficients, their covariance and the residuals, by the normal equations."""
    X, owner = np.concatenate(Xs, axis=-1), np.repeat(np.arange(len(Xs)), [x.shape[-1] for x in Xs])
    member, gram, cross = np.eye(len(Xs))[owner], X.mT @ X, X.mT @ Y
    first = np.linalg.solve(gram * (member @ member.T), (cross * member).sum(-1, keepdims=True))
    residuals = Y - X @ (first * member)
    precision = np.linalg.inv(residuals.mT @ residuals / Y.shape[-2])
    vcov = np.linalg.inv(gram * precision[..., owner[:, None], owner])
    coef = vcov @ (cross * precision[..., owner, :]).sum(-1, keepdims=True)
    return coef[..., 0], vcov, Y - X @ (coef * member)


def time_fit() -> Iterator[Ratio]:
    for rows, n, m, k in [
        ((), 20, 2, 3),
        ((), 501, 5, 4),
        ((), 100_000, 3, 5),
        ((), 300, 20, 10),
        ((1000,), 50, 2, 3),
        ((100,), 501, 5, 4),
    ]:
        X, Y = draw(n, m * k, m, rows)
        Xs = [each.copy() for each in np.split(X, m, axis=-1)]
        np.testing.assert_allclose(sur(Xs, Y).coef, numpy_fgls(Xs, Y)[0], atol=1e-9)
        name = f"SUR, {f'{rows[0]:,} fits, ' if rows else ''}n={n:,}, {m} equations of {k}"
        yield Ratio(name, seconds(partial(sur, Xs, Y)), {"NumPy": seconds(partial(numpy_fgls, Xs, Y))})


def time_njit() -> Iterator[Ratio]:
    X, Y = draw(50, 6)
    system, Xs = (
        System(np.arange(6), np.array([0, 3, 6]), True, False, 0, np.zeros(4)),
        np.split(X, 2, axis=1),
    )

    @numba.njit
    def fit(X: Any, Y: Any, system: System) -> Any:
        out = new_estimates(1, 50, 2, np.ones(6, np.bool_))
        fit_systems(X, Y, system, out, 0, 1)
        return out.coef[0]

    ours = partial(fit, as_floats("X", X)[None], as_floats("Y", Y)[None], system)
    np.testing.assert_allclose(ours(), numpy_fgls(Xs, Y)[0])
    peer = seconds(partial(numpy_fgls, Xs, Y))
    yield Ratio("SUR in @njit code, n=50, 2 equations of 3", seconds(ours), {"NumPy": peer})


def time_formula() -> Iterator[Ratio]:
    X, Y = draw(200, 4)
    table, formulas = pd.DataFrame(np.c_[X, Y], columns=list("abcduv")), ["u ~ a + b", "v ~ b + c + d"]
    Xs = [np.c_[np.ones(200), X[:, :2]], np.c_[np.ones(200), X[:, 1:]]]
    np.testing.assert_allclose(sur(formulas, table).coef, numpy_fgls(Xs, Y)[0])
    setup = "d <- setNames(data.frame(Z), c('a', 'b', 'c', 'd', 'u', 'v'))"
    peers = {
        "R systemfit": r_seconds(
            "systemfit(list(u ~ a + b, v ~ b + c + d), 'SUR', data = d)", "systemfit", setup, Z=table
        ),
        "R lm, first step only": r_seconds("lm(u ~ a + b, d); lm(v ~ b + c + d, d)", setup=setup, Z=table),
    }
    yield Ratio("SUR from formulas, n=200", seconds(partial(sur, formulas, table)), peers)


def numpy_fits(X: Any, Y: Any) -> tuple[Any, ...]:
    """One round of the significance search at 0.1, on a batch of models."""
    (n, k), m = X.shape[-2:], Y.shape[-1]
    gram, cross = X.mT @ X, X.mT @ Y
    inverse = np.linalg.inv(gram)
    B, squares = inverse @ cross, Y.mT @ Y
    sigma = (squares - cross.mT @ B) / n
    variances = np.einsum("...jj,...aa->...ja", sigma, inverse)
    free = (stdtrit(n, 0.05) ** 2 * variances <= B.mT**2).reshape(*gram.shape[:-2], m * k)
    precision, both = np.linalg.inv(sigma), free[..., None] & free[..., None, :]
    normal = np.einsum("...ij,...ab->...iajb", precision, gram).reshape(both.shape)
    V = np.linalg.inv(np.where(both, normal, np.eye(m * k))) * both
    B = (V @ (precision @ cross.mT).reshape(*free.shape, 1)).reshape(*gram.shape[:-2], m, k).mT
    return B, V, (squares - cross.mT @ B - B.mT @ cross + B.mT @ gram @ B) / n, free


def time_significance() -> Iterator[Ratio]:
    for rows, n, m, k in [((), 80, 3, 6), ((200,), 80, 3, 6), ((), 5000, 4, 12)]:
        X, Y = draw(n, k, m, rows)
        ours = partial(sur, X, Y, significance=0.1)
        np.testing.assert_allclose(ours().coef, numpy_fits(X, Y)[0].mT.reshape(*rows, -1), atol=1e-9)
        fits = f"{rows[0]} fits, " if rows else ""
        name = f"SUR with a significance search, {fits}n={n:,}, {m} equations of {k}"
        yield Ratio(name, seconds(ours), {"NumPy": seconds(partial(numpy_fits, X, Y))})


def numpy_search(X: Any, Y: Any, sizes: list[int], orders: Any) -> Any:
    """The lowest of each metric for each target. All subsets of one size, and all splits, are one batch."""
    (n, p), m, values = X.shape, Y.shape[1], []
    train, test = np.split(orders, [int(0.75 * n + 0.5)], axis=1)
    for k in sizes:
        x = X[:, list(itertools.combinations(range(p), k))].transpose(1, 0, 2)
        _, _, sigma, free = numpy_fits(x, Y)
        deviance, q = n * (m * np.log(2 * np.pi) + np.linalg.slogdet(sigma)[1] + m), free.sum(-1)
        (B, V, sigma, _), new = numpy_fits(x[:, train], Y[train]), x[:, test]
        errors = Y[test] - new @ B
        spread = [((new @ V[..., j * k : j * k + k, j * k : j * k + k]) * new).sum(-1) for j in range(m)]
        sd = np.sqrt(np.stack(spread, -1) + np.einsum("...jj->...j", sigma)[..., None, :])
        u = errors / sd
        crps = sd * (u * (2 * ndtr(u) - 1) + np.sqrt(2 / np.pi) * np.exp(-(u**2) / 2) - 1 / np.sqrt(np.pi))
        criteria = (deviance + 2 * q)[:, None], (deviance + np.log(n) * q)[:, None]
        values.append(
            np.min(np.broadcast_arrays(*criteria, np.sqrt((errors**2).mean((1, 2))), crps.mean((1, 2))), 1)
        )
    return np.min(values, axis=0)


def time_example() -> Iterator[Ratio]:
    for n, rows in ((30, ()), (50, ()), (50, (100,))):
        search = partial(sur_search, *draw(n, 18, leading=rows), [[1, 2], [3]], 5, significance=0.1, rng=1)
        assert np.min(search().models) >= 181
        name = f"SUR search, about 181 models, n={n}" + (", in a block" if rows else "")
        yield Ratio(name, seconds(search) / np.prod(rows), {"ldt (stated)": LDT_SEARCH}, 30)


def time_search() -> Iterator[Ratio]:
    for n, p, m, sizes, splits in [
        (50, 18, 2, [1, 2], 6),
        (13, 3, 1, [1, 2], 2),
        (25, 90, 2, [1, 2], 6),
        (101, 11, 5, [4, 5], 10),
        (20_000, 8, 2, [1, 2, 3], 3),
    ]:
        X, Y = draw(n, p, m)
        orders = np.random.default_rng(1).permuted(np.tile(np.arange(n), (splits, 1)), axis=1)
        ours, peer = (
            partial(sur_search, X, Y, sizes, significance=0.1, splits=orders),
            partial(numpy_search, X, Y, sizes, orders),
        )
        np.testing.assert_allclose(ours().values[..., 0], peer(), rtol=1e-9)
        name = f"SUR search, {ours().models:,} models, n={n:,}, m={m}, {splits} splits"
        yield Ratio(name, seconds(ours), {"NumPy, scores only": seconds(peer)})


def time_study() -> Iterator[Ratio]:
    ours = seconds_per_replication(["sur_selection", "n=50", "s=2"], 8000)
    yield Ratio("sur_selection study, n=50, a replication", ours, {"ldt's search (stated)": LDT_SEARCH}, 30)
