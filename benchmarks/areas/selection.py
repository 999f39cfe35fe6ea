"""Stepwise selection and best subsets, beside R's leaps and stepAIC."""

from collections.abc import Iterator
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from benchmarks.commands import per_replication
from benchmarks.harness import Ratio, r_seconds, run_r, seconds
from mcstudy.stats import best_subsets, stepwise

brief = partial(seconds, budget=0.1)


def sample(n: int, p: int, *leading: int, signals: int = 5, shared: float = 0.5) -> tuple[Any, Any]:
    """An intercept and p correlated candidates."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(*leading, n, p + 1)) + shared * rng.normal(size=(*leading, n, 1))
    X[..., 0] = 1
    effects = 0.5 * (rng.permutation(p) < signals)
    return X, X[..., 1:] @ effects + rng.normal(size=(*leading, n))


def leaps(X: Any, y: Any, method: str, size: int, rss: Any, sizes: Any) -> float | None:
    """Checks that leaps finds `rss` at these `sizes`."""
    call = f"regsubsets(X, y, nvmax = {size}, method = '{method}', really.big = TRUE)"
    if (found := run_r(f"{call}$ress", "leaps", X=X[:, 1:], y=y)) is not None:
        assert_allclose(found[sizes], rss)
    return r_seconds(call, "leaps", X=X[:, 1:], y=y)


def time_stepwise() -> Iterator[Ratio]:
    for direction, criterion, n, p, target in [
        ("backward", "AIC", 200, 20, 4),
        ("backward", "F", 200, 20, 4),
        ("forward", "BIC", 200, 20, 2),
        ("backward", "AIC", 15, 5, 2),
        ("backward", "BIC", 1001, 150, 2),
        ("backward", "BIC", 10**6, 10, 2),
    ]:
        X, y = sample(n, p)
        ours = partial(stepwise, X, y, direction, criterion)
        peer = leaps(X, y, direction, p, ours().rss, ours().rank - 1)
        yield Ratio(
            f"{direction} selection by {criterion}, n={n}, p={p}", brief(ours), {"R leaps": peer}, target
        )
    X, y = sample(200, 20, 100)
    ours = partial(stepwise, X, y, "backward")
    peer = leaps(X[0], y[0], "backward", 20, ours().rss[0], ours().rank[0] - 1)
    yield Ratio("backward selection, each of a block, n=200, p=20", brief(ours) / 100, {"R leaps": peer}, 4)


def time_formula_search() -> Iterator[Ratio]:
    X, y = sample(200, 20)
    frame = pd.DataFrame(X[:, 1:]).add_prefix("x").assign(y=y)
    ours, setup = partial(stepwise, "y ~ .", frame, "backward"), "d <- data.frame(X, y)"
    step_aic, data = "stepAIC(lm(y ~ ., d), direction = 'backward', trace = 0)", {"X": X[:, 1:], "y": y}
    if (rss := run_r(f"{setup}; deviance({step_aic})", "MASS", **data)) is not None:
        assert_allclose(ours().rss, rss)
    peers = {
        "R leaps": r_seconds("regsubsets(y ~ ., d, nvmax = 20, method = 'backward')", "leaps", setup, **data),
        "R stepAIC": r_seconds(step_aic, "MASS", setup, **data),
    }
    yield Ratio("backward selection on a DataFrame, n=200, p=20", brief(ours), peers)


def time_best_subsets() -> Iterator[Ratio]:
    for n, p, size, signals, shared in [
        (200, 20, 20, 5, 0.5),
        (200, 20, 20, 0, 0),
        (200, 20, 20, 20, 2),
        (31, 7, 7, 2, 0.5),
        (300, 30, 30, 10, 0.5),
        (300, 80, 3, 5, 0.5),
    ]:
        X, y = sample(n, p, signals=signals, shared=shared)
        ours = partial(best_subsets, X, y, size)
        peer = leaps(X, y, "exhaustive", size, ours().rss, ours().size)
        yield Ratio(
            f"best subsets up to {size} of p={p}, {signals} signals, n={n}", brief(ours), {"R leaps": peer}
        )


def time_stepwise_study() -> Iterator[Ratio]:
    table = pd.read_csv(files("mcstudy.experiments") / "data/un.csv").dropna()
    numbers, labels = table[["infantMortality", "ppgdp", "fertility", "pctUrban"]], table[["group", "region"]]
    data = {"X": numbers, "G": labels.apply(lambda column: pd.factorize(column)[0]), "y": table.lifeExpF}
    setup = """d <- data.frame(X, group = factor(G[, 1]), region = factor(G[, 2]), y)
        true <- lm(y ~ X1 + X2 + group, d)
        once <- function() {
            d$y <- rnorm(nrow(d), fitted(true), sigma(true))
            fit <- stepAIC(lm(y ~ ., d), direction = 'backward', trace = 0); confint(fit)
            sigma(true)^2 + mean((fitted(fit) - fitted(true))^2)
        }"""
    ours, summary = per_replication(
        "stepwise", 100_000, "direction=backward", "criterion=AIC", "methods=selection"
    )
    if (error := run_r(f"{setup}; set.seed(1); mean(replicate(50, once()))", "MASS", **data)) is not None:
        assert_allclose(summary.query("measure == 'mean_prediction_error'").value.dropna(), error, atol=0.2)
    yield Ratio(
        "stepwise study, a replication", ours, {"R stepAIC": r_seconds("once()", "MASS", setup, **data)}
    )
