"""Stratum means and their standardized average, when strata may have no treated unit.

Aim: see how often the nonparametric estimate of E[Y(1)] exists, and how good it is when it does.
Process: W uniform on the integers 0 … 50; A = 1 if expit(0.02 W + U_A) > threshold; Y = g(W) + 10 A − U_Y,
with U_A ~ N(0, 1) and U_Y ~ N(0, 3²).
Estimands: E[Y | A = 1, W = w] = g(w) + 10 for each w, and their average, E[Y(1)].
Methods: the mean of the treated units in each stratum, and those means weighted by the strata's shares of
the sample. An estimate that needs a stratum without treated units is a failure.
"""

import math
from typing import Any, Literal

import numpy as np

from mcstudy import Study
from mcstudy.stats import stratum_means

study = Study()

STRATA = np.arange(51)
CURVES = {"steep": -1.0 * STRATA, "flat": -0.01 * STRATA, "sine": 10 * np.sin(STRATA / 2)}


@study.generate(vectorized=True)
def draw(
    rng: Any, n: int = 500, outcome: Literal["steep", "flat", "sine"] = "steep", threshold: float = 0.25
) -> dict[str, Any]:
    """Only treated units enter the estimates, so `y` is the outcome under treatment."""
    w = rng.integers(len(STRATA), size=n)
    cutoffs = math.log(threshold / (1 - threshold)) - 0.02 * STRATA
    treated = rng.standard_normal(n) > cutoffs.take(w)
    return {"w": w, "treated": treated, "y": (CURVES[outcome] + 10).take(w) + rng.normal(0, 3, n)}


@study.truth
def truth(outcome: str) -> float:
    """E[Y(1)]."""
    return CURVES[outcome].mean() + 10


@study.step(vectorized=True)
def strata(data: Any) -> Any:
    return stratum_means(data["w"], data["y"], STRATA, weights=data["treated"])


@study.method(vectorized=True)
def by_stratum(strata: Any, outcome: str) -> dict[str, Any]:
    """The mean of each stratum's treated units."""
    true_means = np.broadcast_to(CURVES[outcome] + 10, strata.mean.shape)
    return {"target": STRATA.tolist(), "estimate": strata.mean, "truth": true_means}


@study.method(vectorized=True)
def standardized(strata: Any) -> Any:
    """The stratum means, averaged over the sample's W."""
    return strata.standardized


@study.method(vectorized=True)
def support(strata: Any) -> dict[str, Any]:
    """Whether any of the 51 strata lacks a treated unit."""
    return {"any_empty": (strata.count == 0).any(axis=-1)}
