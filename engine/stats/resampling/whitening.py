"""A least-squares fit in the coordinates where its design is orthonormal.

There a resample's Gram matrix is near the identity however ill-conditioned X is, so refits from sums
keep the accuracy of the original fit.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel, leaf_inline
from mcstudy.stats.arrays import Floats, as_floats
from mcstudy.stats.regression.core import Workspace, fit_into, workspace
from mcstudy.stats.regression.status import OK


@dataclass(frozen=True)
class Whitened:
    """Refitting moves the coefficients by `transform` δ, with δ from regressing `residuals` on `basis`."""

    coef: Floats  # (data sets, p); NaN where aliased
    basis: Floats  # (data sets, n, p): orthonormal columns that span √w X; zero where aliased
    transform: Floats  # (data sets, p, p)
    residuals: Floats  # (data sets, n), times √w
    root_weights: Floats

    @cached_property
    def aliased(self) -> NDArray[np.bool_]:
        return np.isnan(self.coef)

    @cached_property
    def df(self) -> Floats:
        """The residual degrees of freedom, or NaN if there are none."""
        df = np.count_nonzero(self.root_weights, axis=1) - np.count_nonzero(~self.aliased, axis=1)
        return np.where(df > 0, df, np.nan)

    @cached_property
    def sigma2(self) -> Floats:
        return np.einsum("rn,rn->r", self.residuals, self.residuals) / self.df

    @cached_property
    def leverage(self) -> Floats:
        return np.einsum("rnp,rnp->rn", self.basis, self.basis)

    @cached_property
    def sensitivity(self) -> Floats:
        """(data sets, n, p): how far the coefficients move for each unit of √w y."""
        return self.basis @ self.transform.transpose(0, 2, 1)

    def unshifted(self, shift: Floats | None) -> "Whitened":
        """With the coefficients of a formula as written, if the design was that times `shift`."""
        if shift is None:
            return self
        return replace(self, coef=unshift(self.coef, shift), transform=shift @ self.transform)


def unshift(coef: Floats, shift: Floats) -> Floats:
    """U of `regression.origins` times coefficients, which lie on the last axis and are NaN where aliased."""
    return np.where(np.isnan(coef), np.nan, np.nan_to_num(coef) @ shift[0].T)


def whiten(X: Floats, y: Floats, weights: Floats | None = None) -> Whitened:
    given = np.empty((len(X), 0)) if weights is None else weights
    inputs = as_floats("X", X), as_floats("y", y), as_floats("weights", given)
    coef, residuals, root_weights, centred, inverse, transform = fit_each(*inputs)
    return Whitened(coef, centred @ inverse, transform, residuals, root_weights)


@register_jitable  # called from Python, it gets NumPy's large pages
def fit_each(X: Floats, y: Floats, weights: Floats) -> tuple[Floats, ...]:
    """The parts of a `Whitened`, whose basis is `centred` times `inverse`. All are NaN without a fit."""
    count, n, p = X.shape
    coef, residuals, roots = np.empty((count, p)), np.empty((count, n)), np.empty((count, n))
    centred, inverse, transform = np.empty(X.shape), np.empty((count, p, p)), np.empty((count, p, p))
    parts = coef, residuals, roots, centred, inverse, transform
    _fill_fits(X, y, weights, parts)
    return parts


@kernel
def _fill_fits(X: Floats, y: Floats, weights: Floats, parts: tuple[Floats, ...]) -> None:
    (count, n, p), (coef, residuals, roots, centred, inverse, transform) = X.shape, parts
    space = workspace(n, p)
    for r in range(count):
        solution = fit_into(X[r], y[r], weights[r], space, coef[r], residuals[r])
        unit = 1.0 if solution.status == OK else np.nan
        for i in range(n):
            roots[r, i] = root = unit * np.sqrt(weights[r, i]) if weights.shape[1] else unit
            residuals[r, i] *= root
            for j in range(p):
                centred[r, i, j] = (X[r, i, j] - space.centre[j]) * root
        fill_transform(space, solution.intercept, transform[r])
        for j in range(p):
            for k in range(p):
                inverse[r, j, k], transform[r, j, k] = unit * space.inverse[k, j], unit * transform[r, j, k]


@leaf_inline
def fill_transform(space: Workspace, intercept: int, transform: Floats) -> None:
    """That of a `Whitened`, after a fit."""
    p = len(transform)
    for k in range(p):
        shift = 0.0
        for j in range(p):
            transform[j, k] = space.inverse[k, j]
            shift += space.centre[j] * transform[j, k]
        if intercept >= 0:
            transform[intercept, k] -= shift
