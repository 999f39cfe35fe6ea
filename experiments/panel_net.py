"""A fixed-effects neural network against fixed-effects OLS, in forecasts of a panel's last periods.

Aim: see how strong a nonlinear signal must be, and how heavy the penalty, for the network to win.
Process: 20 units at t = 1…50, with x₁…x₂₀ ~ N(0, 1), α ~ N(0, 5²) and e ~ N(0, noise²);
y = signal · g(x) + α + 0.5 t − 0.005 t² + e, where
g(x) = sin 3x₁ − cos 4x₂ + 3 tanh((−2x₁ + x₂ + x₄) x₃) + x₆ / (x₇ + 8).
Estimand: the coefficient of t, 0.5, and the mean squared error at t ≥ 35 of a fit to t < 35.
Methods: a tanh network of widths (5, 3) with linear t and t²; fixed-effects OLS on t and t², and also on x.
"""

from typing import Any

import numpy as np

from mcstudy import Study
from mcstudy.stats import Training, panel_net, wls

study = Study()

UNITS, PERIODS = 20, 50
UNIT, TIME = np.repeat(np.arange(UNITS), PERIODS), np.tile(np.arange(1.0, PERIODS + 1), UNITS)
TREND, TRAIN = np.column_stack([TIME, TIME**2]), TIME < 35


@study.generate
def draw(rng: Any, signal: float = 1.0, noise: float = 5.0) -> dict[str, Any]:
    X = rng.standard_normal((len(TIME), 20))
    x1, x2, x3, x4, _, x6, x7 = X.T[:7]
    g = np.sin(3 * x1) - np.cos(4 * x2) + 3 * np.tanh((-2 * x1 + x2 + x4) * x3) + x6 / (x7 + 8)
    effects, errors = rng.normal(0, 5, UNITS), rng.normal(0, noise, len(TIME))
    return {"X": X, "y": signal * g + effects[UNIT] + TREND @ [0.5, -0.005] + errors}


@study.truth
def truth() -> float:
    """The coefficient of t."""
    return 0.5


def mean_squares(errors: Any) -> dict[str, float]:
    return {"train_mse": np.mean(errors[TRAIN] ** 2), "test_mse": np.mean(errors[~TRAIN] ** 2)}


@study.method
def network(data: Any, rng: Any, penalty: float = 1.0) -> dict[str, Any]:
    """The network, with standard errors clustered by unit."""
    X, y = data["X"], data["y"]
    fit = panel_net(
        X[TRAIN],
        y[TRAIN],
        UNIT[TRAIN],
        hidden=(5, 3),
        parametric=TREND[TRAIN],
        activation="tanh",
        penalty=penalty,
        training=Training(tolerance=1e-5),
        rng=rng,
    )
    summary, errors = fit.summary(), y - fit.predict(X, UNIT, parametric=TREND)
    inference = {"estimate": fit.coef[0], "se": summary.se[0], "df": summary.df}
    return {**inference, **mean_squares(errors), "epochs": fit.epochs}


def with_dummies(regressors: Any, y: Any) -> dict[str, Any]:
    design = np.column_stack([regressors, np.eye(UNITS)[UNIT]])
    fit = wls(design[TRAIN], y[TRAIN])
    return {"estimate": fit.coef[0], "se": fit.se[0], "df": fit.df, **mean_squares(y - design @ fit.coef)}


@study.method
def within(data: Any) -> dict[str, Any]:
    """Fixed-effects OLS on t and t²: the network's limit as its penalty grows."""
    return with_dummies(TREND, data["y"])


@study.method
def within_linear(data: Any) -> dict[str, Any]:
    """Fixed-effects OLS on t, t² and the twenty x."""
    return with_dummies(np.column_stack([TREND, data["X"]]), data["y"])
