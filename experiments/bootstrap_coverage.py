"""Coverage and width of five bootstrap intervals for a weighted regression's slope.

Aim: see which schemes and intervals keep their nominal level.
Process: x ~ U(0, 1) and y = 3 − 7x + 10 s(x) t₁₀, where s(x) = (0.1 + |x − 0.5|)^1.5.
Estimand: the slope, −7.
Methods: least squares with weights s(x)⁻², bootstrapped by `scheme`. All intervals use the same resamples.
"""

from typing import Any, Literal

import numpy as np

from mcstudy import Study
from mcstudy.stats import bootstrap

study = Study()

SLOPE = -7.0
Scheme = Literal["pairs", "residual", "x_and_residual", "wild", "parametric"]


@study.generate(vectorized=True)
def draw(rng: Any, n: int = 100) -> tuple[Any, Any, Any]:
    x = rng.uniform(0, 1, n)
    s = (0.1 + np.abs(x - 0.5)) ** 1.5
    y = 3 + SLOPE * x + 10 * s * rng.standard_t(10, n)
    return np.stack([np.ones_like(x), x], axis=-1), y, 1 / s**2


@study.truth
def truth() -> float:
    return SLOPE


@study.step(vectorized=True)
def slopes(data: Any, rng: Any, scheme: Scheme = "pairs", resamples: int = 999) -> Any:
    """The weights are right, so classical SEs can studentize; the wild bootstrap calls for robust ones."""
    cov = "HC1" if scheme == "wild" else "classical"
    return bootstrap(data, "wls", resamples, rng, scheme=scheme, studentize=cov).select(1)


def limits(slopes: Any, method: str, level: float) -> dict[str, Any]:
    lower, upper = slopes.interval(method, level)
    return {"estimate": slopes.estimate, "lower": lower, "upper": upper}


@study.method(vectorized=True)
def normal(slopes: Any, level: float = 0.95) -> dict[str, Any]:
    """The bias-corrected estimate ± z bootstrap standard errors."""
    return limits(slopes, "normal", level)


@study.method(vectorized=True)
def basic(slopes: Any, level: float = 0.95) -> dict[str, Any]:
    """The replicates' quantiles, reflected in the estimate."""
    return limits(slopes, "basic", level)


@study.method(vectorized=True)
def percentile(slopes: Any, level: float = 0.95) -> dict[str, Any]:
    """The replicates' quantiles."""
    return limits(slopes, "percentile", level)


@study.method(vectorized=True)
def studentized(slopes: Any, level: float = 0.95) -> dict[str, Any]:
    """From the quantiles of the resamples' t statistics."""
    return limits(slopes, "studentized", level)


@study.method(vectorized=True)
def bca(slopes: Any, level: float = 0.95) -> dict[str, Any]:
    """The replicates' quantiles, corrected for bias and skewness."""
    return limits(slopes, "bca", level)
