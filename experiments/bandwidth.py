"""Bias and variance of three kernel smoothers as the bandwidth grows.

Aim: find the bandwidth h with the lowest mean squared error.
Process: W ~ U(0, 50); A = 1 if expit(0.02 W + U_A) > threshold; Y = g(W) + 10 A − U_Y,
with U_A ~ N(0, 1) and U_Y ~ N(0, 3²).
Estimand: E[Y | A = 1, W = at] = g(at) + 10.
Methods: weighted means of the treated units near `at`. An empty window is a failure.
"""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from mcstudy import Grid, Study
from mcstudy.stats import kernel_smooth

study = Study()

CURVES: dict[str, Callable[[Any], Any]] = {
    "steep": np.negative,
    "flat": lambda w: -0.01 * w,
    "sine": lambda w: 10 * np.sin(w / 2),
}


@study.generate(vectorized=True)
def draw(
    rng: Any, n: int = 500, outcome: Literal["steep", "flat", "sine"] = "steep", threshold: float = 0.25
) -> dict[str, Any]:
    """Only treated units enter the estimates, so `y` is the outcome under treatment."""
    w = rng.uniform(0, 50, n)
    logit = math.log(threshold / (1 - threshold))
    treated = w > rng.normal(logit / 0.02, 1 / 0.02, n)  # 0.02 W + U_A > logit, solved for W
    return {"w": w, "treated": treated, "y": CURVES[outcome](w) + rng.normal(10, 3, n)}


@study.truth
def truth(outcome: str, at: float) -> float:
    """E[Y | A = 1, W = at]."""
    return CURVES[outcome](at) + 10


@study.method(vectorized=True)
def window(data: Any, h: Grid[float] = (5.0,), at: float = 25.0) -> Any:
    """The mean within a window of total width h."""
    return kernel_smooth(data["w"], data["y"], at, np.divide(h, 2), "uniform", weights=data["treated"])


@study.method(vectorized=True)
def gaussian(data: Any, h: Grid[float] = (5.0,), at: float = 25.0) -> Any:
    """Gaussian weights with standard deviation h."""
    return kernel_smooth(data["w"], data["y"], at, h, "gaussian", weights=data["treated"])


@study.method(vectorized=True)
def epanechnikov(data: Any, h: Grid[float] = (5.0,), at: float = 25.0) -> Any:
    """Epanechnikov weights with half-width h."""
    return kernel_smooth(data["w"], data["y"], at, h, "epanechnikov", weights=data["treated"])
