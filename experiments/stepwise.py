"""What stepwise selection finds, and what it does to confidence intervals.

Aim: compare directions and criteria by how often they find the true model, by prediction error, and by
the coverage of intervals that ignore the selection.
Process: the predictors are those of the 193 countries with complete UN data. Life expectancy is normal
around its real fit on `infantMortality`, `group` and `ppgdp`, with `noise` times the real residual SD.
Estimands: the four slopes, two of which are 0. A term that is left out is estimated as exactly 0.
Methods: stepwise selection among six terms, and the fit of the true model.
"""

from importlib.resources import files
from typing import Any, Literal

import numpy as np
import pandas as pd

from mcstudy import Study
from mcstudy.stats import stepwise, wls

study = Study()

SLOPES = ["infantMortality", "ppgdp", "fertility", "pctUrban"]
TRUE_TERMS = ["intercept", "infantMortality", "ppgdp", "group"]


@study.setup
def countries() -> dict[str, Any]:
    """The design with the slopes first, each column's term, and the true model."""
    with (files("mcstudy.experiments") / "data/un.csv").open() as file:
        table = pd.read_csv(file).dropna().assign(intercept=1.0)
    design = pd.get_dummies(table[["intercept", *SLOPES, "group", "region"]], drop_first=True, dtype=float)
    X, terms = np.ascontiguousarray(design), [name.split("_")[0] for name in design]
    true = np.isin(terms, TRUE_TERMS)
    fit, coef = wls(X[:, true], table["lifeExpF"]), np.zeros(len(terms))
    coef[true] = fit.coef
    return {"X": X, "terms": terms, "true": true, "coef": coef, "mean": fit.fitted, "sd": fit.sigma2**0.5}


@study.generate(vectorized=True)
def draw(rng: Any, countries: Any, noise: float = 1.0) -> dict[str, Any]:
    """New life expectancies for the same countries."""
    return {"y": rng.normal(countries["mean"], noise * countries["sd"], len(countries["X"]))}


@study.truth
def truth(countries: Any) -> Any:
    """The true slopes."""
    return countries["coef"][1:5]


def outputs(fit: Any, countries: Any, noise: float) -> dict[str, Any]:
    """`prediction_error` is the expected squared error for a new outcome in a random country."""
    lower, upper = fit.interval()
    miss = fit.fitted - countries["mean"]
    return {
        "target": SLOPES,
        "estimate": fit.coef[:, 1:5],
        "lower": lower[:, 1:5],
        "upper": upper[:, 1:5],
        "true_model": (fit.included == countries["true"]).all(axis=-1),
        "prediction_error": (noise * countries["sd"]) ** 2
        + np.einsum("ri,ri->r", miss, miss) / miss.shape[-1],
    }


@study.method(vectorized=True)
def selection(
    data: Any,
    countries: Any,
    noise: float,
    direction: Literal["forward", "backward", "both"] = "both",
    criterion: Literal["F", "LRT", "Wald", "AIC", "BIC"] = "AIC",
) -> dict[str, Any]:
    """Tests are at 5%; AIC and BIC take any improvement."""
    fit = stepwise(countries["X"], data["y"], direction, criterion, terms=countries["terms"])
    return outputs(fit, countries, noise)


@study.method(vectorized=True)
def oracle(data: Any, countries: Any, noise: float) -> dict[str, Any]:
    """The true model, by a search that may keep nothing else."""
    terms = countries["terms"]
    fit = stepwise(countries["X"], data["y"], "backward", terms=terms, keep=TRUE_TERMS, start=[])
    return outputs(fit, countries, noise)
