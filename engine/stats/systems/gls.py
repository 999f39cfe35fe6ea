"""Least squares and one-step feasible GLS for one system of equations.

Each equation is first fitted alone, which also gives an orthonormal basis Qⱼ of its regressors. GLS then
corrects those fits in the bases' coordinates, where its matrix [σⁱʲ Qᵢ′Qⱼ] is as well conditioned as Σ.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel, leaf
from mcstudy.stats.arrays import Floats, row
from mcstudy.stats.regression.core import fit_into, workspace
from mcstudy.stats.regression.panels import add_gram, dot
from mcstudy.stats.regression.triangular import GRAM_TOLERANCE, cholesky, cholesky_inverse, cholesky_solve
from mcstudy.stats.systems.merging import merged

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


class _Room(NamedTuple):
    starts: NDArray[np.int64]  # equation j has coordinates starts[j]:starts[j + 1]
    chosen: NDArray[np.int64]  # each coordinate's coefficient
    basis: Floats  # the Qⱼ′, one under another
    back: Floats  # row a turns its equation's coordinates into coefficient a
    shift: Floats  # GLS's correction, in coordinates
    spread: Floats  # its covariance
    normal: Floats
    factor: Floats
    precision: Floats
    line: Floats


@leaf
def _choose(system: System, out: Estimates, room: _Room) -> None:
    """Give each free coefficient a coordinate."""
    count = 0
    for j in range(len(system.edges) - 1):
        for a in range(system.edges[j], system.edges[j + 1]):
            room.chosen[count], room.shift[a], out.coef[a] = a, 0.0, 0.0
            count += out.free[a]
            for b in range(len(out.free)):
                room.back[a, b] = room.spread[a, b] = room.normal[a, b] = 0.0
        room.starts[j + 1] = count


@leaf
def _orthonormalise(
    X: Floats, centre: Floats, inverse: Floats, intercept: int, first: int, room: _Room
) -> None:
    """From an equation's least-squares factors, fill its rows of `basis` and `back`."""
    (n, k), basis, chosen = X.shape, room.basis, room.chosen
    for c in range(k):
        own = basis[first + c]
        for i in range(n):
            own[i] = X[i, c] - centre[c]
    for d in range(k - 1, -1, -1):
        own = basis[first + d]
        for i in range(n):
            own[i] *= inverse[d, d]
        for c in range(d):
            _add_multiple(own, inverse[d, c], basis[first + c])
        for c in range(k):
            room.back[chosen[first + c], d] = inverse[d, c]
        if intercept >= 0:
            room.back[chosen[first + intercept], d] -= dot(centre, inverse[d], k)


@leaf
def _add_multiple(target: Floats, multiple: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] += multiple * source[i]


@merged
def _fit_equations(X: Floats, Y: Floats, system: System, out: Estimates, room: _Room) -> int:
    """Least squares on each equation's free columns."""
    n, y, chosen = len(X), room.line, room.chosen
    for j in range(Y.shape[1]):
        first, k = room.starts[j], room.starts[j + 1] - room.starts[j]
        own, coef, space = np.empty((n, k)), np.empty(k), workspace(n, k)
        for i in range(n):
            y[i] = Y[i, j]
            for c in range(k):
                own[i, c] = X[i, system.columns[chosen[first + c]]]
        solution = fit_into(own, y, y[:0], space, coef, out.residuals[j])
        for c in range(k):
            out.coef[chosen[first + c]] = coef[c]
        if solution.status or solution.rank < k:
            return BAD_VALUES if solution.status else COLLINEAR
        if solution.rss <= EXACT_FIT * dot(y, y, n):
            for i in range(n):
                out.residuals[j, i] = 0.0
        _orthonormalise(own, space.centre, space.inverse, solution.intercept, first, room)
    return OK


@leaf
def _covariance(residuals: Floats, starts: NDArray[np.int64], geomean: bool, sigma: Floats) -> None:
    m, n = residuals.shape
    for i in range(m):
        for j in range(i + 1):
            divisor = (
                math.sqrt((n - starts[i + 1] + starts[i]) * (n - starts[j + 1] + starts[j])) if geomean else n
            )
            sigma[i, j] = sigma[j, i] = dot(residuals[i], residuals[j], n) / divisor


@leaf
def _gls_step(out: Estimates, room: _Room) -> int:
    """Correct the residuals under the Σ in `room.factor`, and set `shift` and `spread`."""
    starts, _, basis, _, shift, spread, normal, factor, precision, line = room
    (m, n), q = out.residuals.shape, starts[-1]
    if cholesky(factor, m, GRAM_TOLERANCE) < m:
        return SINGULAR
    cholesky_inverse(factor, m, precision)
    line.fill(1.0)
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


@leaf
def _to_coefficients(edges: NDArray[np.int64], out: Estimates, room: _Room) -> None:
    starts, back = room.starts, room.back
    for j in range(len(edges) - 1):
        for a in range(edges[j], edges[j + 1]):
            line = room.normal[0, : starts[j + 1]]
            line.fill(0.0)
            for d in range(starts[j + 1] - starts[j]):
                out.coef[a] += back[a, d] * room.shift[starts[j] + d]
                _add_multiple(line, back[a, d], room.spread[starts[j] + d])
            for i in range(j + 1):
                own = line[starts[i] : starts[i + 1]]
                for b in range(edges[i], edges[i + 1]):
                    out.vcov[a, b] = out.vcov[b, a] = dot(back[b], own, len(own))


@leaf
def _drop_insignificant(system: System, out: Estimates, starts: NDArray[np.int64]) -> bool:
    dropped = False
    for j in range(len(starts) - 1):
        critical = system.critical[starts[j + 1] - starts[j]]
        for a in range(system.edges[j], system.edges[j + 1]):
            if out.free[a] and abs(out.coef[a]) < critical * math.sqrt(out.vcov[a, a]):
                out.free[a], dropped = False, True
    return dropped


@merged
def _fit_system(X: Floats, Y: Floats, system: System, out: Estimates, room: _Room) -> int:
    (n, m), starts = Y.shape, room.starts
    for done in range(system.rounds + 1):
        _choose(system, out, room)
        status = _fit_equations(X, Y, system, out, room)
        if status != OK:
            return status
        if done == 0 or not system.fgls:  # a later round of GLS goes on from the last Σ
            _covariance(out.residuals, starts, system.geomean, out.sigma)
        for j in range(m):
            for i in range(m):
                room.factor[j, i] = out.sigma_used[j, i] = out.sigma[j, i]
            for a in range(starts[j], starts[j + 1]):
                room.spread[a, a] = out.sigma[j, j]
        if system.fgls:
            if _gls_step(out, room) != OK:
                return SINGULAR
            _covariance(out.residuals, starts, system.geomean, out.sigma)
        _to_coefficients(system.edges, out, room)
        if done == system.rounds or not _drop_insignificant(system, out, starts):
            break
    _covariance(out.residuals, starts, np.bool_(False), room.factor)
    cholesky(room.factor, m, GRAM_TOLERANCE)
    out.loglik[0] = -0.5 * n * m * (math.log(2 * math.pi) + 1)
    for j in range(m):
        out.loglik[0] -= n * np.log(room.factor[j, j])
    return OK


@kernel
def fit_systems(
    X: Floats, Y: Floats, system: System, block: Estimates, status: NDArray[np.int64], start: int, stop: int
) -> None:
    """Fit data sets `start:stop` of X and Y, either of which may hold just one for all.

    The arrays of `block` have a leading axis of data sets.
    """
    free, coef, vcov, residuals, sigma, sigma_used, loglik = block
    (_, n, m), size = Y.shape, free.shape[1]
    room = _Room(
        np.zeros(m + 1, np.int64),
        np.zeros(size, np.int64),
        np.empty((size, n)),
        np.empty((size, size)),
        np.empty(size),
        np.empty((size, size)),
        np.empty((size, size)),
        np.empty((m, m)),
        np.empty((m, m)),
        np.empty(n),
    )
    for r in range(start, stop):
        out = Estimates(free[r], coef[r], vcov[r], residuals[r], sigma[r], sigma_used[r], loglik[r])
        status[r] = _fit_system(row(X, r), row(Y, r), system, out, room)
