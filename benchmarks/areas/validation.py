"""Cross-validation."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.areas.resampling import regression
from benchmarks.commands import per_replication
from benchmarks.harness import Limit, Ratio, seconds
from mcstudy import stats
from mcstudy.random import BlockGenerator

rng = np.random.default_rng(1)


def downdated(X: Any, y: Any, tests: Any) -> Any:
    """The error over test sets of equal size, from the whole Gram matrix less each one's."""
    left_X, left_y = X[..., tests, :], y[..., tests, None]
    gram, moment = (X.mT @ X)[..., None, :, :], (X.mT @ y[..., None])[..., None, :, :]
    coef = np.linalg.solve(gram - left_X.mT @ left_X, moment - left_X.mT @ left_y)
    return ((left_y - left_X @ coef) ** 2).mean(axis=(-3, -2, -1))


def by_leverage(X: Any, y: Any) -> Any:
    solver = np.linalg.inv(X.mT @ X) @ X.mT
    residuals = y - (X @ (solver @ y[..., None]))[..., 0]
    return ((residuals / (1 - np.einsum("...np,...pn->...n", X, solver))) ** 2).mean(axis=-1)


def in_scikit_learn(X: Any, y: Any, splitter: str, **options: Any) -> float | None:
    if not find_spec("sklearn"):
        return None
    from sklearn import linear_model, model_selection

    model, splits = linear_model.LinearRegression(fit_intercept=False), getattr(model_selection, splitter)
    return seconds(partial(model_selection.cross_val_score, model, X, y, cv=splits(**options)))


def time_v_fold() -> Iterator[Ratio]:
    for n, p, leading in ((30, 3, ()), (1000, 10, ()), (2000, 50, ()), (10**6, 3, ()), (100, 5, (500,))):
        X, y, _ = regression(n, p, *leading)
        given = stats.cross_validate((X, y), "wls", folds=np.arange(n) // (n // 10))
        np.testing.assert_allclose(given.error, downdated(X, y, np.arange(n).reshape(10, -1)))
        peers: dict[str, float | None] = {
            "NumPy": seconds(lambda X=X, y=y, n=n: downdated(X, y, rng.permutation(n).reshape(10, -1)))
        }
        if not leading:
            peers["scikit-learn"] = in_scikit_learn(X, y, "KFold", n_splits=10, shuffle=True)
        name = f"10-fold WLS, n={n:,}, p={p}" + (", a block of 500" if leading else "")
        yield Ratio(name, seconds(partial(stats.cross_validate, (X, y), "wls", rng=rng)), peers)


def time_schemes() -> Iterator[Ratio]:
    X, y, _ = regression(400, 5)
    ours = partial(stats.cross_validate, (X, y), "wls", rng=rng)

    def splits() -> Any:
        return downdated(X, y, rng.random((200, 400)).argpartition(100)[:, :100])

    def missed_error(counts: Any) -> Any:
        weighted = X.T * counts[:, None]
        coef = np.linalg.solve(weighted @ X, weighted @ y[:, None])[..., 0]
        return ((y - coef @ X.T)[counts == 0] ** 2).mean()

    def out_of_bag() -> Any:
        drawn = rng.integers(400, size=(200, 400))
        return missed_error(np.stack([np.bincount(each, minlength=400) for each in drawn]))

    def out_of_bag_clusters() -> Any:
        drawn = rng.integers(100, size=(200, 100)) + 100 * np.arange(200)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=200 * 100).reshape(200, 100).repeat(4, axis=1)
        return missed_error(counts)

    def rolling() -> Any:
        gram, moment = (X[:, :, None] * X[:, None]).cumsum(axis=0), (X * y[:, None]).cumsum(axis=0)
        coef = np.linalg.solve(gram[199:-1], moment[199:-1, :, None])[..., 0]
        return ((y[200:] - np.vecdot(X[200:], coef)) ** 2).mean()

    for scheme, options, peer, tolerance in (
        ("split", {"repeats": 200}, splits, 0.1),
        ("bootstrap", {"repeats": 200}, out_of_bag, 0.1),
        ("bootstrap", {"repeats": 200, "clusters": np.arange(400) // 4}, out_of_bag_clusters, 0.1),
        ("rolling", {}, rolling, 1e-9),
    ):
        np.testing.assert_allclose(ours(scheme, **options).error, peer(), tolerance)
        yield Ratio(
            f"{scheme} validation of WLS, n=400, p=5" + ", 100 clusters" * ("clusters" in options),
            seconds(partial(ours, scheme, **options)),
            {"NumPy": seconds(peer)},
        )
    X, y, _ = regression(100, 5, 500)
    loo = partial(stats.cross_validate, (X, y), "wls", "loo")
    np.testing.assert_allclose(loo().error, by_leverage(X, y))
    yield Ratio(
        "leave-one-out WLS, n=100, p=5, a block of 500",
        seconds(loo),
        {"NumPy": seconds(partial(by_leverage, X, y))},
    )


def time_ways_in() -> Iterator[Ratio | Limit]:
    X, y, _ = regression(200, 3)
    table = pd.DataFrame({"y": y, "a": X[:, 1], "b": X[:, 2]})

    def fit_and_score(train: Any, test: Any) -> Any:
        return (test[1] - test[0] @ np.linalg.lstsq(*train)[0]) ** 2

    peer = {"scikit-learn": in_scikit_learn(X, y, "KFold", n_splits=10, shuffle=True)}
    for name, data, model in (("a function", (X, y), fit_and_score), ("a formula", table, "y ~ a + b")):
        np.testing.assert_allclose(stats.cross_validate(data, model, "loo").error, by_leverage(X, y))
        yield Ratio(
            f"10-fold, {name}, n=200", seconds(partial(stats.cross_validate, data, model, rng=rng)), peer
        )
    small, large = regression(10**5, 3), regression(10**6, 3)
    for scheme in ("loo", "rolling"):
        times = [seconds(partial(stats.cross_validate, data, "wls", scheme)) for data in (small, large)]
        yield Limit(f"{scheme} validation of WLS: n=10⁶ against n=10⁵", times[1] / times[0], 30, "×")


def time_study() -> Iterator[Ratio]:
    cars = import_module("mcstudy.experiments.cross_validation")

    def splits() -> Any:
        return downdated(cars.X, cars.MPG, rng.random((1000, 32)).argsort()[:, :8])

    # A few splits are singular. The short run may meet none, and leave the long one to compile for them.
    cars.repeated_splits((cars.X, cars.MPG), BlockGenerator(1, 0, 20_000))
    ours, summary = per_replication("cross_validation", 100_000, "methods=repeated_splits")
    np.testing.assert_allclose(summary.query("measure == 'mean_estimate'").value, splits(), rtol=0.15)
    yield Ratio("`cross_validation`, ten splits", ours, {"NumPy, storing nothing": seconds(splits) / 100})
