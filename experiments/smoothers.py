"""Integrated squared error and pointwise bias of every smoother, at fixed and data-chosen smoothness.

Aim: compare the smoothers, and see what choosing the smoothness from the data gains or costs.
Process: y = m(x) + noise · z with z ~ N(0, 1). For the curve `expit`, x ~ U(0, 2) and
m(x) = √expit(3.5x − 5x² + 2x³). For `bumps`, x is equally spaced on [−5, 5] and m is a sum of six
standard normal densities with fixed heights.
Estimand: m at nine points. The output `ise` is ∫ (estimate − m)² over the whole interval.
Methods: see below. A fixed bandwidth `h` is a fraction of the interval's length.
"""

from typing import Any, Literal

import numpy as np

from mcstudy import Study, stats

study = Study()

BUMP_CENTRES = np.array([-3, -2, -0.5, 0.8, 2, 4])
BUMP_HEIGHTS = np.array([3.5, -4.5, 2, 4.5, -3, 4])
INTERVALS = {"expit": (0.0, 2.0), "bumps": (-5.0, 5.0)}
GRID_POINTS, TARGETS = 201, slice(None, None, 25)


def mean(curve: str, x: Any) -> Any:
    if curve == "expit":
        return (1 + np.exp(-x * (3.5 + x * (2 * x - 5)))) ** -0.5
    return (BUMP_HEIGHTS * np.exp(-0.5 * (x[..., None] - BUMP_CENTRES) ** 2)).sum(-1) / np.sqrt(2 * np.pi)


@study.setup
def grid(curve: Literal["expit", "bumps"] = "expit") -> dict[str, Any]:
    """Where the fits are compared with m."""
    x = np.linspace(*INTERVALS[curve], GRID_POINTS)
    return {"x": x, "mean": mean(curve, x), "length": x[-1] - x[0]}


@study.generate(vectorized=True)
def draw(rng: Any, curve: str, n: int = 500, noise: float = 0.03) -> dict[str, Any]:
    z = rng.standard_normal(n)
    x = rng.uniform(*INTERVALS[curve], n) if curve == "expit" else np.linspace(*INTERVALS[curve], n)
    return {"x": np.broadcast_to(x, z.shape), "y": mean(curve, x) + noise * z}


@study.truth
def truth(grid: Any) -> Any:
    return grid["mean"][TARGETS]


def scored(fit: Any, grid: Any, **choices: Any) -> dict[str, Any]:
    ise = np.trapezoid((fit - grid["mean"]) ** 2, grid["x"])
    return {
        "target": grid["x"][TARGETS].round(9).tolist(),
        "estimate": fit[..., TARGETS],
        "ise": ise,
        **choices,
    }


def kernel_fit(data: Any, grid: Any, h: float, kernel: str, degree: int) -> dict[str, Any]:
    return scored(
        stats.kernel_smooth(data["x"], data["y"], grid["x"], h * grid["length"], kernel, degree), grid
    )


def local_line(data: Any, grid: Any, bandwidth: Any) -> dict[str, Any]:
    fit = stats.kernel_smooth(data["x"], data["y"], grid["x"], bandwidth, degree=1, per_row="bandwidth")
    return scored(fit, grid, bandwidth=bandwidth)


# Fixed smoothness


@study.method(vectorized=True)
def regressogram(data: Any, grid: Any, bins: int = 20) -> Any:
    """The mean within each of some equal bins."""
    edges = np.linspace(grid["x"][0], grid["x"][-1], bins + 1)[1:-1]
    means = stats.stratum_means(np.digitize(data["x"], edges), data["y"], strata=range(bins))
    return scored(means.predict(np.digitize(grid["x"], edges)), grid)


@study.method(vectorized=True)
def window(data: Any, grid: Any, h: float = 0.04) -> Any:
    """The mean within h of each point."""
    return kernel_fit(data, grid, h, "uniform", 0)


@study.method(vectorized=True)
def nadaraya_watson(data: Any, grid: Any, h: float = 0.04) -> Any:
    """The Gaussian-weighted mean."""
    return kernel_fit(data, grid, h, "gaussian", 0)


@study.method(vectorized=True)
def local_polynomial(data: Any, grid: Any, h: float = 0.04, degree: int = 1) -> Any:
    """A Gaussian-weighted polynomial."""
    return kernel_fit(data, grid, h, "gaussian", degree)


@study.method(vectorized=True)
def binned(data: Any, grid: Any, h: float = 0.04, degree: int = 1) -> Any:
    """The same from binned data."""
    return scored(stats.locpoly(data["x"], data["y"], h * grid["length"], degree).predict(grid["x"]), grid)


@study.method(vectorized=True)
def lowess(data: Any, grid: Any, frac: float = 0.2) -> Any:
    """Robust lines through the nearest `frac` of the data."""
    return scored(stats.lowess(data["x"], data["y"], frac, at=grid["x"]), grid)


@study.method(vectorized=True)
def spline(data: Any, grid: Any, spline_df: float = 10.0) -> Any:
    """The smoothing spline with given degrees of freedom."""
    return scored(stats.smoothing_spline(data["x"], data["y"], df=spline_df).predict(grid["x"]), grid)


@study.method(vectorized=True)
def b_spline(data: Any, grid: Any, knots: int = 5) -> Any:
    """Least squares on cubic B-splines, with knots at quantiles."""
    return scored(stats.regression_spline(data["x"], data["y"], df=knots + 3).predict(grid["x"]), grid)


@study.method(vectorized=True)
def broken_line(data: Any, grid: Any, knots: int = 5) -> Any:
    """The piecewise linear fit with the same knots."""
    return scored(stats.piecewise_linear(data["x"], data["y"], segments=knots + 1).predict(grid["x"]), grid)


# Smoothness chosen from the data


@study.method(vectorized=True)
def leave_one_out(data: Any, grid: Any) -> Any:
    """Local lines, with the bandwidth from leave-one-out cross-validation."""
    return local_line(data, grid, stats.select_bandwidth(data["x"], data["y"], degree=1).bandwidth)


@study.method(vectorized=True)
def v_fold(rng: Any, data: Any, grid: Any, folds: int = 5) -> Any:
    """Local lines, with the bandwidth from V-fold cross-validation."""
    choice = stats.select_bandwidth(data["x"], data["y"], degree=1, folds=folds, rng=rng)
    return local_line(data, grid, choice.bandwidth)


@study.method(vectorized=True)
def plug_in(data: Any, grid: Any) -> Any:
    """Local lines, with the plug-in bandwidth."""
    return local_line(data, grid, stats.dpill(data["x"], data["y"]))


@study.method(vectorized=True)
def spline_gcv(data: Any, grid: Any) -> Any:
    """The smoothing spline chosen by generalised cross-validation."""
    fit = stats.smoothing_spline(data["x"], data["y"])
    return scored(fit.predict(grid["x"]), grid, chosen_df=fit.df)
