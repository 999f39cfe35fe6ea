"""G-computation with a cross-validated smoother, beside the confounded mean of the treated.

Aim: see how much of the confounding a smoother removes.
Process: W ~ U(0, 50); A = 1 if expit(0.02 W + U_A) > threshold; Y = g(W) + 10 A − U_Y,
with U_A ~ N(0, 1) and U_Y ~ N(0, 3²).
Estimand: E[Y(1)], simulated from the same model with A set to 1.
Methods: a Gaussian smoother of the treated units' Y on W, with a leave-one-out bandwidth, averaged over
every unit's W; and the mean Y of the treated.
"""

import math
from typing import Any, Literal

import numpy as np

from mcstudy import SimulatedTruth, Study
from mcstudy.stats import CausalModel, kernel_smooth, select_bandwidth

study = Study()

CURVES: dict[str, Any] = {
    "steep": np.negative,
    "flat": lambda w: -0.01 * w,
    "sine": lambda w: 10 * np.sin(w / 2),
}
BANDWIDTHS = np.geomspace(0.25, 32, 15)

model = CausalModel(
    noises={
        "u_w": lambda rng, size: rng.uniform(0, 50, size),
        "u_a": lambda rng, size: rng.normal(0, 1, size),
        "u_y": lambda rng, size: rng.normal(0, 3, size),
    },
    equations={
        "w": lambda u_w: u_w,
        "a": lambda w, u_a, threshold: 0.02 * w + u_a > math.log(threshold / (1 - threshold)),
        "y": lambda w, a, u_y, outcome: CURVES[outcome](w) + 10 * a - u_y,
    },
)


@study.generate(vectorized=True)
def draw(
    rng: Any, n: int = 500, outcome: Literal["steep", "flat", "sine"] = "steep", threshold: float = 0.25
) -> dict[str, Any]:
    return model.sample(n, rng, outcome=outcome, threshold=threshold)


@study.truth
def truth(rng: Any, outcome: str, threshold: float) -> SimulatedTruth:
    """E[Y(1)]."""
    return model.truth("y", rng, do={"a": 1}, draws=10**7, outcome=outcome, threshold=threshold)


@study.method(vectorized=True)
def smoother(data: Any, degree: int = 1) -> dict[str, Any]:
    """A local polynomial of that degree, averaged over the sample's W."""
    w, y, treated = data["w"], data["y"], data["a"]
    h = select_bandwidth(w, y, BANDWIDTHS, degree=degree, weights=treated).bandwidth
    fitted = kernel_smooth(w, y, None, h, degree=degree, weights=treated, per_row="bandwidth")
    return {"estimate": fitted.mean(axis=-1), "bandwidth": h}


@study.method(vectorized=True)
def naive(data: Any) -> Any:
    """The mean Y of the treated."""
    return (data["a"] * data["y"]).sum(axis=-1) / data["a"].sum(axis=-1)
