"""Testing a fit against a smaller one nested in it."""

from typing import Any

import numpy as np

from mcstudy.stats.arrays import one_of
from mcstudy.stats.regression import fits
from mcstudy.stats.regression.fits import Fit
from mcstudy.stats.regression.inference import Test, chi_square_test, wald_test


def nested_test(reduced: Fit, full: Fit, test: str | None = None) -> Test:
    """Compare two fits to the same rows. `df` is the difference in rank.

    `test` is "F" (against F on `df` and `full.df`), "LRT" or "Wald" (both against chi-square). The default
    is F where the dispersion is estimated, else LRT; but Wald if the full fit has a robust covariance,
    which only it and F = Wald / df can use.
    """
    if not (isinstance(reduced, Fit) and isinstance(full, Fit)):
        raise ValueError("nested_test compares two results of wls, or two of glm")
    family, link = (getattr(full, name, None) for name in ("family", "link"))
    if (family, link) != tuple(getattr(reduced, name, None) for name in ("family", "link")):
        raise ValueError("the fits must have the same family and link")
    robust, known_scale = full.cov != "classical", family in ("binomial", "poisson")
    default = "Wald" if robust else "LRT" if known_scale else "F"
    test = default if test is None else one_of("test", test, ("F", "LRT", "Wald"))
    if test == "LRT" and robust:
        raise ValueError(f"a likelihood-ratio test cannot use the {full.cov} covariance; use Wald or F")
    if test == "F" and known_scale:
        raise ValueError(f"the {family} family has no dispersion to estimate; use LRT, Wald or quasi{family}")
    df, valid = _nesting(reduced, full)
    with np.errstate(divide="ignore", invalid="ignore"):
        gain = np.maximum(reduced._total(fits.DEVIANCE) - full._total(fits.DEVIANCE), 0)
        if robust or (family and test == "Wald"):
            statistic = _wald(reduced, full, df)
        elif test == "LRT" and not family:
            statistic = full.n * np.log1p(gain / full._total(fits.DEVIANCE))
        else:
            statistic = gain / full._total(fits.DISPERSION)
        statistic = np.where(valid & ~np.isnan(full._total(fits.DISPERSION)), statistic, np.nan)[()]
        if test != "F":
            return chi_square_test(statistic, df)
        from scipy.special import fdtrc

        return Test(statistic / df, df, fdtrc(df, full.df, statistic / df))


def _nesting(reduced: Fit, full: Fit) -> tuple[Any, Any]:
    """The difference in rank, and whether the fits are nested. For one data set they must be."""
    if reduced.fitted.shape != full.fitted.shape:
        shapes = f"{reduced.fitted.shape} and {full.fitted.shape}"
        raise ValueError(f"the fits must use the same rows, but have {shapes}; drop incomplete rows first")
    df, w = full.rank - reduced.rank, 1.0 if full._weights is None else full._weights
    (small, _, small_prior), (large, errors, prior) = reduced._working(), full._working()
    used = w > 0

    def inner(a: Any, b: Any) -> Any:
        return (w * a * b).sum(axis=-1, where=used)

    with np.errstate(invalid="ignore", over="ignore"):
        # The full fit's residuals are orthogonal to everything that it could have fitted.
        y, change = full.fitted + full.residuals, large - small
        size = np.sqrt(inner(errors, errors))
        slack = size * (1e-6 * np.sqrt(inner(change, change)) + 1e-12 * np.sqrt(inner(large, large)))
        nested = (
            (np.abs(inner(errors, change)) <= slack)
            | (full.status != 0)
            | (size < 1e-6 * np.sqrt(inner(change, change)))
        )
        gap = y - reduced.fitted - reduced.residuals
        same = (inner(gap, gap) <= 1e-20 * inner(y, y)) & (reduced.n == full.n)
        same &= np.all(np.atleast_1d(small_prior == prior), axis=-1)
    if np.ndim(df) == 0:
        if not same:
            raise ValueError("the fits must have the same response, rows and weights")
        if df <= 0:
            raise ValueError(
                f"the full fit must have the higher rank, but has {full.rank} against {reduced.rank}"
            )
        if not nested:
            raise ValueError("the reduced model is not nested in the full one")
    return df, same & nested & (df > 0)


def _wald(reduced: Fit, full: Fit, df: Any) -> Any:
    """In coordinates where the full design is orthonormal, test the part outside the reduced one's span."""
    w = np.ones(1) if full._weights is None else full._weights
    axes = full._orthonormal(full._design)
    project = axes.mT * w[..., None, :]
    inside = np.linalg.svd(np.nan_to_num(project @ reduced._orthonormal(reduced._design)))[0]
    outside = inside.mT * (np.arange(inside.shape[-1]) >= np.asarray(reduced.rank)[..., None])[..., None]
    change = np.where(w > 0, full._working()[0] - reduced._working()[0], 0.0)
    gap = (outside @ (project @ change[..., None]))[..., 0]
    return wald_test(gap, outside @ (project @ full._spread(full._design)), df, scaled=True).statistic
