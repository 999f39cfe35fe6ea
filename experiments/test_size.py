"""Size and power of the t, F and chi-square tests.

Aim: see which tests keep their level with unequal variances, unequal samples and small expected counts.
Process: n values X ~ N(effect, 1) and m values Y ~ N(0, sd²), all independent. For the chi-square tests
they are cut into four classes, whose probabilities under N(0, 1) are 0.1, 0.2, 0.3 and 0.4.
Estimand: the rejection rate. It is a test's size where its null hypothesis holds, and its power elsewhere.
Methods: each gives a two-sided p-value, and its docstring says when its null hypothesis holds.
"""

from statistics import NormalDist
from typing import Any

import numpy as np

from mcstudy import Study
from mcstudy.stats import chi_square_association, chi_square_fit, count_table, t_test, variance_test

study = Study()

CHANCES = (0.1, 0.2, 0.3, 0.4)
CUTS = [NormalDist().inv_cdf(total) for total in np.cumsum(CHANCES[:-1])]


@study.generate(vectorized=True)
def draw(rng: Any, n: int = 10, m: int = 30, effect: float = 0.0, sd: float = 1.0) -> dict[str, Any]:
    return {"x": rng.normal(effect, 1, n), "y": rng.normal(0, sd, m)}


@study.step(vectorized=True)
def table(data: Any) -> Any:
    """Counts by sample and class."""
    classes = [sum((data[name] > cut).view(np.int8) for cut in CUTS) for name in "xy"]
    return np.stack([count_table(each, levels=range(len(CHANCES))) for each in classes], axis=1)


@study.method(vectorized=True)
def one_sample_t(data: Any) -> dict[str, Any]:
    """X has mean 0: true if effect = 0."""
    return {"p_value": t_test(data["x"]).p_value}


@study.method(vectorized=True)
def pooled_t(data: Any) -> dict[str, Any]:
    """The means are equal: true if effect = 0. The test assumes sd = 1."""
    return {"p_value": t_test(data["x"], data["y"], equal_var=True).p_value}


@study.method(vectorized=True)
def welch_t(data: Any) -> dict[str, Any]:
    """The means are equal: true if effect = 0."""
    return {"p_value": t_test(data["x"], data["y"]).p_value}


@study.method(vectorized=True)
def variance_f(data: Any) -> dict[str, Any]:
    """The variances are equal: true if sd = 1."""
    return {"p_value": variance_test(data["x"], data["y"]).p_value}


@study.method(vectorized=True)
def fit(table: Any) -> dict[str, Any]:
    """The classes of X have the probabilities above: true if effect = 0."""
    test = chi_square_fit(table[:, 0], CHANCES)
    return {"p_value": test.p_value, "small_expected": test.small_expected}


@study.method(vectorized=True)
def association(table: Any) -> dict[str, Any]:
    """Class is independent of sample: true if effect = 0 and sd = 1."""
    test = chi_square_association(table)
    return {"p_value": test.p_value, "small_expected": test.small_expected}
