"""Robust standard errors in a small, unbalanced experiment.

Aim: see how well each standard error tracks the estimate's spread, and how often its test rejects a
true null (Angrist & Pischke, Mostly Harmless Econometrics, table 8.1.1).
Process: of n units, `treated` have errors of SD 1 and the rest of SD `sigma`; the effect is 0.
Estimand: the treatment effect.
Methods: OLS with the classical, HC1, HC2 and HC3 standard errors, tested against t(n − 2).
"""

from typing import Any

import numpy as np

from mcstudy import Study
from mcstudy.stats import wls

study = Study()


@study.setup
def design(n: int = 30, treated: int = 3) -> Any:
    """An intercept and the treatment indicator."""
    if not 2 <= treated <= n - 2:
        raise ValueError(f"each group needs two units, but {treated} of {n} are treated")
    return np.column_stack([np.ones(n), np.arange(n) < treated])


@study.generate(vectorized=True)
def draw(rng: Any, design: Any, sigma: float = 0.5) -> dict[str, Any]:
    """Outcomes with no effect."""
    return {"y": rng.standard_normal(len(design)) * np.where(design[:, 1], 1.0, sigma)}


@study.truth
def truth() -> float:
    """No effect."""
    return 0.0


@study.step(vectorized=True)
def fit(data: Any, design: Any) -> Any:
    """The one least-squares fit that all methods share."""
    return wls(design, data["y"])


def effect(fit: Any) -> dict[str, Any]:
    return {"estimate": fit.coef[:, 1], "se": fit.se[:, 1], "df": fit.df}


@study.method(vectorized=True)
def classical(fit: Any) -> dict[str, Any]:
    """Assumes one variance."""
    return effect(fit)


@study.method(vectorized=True)
def hc1(fit: Any) -> dict[str, Any]:
    """Squared residuals, times n / (n − 2)."""
    return effect(fit.robust("HC1"))


@study.method(vectorized=True)
def hc2(fit: Any) -> dict[str, Any]:
    """Squared residuals over 1 − leverage."""
    return effect(fit.robust("HC2"))


@study.method(vectorized=True)
def hc3(fit: Any) -> dict[str, Any]:
    """Squared residuals over (1 − leverage)²."""
    return effect(fit.robust("HC3"))
