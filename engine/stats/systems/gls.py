"""Least squares and one-step feasible GLS for one system of equations.

Each equation is first fitted alone, which also gives an orthonormal basis Qⱼ of its regressors. GLS then
corrects those fits in the bases' coordinates, where its matrix [σⁱʲ Qᵢ′Qⱼ] is as well conditioned as Σ.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel, reduction
from mcstudy.stats.arrays import Floats, row
from mcstudy.stats.regression.core import fit_into, workspace
from mcstudy.stats.regression.panels import add_gram, dot
from mcstudy.stats.regression.triangular import GRAM_TOLERANCE, cholesky, cholesky_inverse, cholesky_solve

OK, BAD_VALUES, COLLINEAR, SINGULAR = range(4)
# Residuals under this share of the response's sum of squares are rounding: the fit is exact.
EXACT_FIT = 1e-28


class System(NamedTuple):
    """Coefficient a multiplies column `columns[a]` of X. Equation j owns `edges[j]:edges[j + 1]`."""

    columns: NDArray[np.int64]
    edges: NDArray[np.int64]
    fgls: bool
    geomean: bool  # Σᵢⱼ has divisor √((n − kᵢ)(n − kⱼ)), not n
    rounds: int  # of the significance search
    critical: Floats  # the |t| that a coefficient needs, by the number that are free in its equation


class Estimates(NamedTuple):
    free: NDArray[np.bool_]  # (coefficients,); given, and narrowed by the significance search
    coef: Floats
    vcov: Floats
    residuals: Floats  # (equations, n)
    sigma: Floats  # from the final residuals
    sigma_used: Floats  # what gave `coef` and `vcov`
    loglik: Floats  # (1,)


@kernel
def _fit_equations(
    X: Floats,
    Y: Floats,
    system: System,
    out: Estimates,
    basis: Floats,
    back: Floats,
    starts: NDArray[np.int64],
) -> int:
    """Least squares on each equation's free columns. Rows `starts[j]:starts[j + 1]` of `basis` get Qⱼ′,
    and row a of `back` turns that equation's coordinates into coefficient a."""
    n, free, columns = len(X), out.free, system.columns
    y, unweighted, chosen = np.empty(n), np.empty(0), np.empty(len(free), np.int64)
    for j in range(Y.shape[1]):
        k = 0
        for a in range(system.edges[j], system.edges[j + 1]):
            chosen[k], out.coef[a] = a, 0.0
            k += free[a]
        starts[j + 1] = starts[j] + k
        own, coef, space = np.empty((n, k)), np.empty(k), workspace(n, k)
        for i in range(n):
            y[i] = Y[i, j]
            for c in range(k):
                own[i, c] = X[i, columns[chosen[c]]]
        solution = fit_into(own, y, unweighted, space, coef, out.residuals[j])
        if solution.status:
            return BAD_VALUES
        for c in range(k):
            out.coef[chosen[c]] = coef[c]
        if solution.rank < k:
            return COLLINEAR
        if solution.rss <= EXACT_FIT * dot(y, y, n):
            for i in range(n):
                out.residuals[j, i] = 0.0
        _orthonormalise(own, space.centre, space.inverse, basis[starts[j] :])
        for d in range(k):
            for c in range(k):
                back[chosen[c], d] = space.inverse[d, c]
            if solution.intercept >= 0:
                back[chosen[solution.intercept], d] -= dot(space.centre, space.inverse[d], k)
    return OK


@kernel
def _orthonormalise(X: Floats, centre: Floats, inverse: Floats, basis: Floats) -> None:
    n, k = X.shape
    for c in range(k):
        for i in range(n):
            basis[c, i] = X[i, c] - centre[c]
    for d in range(k - 1, -1, -1):
        for i in range(n):
            basis[d, i] *= inverse[d, d]
        for c in range(d):
            _add_multiple(basis[d], inverse[d, c], basis[c])


@reduction
def _add_multiple(target: Floats, multiple: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += multiple * source[i]


@kernel
def _covariance(residuals: Floats, starts: NDArray[np.int64], geomean: bool, sigma: Floats) -> None:
    m, n = residuals.shape
    for i in range(m):
        for j in range(i + 1):
            divisor = (
                math.sqrt((n - starts[i + 1] + starts[i]) * (n - starts[j + 1] + starts[j])) if geomean else n
            )
            sigma[i, j] = sigma[j, i] = dot(residuals[i], residuals[j], n) / divisor


@kernel
def _gls_step(out: Estimates, basis: Floats, starts: NDArray[np.int64], shift: Floats, spread: Floats) -> int:
    """Correct the residuals, and give the correction and its covariance in the bases' coordinates."""
    (m, n), q = out.residuals.shape, starts[-1]
    factor, precision, normal = out.sigma_used.copy(), np.empty((m, m)), np.zeros((q, q))
    if cholesky(factor, m, GRAM_TOLERANCE) < m:
        return SINGULAR
    cholesky_inverse(factor, m, precision)
    line = np.ones(n)
    add_gram(basis, q, n, line, normal)
    for j in range(m):
        line.fill(0.0)
        for i in range(m):
            _add_multiple(line, precision[j, i], out.residuals[i])
        for a in range(starts[j], starts[j + 1]):
            shift[a] = dot(basis[a], line, n)
            for i in range(j + 1):
                for b in range(starts[i], starts[i + 1]):
                    normal[a, b] *= precision[j, i]
    if cholesky(normal, q, GRAM_TOLERANCE) < q:
        return SINGULAR
    cholesky_solve(normal, q, shift)
    cholesky_inverse(normal, q, spread)
    for j in range(m):
        for a in range(starts[j], starts[j + 1]):
            _add_multiple(out.residuals[j], -shift[a], basis[a])
    return OK


@kernel
def _estimate(X: Floats, Y: Floats, system: System, out: Estimates, first: bool) -> int:
    """One fit of the free coefficients. GLS uses `out.sigma` or, the `first` time, least squares' own."""
    (n, m), size = Y.shape, len(out.free)
    basis, starts = np.empty((size, n)), np.zeros(m + 1, np.int64)
    back, shift, spread = np.zeros((size, size)), np.zeros(size), np.zeros((size, size))
    status = _fit_equations(X, Y, system, out, basis, back, starts)
    if status != OK:
        return status
    if first or not system.fgls:
        _covariance(out.residuals, starts, system.geomean, out.sigma)
    for j in range(m):
        for i in range(m):
            out.sigma_used[j, i] = out.sigma[j, i]
        for a in range(starts[j], starts[j + 1]):
            spread[a, a] = out.sigma[j, j]
    if system.fgls:
        status = _gls_step(out, basis, starts, shift, spread)
        _covariance(out.residuals, starts, system.geomean, out.sigma)
    line = np.empty(starts[-1])
    for j in range(m):
        for a in range(system.edges[j], system.edges[j + 1]):
            line.fill(0.0)
            for d in range(starts[j + 1] - starts[j]):
                out.coef[a] += back[a, d] * shift[starts[j] + d]
                _add_multiple(line, back[a, d], spread[starts[j] + d])
            for i in range(j + 1):
                own = line[starts[i] : starts[i + 1]]
                for b in range(system.edges[i], system.edges[i + 1]):
                    out.vcov[a, b] = out.vcov[b, a] = dot(back[b], own, len(own))
    return status


@kernel
def fit_system(X: Floats, Y: Floats, system: System, out: Estimates) -> int:
    """Fill `out` for one data set, and return its status. Y is (n, equations)."""
    (n, m), free, edges = Y.shape, out.free, system.edges
    for done in range(system.rounds + 1):
        status, dropped = _estimate(X, Y, system, out, done == 0), False
        if status != OK:
            return status
        for j in range(m if done < system.rounds else 0):
            k = 0
            for a in range(edges[j], edges[j + 1]):
                k += free[a]
            for a in range(edges[j], edges[j + 1]):
                if free[a] and abs(out.coef[a]) < system.critical[k] * math.sqrt(out.vcov[a, a]):
                    free[a], dropped = False, True
        if not dropped:
            break
    factor = np.empty((m, m))
    _covariance(out.residuals, edges, m < 0, factor)
    cholesky(factor, m, GRAM_TOLERANCE)
    out.loglik[0] = -0.5 * n * m * (math.log(2 * math.pi) + 1)
    for j in range(m):
        out.loglik[0] -= n * np.log(factor[j, j])
    return OK


@kernel
def fit_systems(
    X: Floats, Y: Floats, system: System, block: Estimates, status: NDArray[np.int64], start: int, stop: int
) -> None:
    """`fit_system` for data sets `start:stop`, whose results have one more leading axis."""
    free, coef, vcov, residuals, sigma, sigma_used, loglik = block
    for r in range(start, stop):
        out = Estimates(free[r], coef[r], vcov[r], residuals[r], sigma[r], sigma_used[r], loglik[r])
        status[r] = fit_system(row(X, r), row(Y, r), system, out)
