"""`sur`: seemingly unrelated regressions."""

import functools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, one_of, require
from mcstudy.stats.coefficients import CoefficientTests
from mcstudy.stats.systems.basis import BAD_VALUES, COLLINEAR
from mcstudy.stats.systems.design import Design, free_mask, read_system
from mcstudy.stats.systems.gls import System, fit_located, new_estimates
from mcstudy.stats.systems.regressors import locate
from mcstudy.stats.systems.significance import critical_by_count, search_rounds

MAX_COEFFICIENTS = 5_000


@dataclass(frozen=True, eq=False)
class SURFit(CoefficientTests):
    """Coefficients are stacked by equation. One that is not `free` is 0, with standard error 0."""

    coef: Floats
    vcov: Floats = field(repr=False)
    free: NDArray[np.bool_]
    residuals: Floats = field(repr=False)  # (..., n, equations)
    resid_cov: Floats  # from the final residuals
    resid_cov_used: Floats = field(repr=False)  # what gave `coef` and `vcov`
    loglik: Floats
    status: NDArray[np.int64]  # 0, or why a block's row is NaN
    divisor: str
    _design: Design = field(repr=False)
    _design_coef: Floats = field(repr=False)  # for the design's columns, whose origins may have moved

    @property
    def equations(self) -> tuple[str, ...]:
        return self._design.equations

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{name}_{term}" for name, term in self._design.pairs)

    @property
    def df(self) -> Floats:
        """Of each coefficient's t statistic: n, less its equation's free coefficients with "geomean"."""
        owners = np.repeat(np.arange(len(self.equations)), self._design.sizes)
        spent = self.free @ np.equal.outer(owners, owners).astype(float)
        return self.residuals.shape[-2] - spent * (self.divisor == "geomean")

    @property
    def aic(self) -> Floats:
        return -2 * self.loglik + 2 * self.free.sum(axis=-1)

    @property
    def sic(self) -> Floats:
        return -2 * self.loglik + np.log(self.residuals.shape[-2]) * self.free.sum(axis=-1)

    def predict(self, X: Any) -> Floats:
        """The (..., rows, equations) means at new regressors, given as they were to `sur`."""
        parts = np.split(self._design_coef[..., None], self._design.edges[1:-1], axis=-2)
        means = [matrix @ coef for matrix, coef in zip(self._design.matrices(X), parts, strict=True)]
        return np.concatenate(np.broadcast_arrays(*means), axis=-1)


def sur(
    X: Any,
    Y: Any,
    method: str = "fgls",
    *,
    free: ArrayLike | None = None,
    divisor: str = "n",
    significance: float | None = None,
    rounds: int = 1,
) -> SURFit:
    """Fit a system of regressions with correlated errors, by one-step feasible GLS or by "ols".

    `Y` is (..., n, m). `X` is one (..., n, k) matrix for all equations, or a list of m matrices; no intercept
    is added. `sur({"name": "y ~ x", ...}, table)` takes formulas. `free` marks the coefficients that are not
    fixed at 0. With `significance`, each of `rounds` fixes those with a larger p-value, and refits.

    >>> sur({"demand": "q ~ price + income", "supply": "q ~ price + cost"}, table).table()
    """
    fgls = one_of("method", method, ("fgls", "ols")) == "fgls"
    geomean = one_of("divisor", divisor, ("n", "geomean")) == "geomean"
    rounds = search_rounds(significance, rounds)
    # Fixing a coefficient at 0 means another model at another origin.
    design, leading, matrices, Y = read_system(X, Y, shift=free is None and not rounds)
    (n, m), size, rows = Y.shape[1:], len(design.columns), math.prod(leading)
    if size > MAX_COEFFICIENTS:
        raise ValueError(f"the system has {size:,} coefficients; the limit is {MAX_COEFFICIENTS:,}")
    out = new_estimates(rows, n, m, free_mask(free, design, n))
    critical = critical_by_count(significance, n, max(design.sizes), geomean)
    system = System(design.columns, design.edges, fgls, geomean, rounds, critical)
    in_threads(
        functools.partial(fit_located, locate(matrices), Y, system, out), rows, 1000 + 0.03 * n * size**2
    )
    if not leading and out.status[0]:
        _explain(out.status[0], design, matrices, Y[0], out.coef[0])
    if leading and out.status.any():
        for values in out[1:-1]:
            values[out.status != 0] = np.nan
    fields: Any = [each.reshape(leading + each.shape[1:]) if leading else each[0] for each in out]
    mask, coef, vcov, residuals, sigma, sigma_used, loglik, status = fields
    estimates = design.unshifted(coef, vcov)
    return SURFit(*estimates, mask, residuals.mT, sigma, sigma_used, loglik, status, divisor, design, coef)


def _explain(status: int, design: Design, matrices: list[Floats], Y: Floats, coef: Floats) -> None:
    if status == BAD_VALUES:
        require("Y", Y, np.isfinite(Y), "finite")
        for j, (matrix,) in enumerate(matrices):
            require(design.argument(j), matrix, np.isfinite(matrix), "finite")
        raise ValueError("the squares of the data overflow or underflow: rescale X and Y")
    if status == COLLINEAR:
        name, term = design.pairs[np.isnan(coef).argmax()]
        raise ValueError(
            f"in equation {name!r}, {term!r} is zero or collinear with earlier regressors, to 7 digits: "
            "drop it, or if it is made from a variable far from 0, such as a timestamp, first subtract a "
            "typical value from that variable"
        )
    raise ValueError(
        "the residuals' covariance is singular, so GLS is undefined: an equation fits exactly, the "
        "responses are linearly dependent (as shares that sum to 1 are), or the rows are too few"
    )
