"""How often a search over seemingly unrelated regressions finds the true regressors.

Aim: compare four metrics, each choosing by its best model and by its inclusion weights.
Process: 18 independent candidates zᵢ ~ N(i/18, 1); y₁ = z₆ + 2 z₁₂ + e₁ and y₂ = 3 z₁₂ + 4 z₁₈ + e₂,
with e ~ N(0, s² [[5, 2], [2, 4]]) and no intercept.
Estimand: the regressors of each equation. A choice scores 1 if both sets are right, and otherwise 0.1 for
each true regressor in them.
Methods: AIC, SIC, and out-of-sample RMSE and CRPS, on one search: all models of one or two candidates,
then triples from the best five or so, with coefficients dropped at p > 0.1.
"""

from typing import Any

import numpy as np

from mcstudy import Study
from mcstudy.stats import sur_search

study = Study()

COEFFICIENTS = np.zeros((2, 18))
COEFFICIENTS[0, [5, 11]] = 1, 2
COEFFICIENTS[1, [11, 17]] = 3, 4
ERROR_FACTOR = np.linalg.cholesky([[5, 2], [2, 4]])


@study.generate(vectorized=True)
def draw(rng: Any, n: int = 30, s: float = 2.0) -> dict[str, Any]:
    Z = rng.standard_normal((n, 18)) + np.arange(1, 19) / 18
    return {"Z": Z, "Y": Z @ COEFFICIENTS.T + s * rng.standard_normal((n, 2)) @ ERROR_FACTOR.T}


@study.step(vectorized=True)
def search(data: Any, rng: Any) -> Any:
    return sur_search(data["Z"], data["Y"], sizes=[[1, 2], [3]], pools=[5], significance=0.1, rng=rng)


def score(chosen: Any) -> Any:
    """`chosen` is (replications, equations, candidates)."""
    true = COEFFICIENTS != 0
    return np.where((chosen == true).all(axis=(-2, -1)), 1.0, 0.1 * (chosen & true).sum(axis=(-2, -1)))


def scores(search: Any, metric: str) -> dict[str, Any]:
    if search.status.any():
        raise ValueError("no model could be fitted: n is too small, or s is 0")
    at = search.metrics.index(metric)
    ranks = np.argsort(-search.inclusion[:, at], kind="stable").argsort()
    return {"best_score": score(search.free[:, at, :, 0]), "inclusion_score": score(ranks < 2)}


@study.method(vectorized=True)
def aic(search: Any) -> dict[str, Any]:
    """Akaike's criterion."""
    return scores(search, "aic")


@study.method(vectorized=True)
def sic(search: Any) -> dict[str, Any]:
    """Schwarz's criterion."""
    return scores(search, "sic")


@study.method(vectorized=True)
def rmse(search: Any) -> dict[str, Any]:
    """Root mean squared error on the test rows of six random splits."""
    return scores(search, "rmse")


@study.method(vectorized=True)
def crps(search: Any) -> dict[str, Any]:
    """The continuous ranked probability score on the same rows."""
    return scores(search, "crps")
