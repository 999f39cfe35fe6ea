"""Binomial and quasi-binomial standard errors when outcomes come in clusters.

Aim: compare each fit's standard errors with the empirical ones.
Process: each patient of the Mayo Clinic PBC trial stands for a cluster of `size` binary outcomes. Their
logit is that of the real fit of `died` on `logbili`, `trt` and `age`, plus a shared U(−spread, spread).
Estimand: the population-averaged coefficients, which the shared effect shrinks towards 0.
Methods: the binomial and quasi-binomial fits, whose coefficients are equal.
"""

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from mcstudy import Study
from mcstudy.stats import glm

study = Study()

TERMS = ["intercept", "logbili", "trt", "age"]


@study.setup
def patients() -> dict[str, Any]:
    """The real predictors, and the logits fitted to the real deaths."""
    with (files("mcstudy.experiments") / "data/pbc.csv").open() as file:
        table = pd.read_csv(file).assign(intercept=1.0)
    X = np.ascontiguousarray(table[TERMS])
    return {"X": X, "logit": glm(X, table["died"]).linear_predictor}


@study.generate(vectorized=True)
def draw(rng: Any, patients: Any, size: int = 10, spread: float = 2.0) -> dict[str, Any]:
    """The deaths in each cluster."""
    n = len(patients["X"])
    risk = 1 / (1 + np.exp(rng.uniform(-spread, spread, n) - patients["logit"]))
    return {"deaths": rng.binomial(size, risk, n)}


@study.truth
def truth(patients: Any, spread: float) -> Any:
    """The fit to each cluster's expected share, by Gauss–Legendre quadrature over the shared effect."""
    nodes, weights = np.polynomial.legendre.leggauss(64)
    share = expit(patients["logit"][:, None] + spread * nodes) @ weights / 2
    return glm(patients["X"], share, "quasibinomial").coef


@study.step(vectorized=True)
def fit(data: Any, patients: Any, size: int) -> dict[str, Any]:
    """One fit serves both methods. Without a finite maximum, a replication fails."""
    X = patients["X"]
    found = glm(X, data["deaths"], "quasibinomial", trials=np.full(len(X), size))
    coef = np.where(found.converged[:, None], found.coef, np.nan)
    return {"coef": coef, "se": found.se, "dispersion": found.dispersion}


@study.method(vectorized=True)
def binomial(fit: Any) -> dict[str, Any]:
    """Takes the dispersion to be 1."""
    return {"target": TERMS, "estimate": fit["coef"], "se": fit["se"] / np.sqrt(fit["dispersion"])[:, None]}


@study.method(vectorized=True)
def quasibinomial(fit: Any, patients: Any) -> dict[str, Any]:
    """Scales the variance by the Pearson estimate of the dispersion."""
    df = len(patients["X"]) - len(TERMS)
    return {
        "target": TERMS,
        "estimate": fit["coef"],
        "se": fit["se"],
        "df": df,
        "dispersion": fit["dispersion"],
    }
