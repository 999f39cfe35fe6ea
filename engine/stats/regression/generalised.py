"""Generalised linear models: binomial, Poisson and their quasi forms."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcstudy.numeric.jit import leaf_reduction
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, as_floats, one_of, row_index
from mcstudy.stats.regression import fits, links, newton
from mcstudy.stats.regression.factored import standard_errors
from mcstudy.stats.regression.fits import Fit, Prediction
from mcstudy.stats.regression.inference import critical_value
from mcstudy.stats.regression.inputs import ABSENT, Problem, read_problem, report, report_block
from mcstudy.stats.regression.newton import glm_into, scratch_in, scratch_size
from mcstudy.stats.regression.robust import covariance_name, leverages, make_robust
from mcstudy.stats.regression.status import FULL_LEVERAGE, NO_RESIDUAL_DF, NOT_COUNTS, OK, SEPARATED, failed

_LINKS = {"logit": links.LOGIT, "probit": links.PROBIT, "cloglog": links.CLOGLOG, "log": links.LOG}
_BINOMIAL_LINKS = ("logit", "probit", "cloglog")
_FAMILIES = {
    "binomial": _BINOMIAL_LINKS,
    "quasibinomial": _BINOMIAL_LINKS,
    "poisson": ("log",),
    "quasipoisson": ("log",),
}
_CONVERGED = np.isin(range(NOT_COUNTS + 1), (OK, NO_RESIDUAL_DF, FULL_LEVERAGE, NOT_COUNTS))  # by status


def glm(
    X: Any,
    y: Any,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    *,
    trials: Any = None,
    offset: Any = None,
    cov: str | None = None,
    cluster: Any = None,
    missing: str = "raise",
    max_iterations: int = newton.MAX_ITERATIONS,
) -> "GLMFit":
    """Fit by maximum likelihood, to X (..., n, p) and y (..., n), or to a formula and a table.

    `family` is "binomial" (`link` "logit", "probit" or "cloglog"), "poisson" ("log"), "quasibinomial" or
    "quasipoisson". A binomial y is 0 or 1, a count out of `trials`, or a proportion with the trials as
    `weights`. `offset` is added to the linear predictor. The other arguments are those of `wls`.

    Separation and non-convergence are flagged in `.status` and by a warning, in a block too.
    """
    choices = _FAMILIES[one_of("family", family, _FAMILIES)]
    link = choices[0] if link is None else one_of(f"the link of the {family} family", link, choices)
    if trials is not None and link == "log":
        raise ValueError(
            "trials belong to the binomial family; give a Poisson exposure as offset=log(exposure)"
        )
    if not (isinstance(max_iterations, int | np.integer) and max_iterations > 0):
        raise ValueError(f"max_iterations must be a positive integer, not {max_iterations!r}")
    cov = covariance_name(cov, cluster is not None)
    problem = read_problem(
        X, y, missing, shift=True, weights=weights, trials=trials, offset=offset, cluster=cluster
    )
    fit = _fit(problem, family, link, cov, int(max_iterations))
    if problem.leading:
        report_block(fit._totals[..., fits.STATUS].reshape(-1))
    return fit._unshifted()


def _fit(problem: Problem, family: str, link: str, cov: str, max_iterations: int) -> "GLMFit":
    leading, X, y, vectors, _, names, coding, shift = problem
    count, (_, n, p) = math.prod(leading), X.shape
    w, trials = vectors.get("weights", ABSENT), vectors.get("trials", ABSENT)
    offset = vectors.get("offset", ABSENT)
    coef, se, basis = np.empty((count, p)), np.empty((count, p)), np.empty((count, fits.INVERSE + p, p))
    rows, totals = np.empty((count, newton.ROWS, n)), np.empty((count, fits.TOTALS))
    model = (_LINKS[link], family.startswith("quasi"), max_iterations)
    arguments = (*model, X, y, w, trials, offset, coef, se, rows, totals, basis)
    size, cost = scratch_size(n, p), n * (15 + 2 * p + 0.1 * p * p)
    in_threads(lambda start, stop: _fit_rows(start, stop, *arguments, np.empty(size)), count, cost)
    roots = None
    if cov != "classical":
        working, errors = as_floats("", rows[:, newton.WEIGHT]), rows[:, newton.RESIDUAL]
        roots = make_robust(cov, problem, working, errors, basis, coef, se, totals)
    if not leading and totals[0, fits.STATUS]:
        report(problem, totals[0, fits.STATUS], family)
    fitted, residuals = rows[:, newton.MEAN], rows[:, newton.SPARE]
    problem.blank_dropped(fitted, residuals)
    arrays = problem.all_shaped(
        coef, se, fitted, residuals, totals, basis, roots, X, rows[:, newton.WEIGHT], shift
    )
    own = problem.all_shaped(
        rows, None if trials is ABSENT else trials.copy(), None if offset is ABSENT else offset.copy()
    )
    fields: tuple[Any, ...] = (*arrays, cov, names, coding, family, link, *own)
    return GLMFit(*fields)


@leaf_reduction
def _fit_rows(start: int, stop: int, link: int, quasi: bool, max_iterations: int, *arrays: Floats) -> None:
    X, y, w, trials, offset, coef, se, rows, totals, basis, memory = arrays
    _, n, p = X.shape
    scratch = scratch_in(memory, n, p)
    centre, _, inverse, centred_coef = scratch.space[:4]
    for r in range(start, stop):
        design, response, weights = X[row_index(X, r)], y[row_index(y, r)], w[row_index(w, r)]
        sizes, shifts = trials[row_index(trials, r)], offset[row_index(offset, r)]
        found = glm_into(
            design, response, weights, sizes, shifts, link, max_iterations, scratch, rows[r], coef[r]
        )
        status, df = OK if quasi and found.status == NOT_COUNTS else found.status, found.n - found.rank
        dispersion = np.nan if failed(status) or (quasi and df == 0) else found.pearson / df if quasi else 1.0
        standard_errors(inverse, centre, found.intercept, dispersion, coef[r], se[r])
        for i in range(n):
            rows[r, newton.SPARE, i] = rows[r, newton.RESPONSE, i] - rows[r, newton.MEAN, i]
        fits.keep_basis(centre, centred_coef, inverse, failed(status), basis[r])
        totals[r, fits.STATUS] = NO_RESIDUAL_DF if status == OK and quasi and df == 0 else status
        totals[r, fits.N], totals[r, fits.RANK] = found.n, found.rank
        totals[r, fits.DF], totals[r, fits.DISPERSION] = df if quasi else np.inf, dispersion
        totals[r, fits.DEVIANCE], totals[r, fits.PEARSON] = found.deviance, found.pearson
        totals[r, fits.ITERATIONS], totals[r, fits.INTERCEPT] = found.iterations, found.intercept


@dataclass(frozen=True, eq=False, repr=False)
class GLMFit(Fit):
    """The result of `glm`. `fitted` holds means (a binomial's are proportions); `residuals`, y less them."""

    family: str
    link: str
    _rows: Floats
    _trials: Floats | None
    _offset: Floats | None

    _FOOTER = ("family", "link", "n", "df_resid", "deviance", "dispersion", "aic", "converged", "cov")

    @property
    def converged(self) -> Any:
        return _CONVERGED[self.status]

    @property
    def separated(self) -> Any:
        return self.status == SEPARATED

    @property
    def iterations(self) -> Any:
        return self._total(fits.ITERATIONS).astype(int)

    @property
    def deviance(self) -> Any:
        return self._total(fits.DEVIANCE)

    @property
    def pearson_chi2(self) -> Any:
        return self._total(fits.PEARSON)

    @property
    def dispersion(self) -> Any:
        """1, or for a quasi family `pearson_chi2 / df_resid`."""
        return self._total(fits.DISPERSION)

    @property
    def linear_predictor(self) -> Floats:
        return self._rows[..., newton.ETA, :]

    @property
    def pearson_residuals(self) -> Floats:
        return self._rows[..., newton.RESIDUAL, :] * np.sqrt(self._rows[..., newton.WEIGHT, :])

    @property
    def null_deviance(self) -> Any:
        """Of the model with the offset and, if X has a column of ones, an intercept."""
        y, weights = self._rows[..., newton.RESPONSE, :], self._rows[..., newton.PRIOR, :]
        constant = np.broadcast_to(self._totals[..., fits.INTERCEPT, None, None] >= 0, (*y.shape, 1))
        # As a block and past `glm`, so that a response without events does not warn a second time.
        problem = read_problem(constant[None], y, "raise", weights=weights, offset=self._offset)
        null = _fit(problem, self.family, self.link, "classical", newton.MAX_ITERATIONS)
        return np.where(np.isnan(self.deviance), np.nan, null.deviance[0])[()]

    @property
    def loglik(self) -> Any:
        """With the binomial coefficients or factorials. A quasi family has none, and gives NaN."""
        from scipy.special import gammaln, xlogy

        y, weights = self._rows[..., newton.RESPONSE, :], self._rows[..., newton.PRIOR, :]
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.link == "log":
                saturated = weights * (xlogy(y, y) - y - gammaln(y + 1))
            else:
                m = weights if self._trials is None else self._trials
                ways = gammaln(m + 1) - gammaln(m * y + 1) - gammaln(m * (1 - y) + 1)
                saturated = weights * (ways / m + xlogy(y, y) + xlogy(1 - y, 1 - y))
        loglik = saturated.sum(axis=-1, where=weights > 0) - self.deviance / 2
        return loglik * np.nan if self.family.startswith("quasi") else loglik

    @property
    def aic(self) -> Any:
        return -2 * self.loglik + 2 * self.rank

    @property
    def bic(self) -> Any:
        return -2 * self.loglik + np.log(np.maximum(self.n, 1)) * self.rank

    @property
    def leverage(self) -> Floats:
        return leverages(
            self._design, self._weights, self._basis, np.where(self.converged, self.rank, np.nan)
        )

    @property
    def fisher_information(self) -> Floats:
        """The expected information for `coef`."""
        return self._gram() / self._totals[..., fits.DISPERSION, None, None]

    def predict(self, X: Any = None, scale: str = "response", offset: Any = None) -> Floats:
        """The mean at new rows or the fit's own, or with `scale="link"` the linear predictor."""
        if X is None:
            if offset is not None:
                raise ValueError("a new offset needs the rows X that go with it")
            return self._on_scale(self.linear_predictor.copy(), scale)
        eta = self._linear(self._new_rows(X))
        return self._on_scale(eta + self._new_offset(X, offset, eta), scale)

    def predict_interval(
        self, X: Any, level: float = 0.95, scale: str = "response", offset: Any = None
    ) -> Prediction:
        """Wald limits for the linear predictor, taken to `scale`. The SE follows by the delta method."""
        rows = self._new_rows(X)
        eta, se = self._linear(rows), self._linear_se(rows)
        eta, margin = (
            eta + self._new_offset(X, offset, eta),
            critical_value(level, self._totals[..., fits.DF, None]) * se,
        )
        estimate, lower, upper = (self._on_scale(each, scale) for each in (eta, eta - margin, eta + margin))
        return Prediction(estimate, se if scale == "link" else se * _slope(self.link, eta), lower, upper)

    def _working(self) -> tuple[Floats, Floats, Any]:
        return self.linear_predictor, self._rows[..., newton.RESIDUAL, :], self._rows[..., newton.PRIOR, :]

    def _new_offset(self, X: Any, offset: Any, eta: Floats) -> Any:
        if offset is None and self._offset is not None and self._offset.any():
            raise ValueError("the fit has an offset, so a prediction needs one; offset=0 gives rates")
        return 0.0 if offset is None else self._new_vector("offset", offset, X, eta.shape[-1])

    def _on_scale(self, eta: Floats, scale: str) -> Floats:
        return eta if one_of("scale", scale, ("response", "link")) == "link" else _mean(self.link, eta)


def _mean(link: str, eta: Floats) -> Floats:
    from scipy.special import expit, ndtr

    with np.errstate(over="ignore"):
        return (
            -np.expm1(-np.exp(eta))
            if link == "cloglog"
            else {"logit": expit, "probit": ndtr, "log": np.exp}[link](eta)
        )


def _slope(link: str, eta: Floats) -> Floats:
    if link == "logit":
        return _mean(link, eta) * _mean(link, -eta)
    if link == "probit":
        return np.exp(-eta * eta / 2) / math.sqrt(2 * math.pi)
    return _mean("log", eta if link == "log" else eta - _mean("log", eta))
