"""The error of a weighted regression, as judged by splits, bootstraps and the posterior.

Aim: compare what each procedure says about the mean squared residual with what the true model gives.
Process: x ~ U(0, 1) and y = 3 − 7x + 10 s(x) t₁₀, where s(x) = (0.1 + |x − 0.5|)^1.5. One table of 200
such rows is observed, and a pilot line is fitted to its first 100. `procedure` says where a
replication's 100 points come from.
Estimand: the distribution of `mse`, the unweighted mean squared residual.
Method: least squares with weights s(x)⁻².
"""

import functools
from importlib.resources import files
from typing import Any, Literal

import numpy as np

from mcstudy import Study
from mcstudy.stats import wls, wls_posterior

study = Study()

N = 100
TABLE = files("mcstudy.experiments") / "data" / "hetero.csv"
ALL_X, ALL_Y = np.loadtxt(TABLE.read_text().splitlines(), delimiter=",", skiprows=1, usecols=(0, 1)).T
X, Y = ALL_X[:N], ALL_Y[:N]
POSTERIORS: dict[str, dict[str, Any]] = {
    "posterior": {"prior_sd": 5, "prior_shape": 1, "prior_rate": 0.1, "burn_in": 30},
    "posterior_normal": {"method": "normal"},
    "posterior_gamma": {"method": "normal_gamma"},
}

Procedure = Literal[
    "split",
    "parametric",
    "two_level",
    "posterior",
    "posterior_normal",
    "posterior_gamma",
    "pairs",
    "residual",
    "x_and_residual",
    "true_conditional",
    "true_unconditional",
]


def s(x: Any) -> Any:
    distance = 0.1 + np.abs(x - 0.5)
    return distance * np.sqrt(distance)


def regression(x: Any, y: Any, scale: Any) -> tuple[Any, Any, Any]:
    design = np.ones((*x.shape, 2))
    design[..., 1] = x
    return design, y, 1 / (scale * scale)


@functools.cache
def pilot() -> tuple[Any, ...]:
    """a, b, σ and the standardised residuals r."""
    fit = wls(*regression(X, Y, s(X)))
    return fit.coef[0], fit.coef[1], np.sqrt(fit.sigma2), fit.residuals / s(X)


@study.setup(every="inner")
def outer_x(rng: Any, inner: int = 100) -> Any:
    """The design that a group of `two_level` replications shares."""
    return rng.uniform(0, 1, N)


@study.generate(vectorized=True)
def draw(rng: Any, outer_x: Any, procedure: Procedure = "parametric") -> dict[str, Any]:
    a, b, sigma, r = pilot()
    if procedure == "split":
        train, test = np.split(rng.permutation(2 * N), 2, axis=-1)
        x, held_out = ALL_X[train], {"test_x": ALL_X[test], "test_y": ALL_Y[test]}
        return {"x": x, "y": ALL_Y[train], "s": s(x), **held_out}
    if procedure == "pairs":
        rows = rng.integers(0, N, N)
        return {"x": X[rows], "y": Y[rows], "s": s(X)[rows]}

    if procedure in ("parametric", "residual", "true_conditional"):
        x = X
    elif procedure == "two_level":
        x = outer_x
    elif procedure == "x_and_residual":
        x = rng.choice(X, N)
    else:
        x = rng.uniform(0, 1, N)

    if procedure in POSTERIORS:  # a chain of its own for each replication, so that they are independent
        drawn = wls_posterior(*regression(X, Y, s(X)), draws=1, rng=rng, **POSTERIORS[procedure])
        a, b, sigma = drawn.coef[..., 0], drawn.coef[..., 1], np.sqrt(drawn.sigma2)
    if procedure in ("true_conditional", "true_unconditional"):
        a, b, errors = 3, -7, 10 * rng.standard_t(10, N)
    elif procedure in ("residual", "x_and_residual"):
        errors = rng.choice(r, N)
    else:
        errors = sigma * rng.standard_normal(N)
    scale = s(x)
    y = a + b * x + scale * errors
    if x.ndim == 1:
        x, scale = np.broadcast_to(x, y.shape), np.broadcast_to(scale, y.shape)
    return {"x": x, "y": y, "s": scale}


@study.method(vectorized=True)
def refit(data: Any) -> dict[str, Any]:
    """`mse` is on the test half where there is one, and else on the fitted points."""
    fit = wls(*regression(data["x"], data["y"], data["s"]))
    in_sample = np.vecdot(fit.residuals, fit.residuals) / N
    if "test_x" not in data:
        return {"mse": in_sample}
    errors = data["test_y"] - fit.coef[:, :1] - fit.coef[:, 1:] * data["test_x"]
    return {"mse": np.vecdot(errors, errors) / N, "training_mse": in_sample}
