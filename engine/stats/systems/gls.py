"""Least squares, one-step feasible GLS and the significance search, for one system of equations.

The steps are inlined: passing a `Basis` copies a hundred words, which a small fit would notice.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel, leaf, leaf_inline, merged, plain_int
from mcstudy.numeric.lanes import LANES, load, store
from mcstudy.stats.arrays import Floats, row_index
from mcstudy.stats.regression.panels import PANEL_ROWS, add_gram, clear, dot, padded
from mcstudy.stats.regression.triangular import (
    GRAM_TOLERANCE,
    MAX_INFLATION,
    cholesky,
    cholesky_inverse,
    invert_lower,
)
from mcstudy.stats.systems.basis import (
    OK,
    SINGULAR,
    UNBUILT,
    Basis,
    build_basis,
    load_rows,
    new_basis,
    same_regressors,
    to_original,
)
from mcstudy.stats.systems.regressors import STOP, Regressors, locate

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
    """Each array starts with an axis of data sets."""

    free: NDArray[np.bool_]  # (coefficients,); given, and narrowed by the significance search
    coef: Floats
    vcov: Floats
    residuals: Floats  # (equations, n)
    sigma: Floats  # from the final residuals
    sigma_used: Floats  # what gave `coef` and `vcov`
    loglik: Floats
    status: NDArray[np.int64]


@register_jitable
def new_estimates(rows: int, n: int, m: int, free: NDArray[np.bool_]) -> Estimates:
    size, masks = len(free), np.empty((rows, len(free)), np.bool_)
    masks[:] = free
    return Estimates(
        masks,
        np.empty((rows, size)),
        np.empty((rows, size, size)),
        np.empty((rows, m, n)),
        np.empty((rows, m, m)),
        np.empty((rows, m, m)),
        np.empty(rows),
        np.empty(rows, np.int64),
    )


class _Solution(NamedTuple):
    """A fit in the basis' coordinates."""

    coef: Floats
    root: Floats  # its covariance is root root′
    normal: Floats
    line: Floats
    cross: Floats  # the residuals' products with the panel's rows
    products: Floats  # E′E
    factor: Floats
    precision: Floats


@leaf_inline
def _least_squares(basis: Basis, fit: _Solution) -> None:
    starts, inverses = basis.starts, basis.inverses
    for j in range(len(starts) - 1):
        first, k = starts[j], starts[j + 1] - starts[j]
        for a in range(k):
            fit.coef[first + a] = along = 0.0
            for b in range(a + 1):
                along += inverses[first + a, b] * basis.gram[basis.places[first + b], j]
            for b in range(a + 1):
                fit.coef[first + b] += inverses[first + a, b] * along


@leaf_inline
def _subtract_fit(basis: Basis, coef: Floats, rows: Floats, count: int, out: Floats) -> None:
    """Each response less its fitted part, in the panel or, as that is linear, in its Gram matrix."""
    for j in range(len(out)):
        for i in range(0, count, LANES):
            left = load(rows, (j, i))
            for d in range(np.uint64(basis.starts[j]), np.uint64(basis.starts[j + 1])):
                left -= coef[d] * load(rows, (basis.places[d], i))
            store(out, (j, i), left)


@leaf_inline
def _products_from_gram(basis: Basis, fit: _Solution) -> bool:
    """E′E from `fit.cross`, with no pass over the rows. False if too many of its digits cancel."""
    starts, places, m = basis.starts, basis.places, len(fit.products)
    for j in range(m):
        for i in range(j + 1):
            value = fit.cross[i, j]
            for a in range(starts[j], starts[j + 1]):
                value -= fit.coef[a] * fit.cross[i, places[a]]
            fit.products[j, i] = fit.factor[j, i] = value
    cholesky(fit.factor, m, GRAM_TOLERANCE)
    for j in range(m):
        cancelled = basis.gram[j, j]
        for a in range(starts[j], starts[j + 1]):
            cancelled += fit.coef[a] ** 2 * basis.gram[places[a], places[a]]
        if not MAX_INFLATION * fit.factor[j, j] ** 2 > cancelled:
            return False
    return True


@leaf_inline
def _add_residuals(basis: Basis, fit: _Solution, start: int, count: int, residuals: Floats) -> None:
    """The residuals of the panel's rows, and their share of E′E."""
    errors = basis.errors
    _subtract_fit(basis, fit.coef, basis.panel, count, errors)
    for j in range(len(errors)):
        own = residuals[j, start:]
        for i in range(count):
            own[i] = errors[j, i]
    if start == 0:
        clear(fit.products)
    add_gram(errors, len(errors), padded(count), basis.raw[-1], fit.products)


@leaf_inline
def _covariance(basis: Basis, products: Floats, n: int, geomean: bool, sigma: Floats) -> None:
    starts = basis.starts
    for j in range(len(sigma)):
        if products[j, j] <= EXACT_FIT * (basis.gram[j, j] + n * basis.centres[2, j] ** 2):
            for i in range(len(sigma)):
                products[max(i, j), min(i, j)] = 0.0
    for j in range(len(sigma)):
        for i in range(j + 1):
            left = (n - starts[i + 1] + starts[i]) * (n - starts[j + 1] + starts[j])
            sigma[i, j] = sigma[j, i] = products[j, i] / (math.sqrt(left) if geomean else n)


@leaf_inline
def _gls_step(basis: Basis, fit: _Solution) -> int:
    """From least squares to GLS, with Σ factored in `fit.factor`: solve [σⁱʲ Zᵢ′Zⱼ] δ = [Σⱼ σⁱʲ Zᵢ′eⱼ]."""
    starts, places, (coef, root, normal, line, cross, _, factor, precision) = basis.starts, basis.places, fit
    m, q = len(factor), starts[-1]
    cholesky_inverse(factor, m, precision)
    for j in range(m):
        for a in range(starts[j], starts[j + 1]):
            line[a], products, own = 0.0, basis.gram[places[a]], root[a]
            for i in range(m):
                line[a] += precision[j, i] * cross[i, places[a]]
            for i in range(j + 1):
                for b in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                    own[b] = precision[j, i] * products[np.uint64(places[b])]
    if cholesky(root, q, GRAM_TOLERANCE) < q:
        return SINGULAR
    invert_lower(root, q, normal)
    for a in range(q):
        along = dot(normal[a], line, a + 1)
        for b in range(q):
            coef[b] += normal[a, b] * along
            root[b, a] = normal[a, b]
    return OK


@leaf_inline
def _least_squares_root(basis: Basis, fit: _Solution, linked: bool) -> None:
    """Each equation's own covariance, under the variances in `fit.factor`. Equations that are `linked` have
    the same regressors, so that GLS is least squares, with root L ⊗ R⁻¹ for the L in `fit.factor`."""
    starts = basis.starts
    for j in range(len(starts) - 1):
        for a in range(starts[j], starts[j + 1]):
            own = fit.root[a]
            own.fill(0.0)
            for i in range(0 if linked else j, j + 1):
                scale = fit.factor[j, i] if linked else math.sqrt(fit.factor[j, j])
                for b in range(np.uint64(starts[i] + a - starts[j]), np.uint64(starts[i + 1])):
                    own[b] = scale * basis.inverses[b, np.uint64(a - starts[j])]


@leaf_inline
def _publish(basis: Basis, mode: int, fit: _Solution, coef: Floats, vcov: Floats) -> None:
    """The coefficients and their variances, which is all that a round of the search reads."""
    q, chosen, root = basis.starts[-1], basis.chosen, fit.root
    for a in range(q):
        root[a, q] = fit.coef[a]
    to_original(basis, mode, root, q + 1)
    clear(vcov)
    for a in range(q):
        coef[chosen[a]], vcov[chosen[a], chosen[a]] = root[a, q], dot(root[a], root[a], q)
    for j in range(len(basis.starts) - 1):
        if basis.intercepts[j] >= 0:
            coef[chosen[basis.starts[j] + basis.intercepts[j]]] += basis.centres[2, j]


@leaf_inline
def _publish_covariances(basis: Basis, root: Floats, linked: bool, vcov: Floats) -> None:
    starts, chosen = basis.starts, basis.chosen
    for j in range(len(starts) - 1):
        first, stop = (0, starts[j + 1]) if linked else (starts[j], starts[-1])  # its rows are 0 elsewhere
        for a in range(starts[j], starts[j + 1]):
            for b in range(a):
                covariance = dot(root[a][first:], root[b][first:], stop - first)
                vcov[chosen[a], chosen[b]] = vcov[chosen[b], chosen[a]] = covariance


@leaf_inline
def _drop_insignificant(
    critical: Floats, basis: Basis, coef: Floats, vcov: Floats, free: NDArray[np.bool_]
) -> bool:
    dropped, starts = False, basis.starts
    for j in range(len(starts) - 1):
        for a in basis.chosen[starts[j] : starts[j + 1]]:
            if abs(coef[a]) < critical[starts[j + 1] - starts[j]] * math.sqrt(vcov[a, a]):
                free[a], dropped = False, True
    return dropped


@merged
def _fit_system(
    X: Regressors, Y: Floats, system: System, basis: Basis, fit: _Solution, out: Estimates, r: int
) -> int:
    (n, m), free, coef, vcov, sigma = Y.shape, out.free[r], out.coef[r], out.vcov[r], out.sigma[r]
    mode, last = plain_int(UNBUILT), False
    for done in range(system.rounds + 1):
        coef.fill(0.0)
        status, mode = build_basis(X, Y, system.columns, system.edges, free, basis, coef, mode)
        if status != OK:
            return status
        _least_squares(basis, fit)
        linked = system.fgls and same_regressors(basis)
        for step in range(2):  # least squares, then the estimate
            if step == 1:
                for j in range(m):
                    for i in range(m):
                        fit.factor[j, i] = out.sigma_used[r, j, i] = sigma[j, i]
                if system.fgls and cholesky(fit.factor, m, GRAM_TOLERANCE) < m:
                    return SINGULAR
                if linked or not system.fgls:
                    _least_squares_root(basis, fit, linked)
                elif _gls_step(basis, fit) != OK:
                    return SINGULAR
                _publish(basis, mode, fit, coef, vcov)
                last = done == system.rounds or not _drop_insignificant(
                    system.critical, basis, coef, vcov, free
                )
                if last:
                    _publish_covariances(basis, fit.root, linked, vcov)
                elif linked and done == 0:  # the residuals are still those of least squares
                    continue
            if system.fgls and not last:
                _subtract_fit(basis, fit.coef, basis.gram, len(basis.gram), fit.cross)
            # A later round of GLS goes on from the last Σ, and OLS has its Σ after the first step.
            if (step == 0 and done > 0) if system.fgls else step == 1:
                continue
            known = system.fgls and not last and _products_from_gram(basis, fit)
            for start in range(0, 0 if known else n, PANEL_ROWS):
                count = min(n - start, PANEL_ROWS)
                if n > PANEL_ROWS:
                    load_rows(X, Y, basis, mode, start, count)
                _add_residuals(basis, fit, start, count, out.residuals[r])
            _covariance(basis, fit.products, n, system.geomean, sigma)
        if last:
            break
    cholesky(fit.products, m, GRAM_TOLERANCE)
    out.loglik[r] = -0.5 * n * m * (math.log(2 * math.pi / n) + 1)
    for j in range(m):
        out.loglik[r] -= n * np.log(fit.products[j, j])
    return OK


@leaf
def _fit_range(
    table: NDArray[np.int64],
    Y: Floats,
    system: System,
    basis: Basis,
    fit: _Solution,
    out: Estimates,
    start: int,
    stop: int,
) -> None:
    for r in range(start, stop):
        X = Regressors(table, r, Y.shape[1])
        out.status[r] = _fit_system(X, Y[row_index(Y, r)], system, basis, fit, out, r)


@kernel
def fit_located(
    table: NDArray[np.int64], Y: Floats, system: System, out: Estimates, start: int, stop: int
) -> None:
    """As `fit_systems`, for an X that is the matrices in a table from `locate`."""
    (_, n, m), size = Y.shape, len(system.columns)
    basis = new_basis(n, table[-1, STOP], size, m, len(system.critical) - 1)
    large, small = np.empty((2 * size + 2, size + 1)), np.empty((3, m, m))
    cross = np.empty((m, basis.gram.shape[1]))
    fit = _Solution(large[-1], large[:size], large[size:], large[-2], cross, small[0], small[1], small[2])
    _fit_range(table, Y, system, basis, fit, out, start, stop)


@kernel
def fit_systems(X: Floats, Y: Floats, system: System, out: Estimates, start: int, stop: int) -> None:
    """Fit data sets `start:stop` of the C-ordered X and Y, either of which may hold just one for all."""
    if not X.flags.c_contiguous:
        raise ValueError("X must be C-ordered")
    fit_located(locate((X,)), Y, system, out, start, stop)
