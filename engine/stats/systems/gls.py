"""Least squares, one-step feasible GLS and the significance search, for one system of equations.

The steps are inlined: passing a `Basis` copies a hundred words, which a small fit would notice.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel, leaf, leaf_inline, merged
from mcstudy.numeric.lanes import LANES, load, store
from mcstudy.stats.arrays import Floats, row_index
from mcstudy.stats.regression.panels import PANEL_ROWS, add_gram, clear, dot, padded
from mcstudy.stats.regression.triangular import GRAM_TOLERANCE, cholesky, cholesky_inverse, invert_lower
from mcstudy.stats.systems.basis import (
    OK,
    SINGULAR,
    Basis,
    build_basis,
    load_rows,
    new_basis,
    product,
    to_original,
)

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
def _subtract_fit(basis: Basis, fit: _Solution, start: int, count: int, residuals: Floats) -> None:
    """The residuals of the panel's rows, and their share of E′E."""
    panel, errors = basis.panel, basis.errors
    for j in range(len(errors)):
        for i in range(0, count, LANES):
            left = load(panel, (j, i))
            for d in range(np.uint64(basis.starts[j]), np.uint64(basis.starts[j + 1])):
                left -= fit.coef[d] * load(panel, (basis.places[d], i))
            store(errors, (j, i), left)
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
    """Move from least squares to GLS under the Σ in `fit.factor`: solve [σⁱʲ Zᵢ′Zⱼ] δ = [Σⱼ σⁱʲ Zᵢ′eⱼ]."""
    starts, places, gram, (coef, root, normal, line, _, factor, precision) = (
        basis.starts,
        basis.places,
        basis.gram,
        fit,
    )
    m, q = len(factor), starts[-1]
    if cholesky(factor, m, GRAM_TOLERANCE) < m:
        return SINGULAR
    cholesky_inverse(factor, m, precision)
    for j in range(m):
        for a in range(starts[j], starts[j + 1]):
            line[a] = 0.0
            for i in range(m):
                with_residuals = gram[places[a], i]
                for b in range(starts[i], starts[i + 1]):
                    cross = product(gram, places[a], places[b])
                    with_residuals -= cross * coef[b]
                    root[a, b] = precision[j, i] * cross
                line[a] += precision[j, i] * with_residuals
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
def _separate_root(basis: Basis, fit: _Solution) -> None:
    """Each equation's own least-squares covariance, under the variances in `fit.factor`."""
    starts = basis.starts
    for j in range(len(starts) - 1):
        for a in range(starts[j], starts[j + 1]):
            fit.root[a].fill(0.0)
            for b in range(starts[j], starts[j + 1]):
                fit.root[a, b] = math.sqrt(fit.factor[j, j]) * basis.inverses[b, a - starts[j]]


@leaf_inline
def _publish(basis: Basis, mode: int, fit: _Solution, coef: Floats, vcov: Floats) -> None:
    q, chosen, root = basis.starts[-1], basis.chosen, fit.root
    for a in range(q):
        root[a, q] = fit.coef[a]
    to_original(basis, mode, root, q + 1)
    for a in range(len(coef) if q < len(coef) else 0):
        vcov[a].fill(0.0)
    for a in range(q):
        coef[chosen[a]] = root[a, q]
        for b in range(a + 1):
            vcov[chosen[a], chosen[b]] = vcov[chosen[b], chosen[a]] = dot(root[a], root[b], q)
    for j in range(len(basis.starts) - 1):
        if basis.intercepts[j] >= 0:
            coef[chosen[basis.starts[j] + basis.intercepts[j]]] += basis.centres[2, j]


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
    X: Floats, Y: Floats, system: System, basis: Basis, fit: _Solution, out: Estimates, r: int
) -> int:
    (n, m), free, coef, sigma = Y.shape, out.free[r], out.coef[r], out.sigma[r]
    for done in range(system.rounds + 1):
        coef.fill(0.0)
        status, mode = build_basis(X, Y, system.columns, system.edges, free, basis, coef)
        if status != OK:
            return status
        _least_squares(basis, fit)
        # A later round of GLS goes on from the last Σ, and needs no least-squares residuals.
        for step in range(1 if done and system.fgls else 0, 2):
            if step == 1:
                for j in range(m):
                    for i in range(m):
                        fit.factor[j, i] = out.sigma_used[r, j, i] = sigma[j, i]
                if not system.fgls:
                    _separate_root(basis, fit)
                    break
                if _gls_step(basis, fit) != OK:
                    return SINGULAR
            for start in range(0, n, PANEL_ROWS):
                count = min(n - start, PANEL_ROWS)
                if n > PANEL_ROWS:
                    load_rows(X, Y, basis, mode, start, count)
                _subtract_fit(basis, fit, start, count, out.residuals[r])
            _covariance(basis, fit.products, n, system.geomean, sigma)
        _publish(basis, mode, fit, coef, out.vcov[r])
        if done == system.rounds or not _drop_insignificant(system.critical, basis, coef, out.vcov[r], free):
            break
    cholesky(fit.products, m, GRAM_TOLERANCE)
    out.loglik[r] = -0.5 * n * m * (math.log(2 * math.pi / n) + 1)
    for j in range(m):
        out.loglik[r] -= n * np.log(fit.products[j, j])
    return OK


@leaf
def _fit_range(
    X: Floats, Y: Floats, system: System, basis: Basis, fit: _Solution, out: Estimates, start: int, stop: int
) -> None:
    for r in range(start, stop):
        out.status[r] = _fit_system(X[row_index(X, r)], Y[row_index(Y, r)], system, basis, fit, out, r)


@kernel
def fit_systems(X: Floats, Y: Floats, system: System, out: Estimates, start: int, stop: int) -> None:
    """Fit data sets `start:stop` of X and Y, either of which may hold just one for all."""
    (_, n, m), size = Y.shape, len(system.columns)
    basis = new_basis(n, X.shape[2], size, m, len(system.critical) - 1)
    large, small = np.empty((2 * size + 2, size + 1)), np.empty((3, m, m))
    fit = _Solution(large[-1], large[:size], large[size:], large[-2], small[0], small[1], small[2])
    _fit_range(X, Y, system, basis, fit, out, start, stop)
