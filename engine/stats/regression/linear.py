"""Weighted least squares."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mcstudy.numeric.jit import leaf_reduction
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, as_floats, one_of, require, row_index
from mcstudy.stats.regression import fits
from mcstudy.stats.regression.core import fill_result, workspace_in, workspace_size
from mcstudy.stats.regression.factored import explained
from mcstudy.stats.regression.fits import Fit, Prediction
from mcstudy.stats.regression.inference import critical_value
from mcstudy.stats.regression.inputs import ABSENT, Problem, read_problem, report
from mcstudy.stats.regression.robust import ROBUST, covariance_name, leverages, make_robust
from mcstudy.stats.regression.shared import CLASSICAL, fit_shared, shares_design
from mcstudy.stats.regression.stacked import fit_stacked
from mcstudy.stats.regression.stacks import Rows, worth_stacking

_HC = {name: kind for name, kind in ROBUST.items() if name.startswith("HC")}
_ONLY_ROW = np.arange(1)


def wls(
    X: Any,
    y: Any,
    weights: Any = None,
    cov: str | None = None,
    *,
    cluster: Any = None,
    missing: str = "raise",
) -> "WLSFit":
    """Minimise Σ weights (y - X coef)², for X of shape (..., n, p) and y of shape (..., n).

    X is used as given, so add a column of ones for an intercept; or pass a formula and a table, as in
    `wls("y ~ a * b", frame, weights="w")`. Weights are inverse variances, and a row of weight 0 counts
    as deleted. A column that depends on earlier ones gets a NaN coefficient, as in R.

    `cov` is "classical" (the default) or "HC0" to "HC3"; with `cluster` labels, "CR1" (the default) or
    "CR0". `missing="drop"` leaves out incomplete rows.
    """
    cov = covariance_name(cov, cluster is not None)
    problem = read_problem(X, y, missing, shift=True, weights=weights, cluster=cluster)
    X, w, arrays, roots = problem.X, problem.vectors.get("weights", ABSENT), result_arrays(problem), None
    if not problem.leading:
        _fit_rows(_ONLY_ROW, X, problem.y, w, *arrays, np.empty(workspace_size(X.shape[1], X.shape[2])))
        has_errors = cov == "classical"
    else:
        has_errors = _fit_block(cov, X, problem.y, w, arrays)
    if not has_errors:
        coef, se, _, residuals, totals, basis = arrays
        roots = make_robust(cov, problem, w, residuals, basis, coef, se, totals)
    if roots is None and cov != "classical":  # they are found on demand, when the caller may have reused X
        problem = problem.with_own_design()
    return WLSFit(*result_fields(problem, cov, *arrays, roots=roots))._unshifted()


def _fit_block(cov: str, X: Floats, y: Floats, w: Floats, arrays: tuple[Floats, ...]) -> bool:
    """Fill `arrays`. Returns whether the standard errors are already those of `cov`."""
    rows, (_, n, p) = len(arrays[0]), X.shape
    # If only the clusters vary, there is one y for all rows.
    shared, unfinished = len(y) == rows and shares_design(rows, X, w), []

    def work(start: int, stop: int) -> None:
        if shared:
            left = fit_shared(start, stop, *_HC.get(cov, (CLASSICAL, False)), X, y, w, *arrays)
        elif worth_stacking(n, p):
            left = fit_stacked(start, stop, X, y, w, *arrays)
        else:
            left = np.arange(start, stop)
        if len(left):
            _fit_rows(left, X, y, w, *arrays, np.empty(workspace_size(n, p)))
            unfinished.append(left)

    in_threads(work, rows, n * p * 0.1 if shared else 50 + n * p * (0.5 + 0.02 * p))
    return cov == "classical" or (shared and cov in _HC and not unfinished)


def result_arrays(problem: Problem) -> tuple[Floats, ...]:
    """Memory for coef, se, fitted, residuals, totals and basis."""
    rows, (_, n, p) = math.prod(problem.leading), problem.X.shape
    both, basis = np.empty((2, rows, n)), np.empty((rows, fits.INVERSE + p, p))
    return np.empty((rows, p)), np.empty((rows, p)), both[0], both[1], np.empty((rows, fits.TOTALS)), basis


def result_fields(
    problem: Problem, cov: str, *arrays: Floats, roots: Floats | None = None
) -> tuple[Any, ...]:
    """The fields of a `WLSFit`, from the filled `result_arrays`. Raises or warns for one data set."""
    _, _, fitted, residuals, totals, _ = arrays
    if not problem.leading and totals[0, fits.STATUS]:
        report(problem, totals[0, fits.STATUS])
    problem.blank_dropped(fitted, residuals)
    fields = problem.all_shaped(*arrays, roots, problem.X, problem.vectors.get("weights"), problem.shift)
    return *fields, cov, problem.names, problem.coding


@leaf_reduction
def _fit_rows(rows: Rows, X: Floats, y: Floats, w: Floats, *arrays: Floats) -> None:
    coef, se, fitted, residuals, totals, basis, memory = arrays
    space = workspace_in(memory, X.shape[1], X.shape[2])
    for r in rows:
        design, response, weights = X[row_index(X, r)], y[row_index(y, r)], w[row_index(w, r)]
        fill_result(
            design, response, weights, space, coef[r], se[r], fitted[r], residuals[r], totals[r], basis[r]
        )


@leaf_reduction
def explained_ss(factor: Floats, intercept: int) -> float:
    return explained(factor[-1], factor, intercept)


def _flat(array: Floats, axes: int) -> Floats:
    """The reverse of `Problem.shaped`, for an array with `axes` in each data set."""
    leading = array.ndim - axes
    if array.size and not any(array.strides[:leading]):
        return as_floats("", array[(0,) * leading])[None]
    return as_floats("", array.reshape(-1, *array.shape[-axes:]))


def log_weight(w: Floats | None) -> Any:
    return 0.0 if w is None else np.log(np.where(w > 0, w, 1.0)).sum(axis=-1)


def normal_loglik(rss: Any, n: Any, log_weights: Any) -> Any:
    with np.errstate(divide="ignore", invalid="ignore"):
        return (log_weights - n * (np.log(2 * np.pi * rss / n) + 1)) / 2


@dataclass(frozen=True, eq=False, repr=False)
class WLSFit(Fit):
    """The result of `wls`. It keeps X and the weights by reference, for `leverage` and its like."""

    _FOOTER = ("n", "df_resid", "sigma2", "r2", "aic", "cov")

    @property
    def rss(self) -> Any:
        return self._total(fits.DEVIANCE)

    @property
    def sigma2(self) -> Any:
        return self._total(fits.DISPERSION)

    @property
    def r2(self) -> Any:
        """About the mean if X has a column of ones, else about 0."""
        with np.errstate(invalid="ignore"):
            return self._total(fits.EXPLAINED) / (self._total(fits.EXPLAINED) + self.rss)

    @property
    def _df_model(self) -> Any:
        return self.rank - (self._total(fits.INTERCEPT) >= 0)

    @property
    def adj_r2(self) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            return 1 - (1 - self.r2) * (self.df_resid + self._df_model) / self.df_resid

    @property
    def f(self) -> Any:
        """The classical F statistic for all coefficients but the intercept, whatever `cov` is."""
        with np.errstate(divide="ignore", invalid="ignore"):
            df = np.where(self._df_model > 0, self._df_model, np.nan)
            return self._total(fits.EXPLAINED) / df / self.sigma2

    @property
    def f_p_value(self) -> Any:
        from scipy.special import fdtrc

        return fdtrc(self._df_model, self.df_resid, self.f)

    @property
    def loglik(self) -> Any:
        return normal_loglik(self.rss, self.n, log_weight(self._weights))

    @property
    def aic(self) -> Any:
        return -2 * self.loglik + 2 * (self.rank + 1)

    @property
    def bic(self) -> Any:
        return -2 * self.loglik + np.log(np.maximum(self.n, 1)) * (self.rank + 1)

    @property
    def leverage(self) -> Floats:
        return leverages(self._design, self._weights, self._basis, self.rank)

    @property
    def loo_residuals(self) -> Floats:
        """Each row's error when it is left out of the fit; NaN where its leverage is 1."""
        left = 1 - self.leverage
        return self.residuals / np.where(left > 0, left, np.nan)

    @property
    def press(self) -> Any:
        w = 1.0 if self._weights is None else self._weights
        press = (w * np.square(np.where(w == 0, 0.0, self.loo_residuals))).sum(axis=-1)
        return np.where(np.isnan(self.rss), np.nan, press)[()]

    @property
    def fisher_information(self) -> Floats:
        """For (coef, log σ²), at the maximum-likelihood σ² = rss / n."""
        p = self.coef.shape[-1]
        information = np.zeros((*self.coef.shape[:-1], p + 1, p + 1))
        with np.errstate(divide="ignore", invalid="ignore"):
            information[..., :p, :p] = self._gram() * np.asarray(self.n / self.rss)[..., None, None]
        information[..., p, p] = self.n / 2
        return information

    def robust(self, cov: str) -> "WLSFit":
        """This classical fit with the covariance "HC0" to "HC3", without fitting again."""
        one_of("cov", cov, _HC)
        if self.cov != "classical":
            raise ValueError(f"robust needs a fit with the classical covariance, not {self.cov}")
        problem, se, totals, roots = self._made_robust(cov, needs_roots=False)
        if not problem.leading and totals[0, fits.STATUS]:
            report(problem, totals[0, fits.STATUS])
        arrays = {"se": se, "_totals": totals, "_sandwich": roots}
        if roots is None:  # as in `wls`
            problem = problem.with_own_design()
            arrays |= {"_design": problem.X, "_weights": problem.vectors.get("weights")}
        changes = dict(zip(arrays, problem.all_shaped(*arrays.values()), strict=True))
        return replace(self, cov=cov, **changes)._unshifted()

    def _made_robust(self, cov: str, needs_roots: bool) -> tuple[Problem, Floats, Floats, Floats | None]:
        X, w = _flat(self._design, 2), ABSENT if self._weights is None else _flat(self._weights, 1)
        _, n, p = X.shape
        residuals, basis = self.residuals.reshape(-1, n), self._basis.reshape(-1, fits.INVERSE + p, p)
        coef, totals = self.coef.reshape(-1, p).copy(), self._totals.reshape(-1, fits.TOTALS).copy()
        se, vectors = np.empty(coef.shape), {} if w is ABSENT else {"weights": w}
        problem = Problem(self.coef.shape[:-1], X, ABSENT, vectors, None, None, None)
        roots = make_robust(cov, problem, w, residuals, basis, coef, se, totals, needs_roots)
        return problem, se, totals, roots

    @cached_property
    def _roots(self) -> Floats | None:
        if self._sandwich is not None or self.cov == "classical":
            return self._sandwich
        problem, _, _, roots = self._made_robust(self.cov, needs_roots=True)
        return problem.shaped(roots)

    def predict(self, X: Any = None) -> Floats:
        """The fitted mean at new rows (..., m, p), a new table's rows after a formula, or the fit's own."""
        return self.fitted.copy() if X is None else self._linear(self._new_rows(X))

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "confidence", weights: Any = None
    ) -> Prediction:
        """Limits for the mean or, with `kind="prediction"`, for a new y of variance σ² / `weights`."""
        rows = self._new_rows(X)
        estimate, se = self._linear(rows), self._linear_se(rows)
        if one_of("kind", kind, ("confidence", "prediction")) == "prediction":
            if weights is None and self._weights is not None:
                raise ValueError("a weighted fit's prediction interval needs the new rows' weights")
            weights = self._new_vector("weights", 1.0 if weights is None else weights, X, se.shape[-1])
            require("weights", weights, weights > 0, "positive")
            se = np.sqrt(se * se + self._totals[..., fits.DISPERSION, None] / weights)
        margin = critical_value(level, self._totals[..., fits.DF, None]) * se
        return Prediction(estimate, se, estimate - margin, estimate + margin)
