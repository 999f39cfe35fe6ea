"""Maximising a generalised linear model's likelihood, for one data set.

Newton's method uses the observed information, so probit and cloglog converge as fast as logit. A step
whose Gram matrix is ill-conditioned goes to the least-squares core.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from mcstudy.numeric.jit import leaf_reduction, merged, plain_bool, plain_int, reduction
from mcstudy.numeric.lanes import LANES, splat, store, to_cache_line
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression import links
from mcstudy.stats.regression.centring import find_intercept, guess_centre
from mcstudy.stats.regression.core import (
    Workspace,
    factor_if_accurate,
    fit_into,
    workspace_in,
    workspace_size,
)
from mcstudy.stats.regression.factored import solve_centred, standard_errors
from mcstudy.stats.regression.panels import (
    PANEL_ROWS,
    add_design_gram,
    clear,
    combine,
    dot,
    load_panel,
    padded,
    read_only,
)
from mcstudy.stats.regression.status import (
    BAD_VALUES,
    NO_ROWS,
    NOT_CONVERGED,
    NOT_COUNTS,
    OK,
    SEPARATED,
    failed,
)

# What a fit leaves in `rows`: y as a proportion of the trials, weights times trials, the linear
# predictor, the mean, and the working weights and residuals.
RESPONSE, PRIOR, ETA, MEAN, WEIGHT, RESIDUAL, SPARE, ROWS = range(8)

MAX_ITERATIONS = 100
_LAST_STEP = 1e-5  # in η; the error left after a Newton step is about its square
_NO_GAIN = 1e-9  # in deviance, as a share of one row's weight
_STALLS = 4  # steps in a row that move η but gain nothing: the estimates are running off to infinity


class Scratch(NamedTuple):
    space: Workspace
    panel: Floats  # of the centred design; a short design stays there from step to step
    centre: Floats
    beta: Floats  # the coefficients of the centred design
    step: Floats


class Estimate(NamedTuple):
    status: int
    n: int
    rank: int
    intercept: int
    deviance: float
    pearson: float
    iterations: int


@register_jitable
def scratch_size(n: int, p: int) -> int:
    return (p + 1) * (padded(min(n, PANEL_ROWS)) + 3) + LANES + workspace_size(n, p)


@merged
def scratch_in(memory: Floats, n: int, p: int) -> Scratch:
    length, size = padded(min(n, PANEL_ROWS)), p + 1
    memory = memory[to_cache_line(memory) :]
    panel, rest = memory[: size * length].reshape(size, length), memory[size * length :]
    space = workspace_in(rest[3 * size :], n, p)
    return Scratch(space, panel, rest[:size], rest[size : size + p], rest[2 * size : 2 * size + p])


@reduction
def maximum_likelihood(X: Floats, y: Floats, w: Floats, link: int) -> tuple[Floats, Floats, Estimate]:
    """Coefficients, standard errors at dispersion 1, and the `Estimate`. An empty `w` means 1."""
    n, p = X.shape
    coef, se, rows = np.empty(p), np.empty(p), np.empty((ROWS, n))
    scratch, design, weights = (
        scratch_in(np.empty(scratch_size(n, p)), n, p),
        np.ascontiguousarray(X),
        read_only(w),
    )
    absent = weights[:0]
    estimate = glm_into(
        read_only(design), read_only(y), weights, absent, absent, link, MAX_ITERATIONS, scratch, rows, coef
    )
    standard_errors(scratch.space.inverse, scratch.space.centre, estimate.intercept, 1.0, coef, se)
    return coef, se, estimate


@merged
def glm_into(
    X: Floats,
    y: Floats,
    w: Floats,
    trials: Floats,
    offset: Floats,
    link: int,
    max_iterations: int,
    scratch: Scratch,
    rows: Floats,
    coef: Floats,
) -> Estimate:
    """Fill `rows`, `coef` and, as a least-squares fit would, `scratch.space`. Empty vectors are absent."""
    n, p = X.shape
    space, _, centre, beta, step = scratch
    status, used, weight, typical = _prepare(y, w, trials, offset, link, rows)
    saturated = links.start(link, rows[RESPONSE], rows[PRIOR], typical, rows[ETA])
    intercept, prior = find_intercept(X, plain_int(1)), read_only(rows[PRIOR])
    guess_centre(X, prior, prior, intercept, centre)
    unit = weight / max(used, 1) * (typical if link == links.LOG else 1.0)
    for j in range(p):
        beta[j] = step[j] = 0.0
    deviance = gain = np.inf
    rank = full_rank = stalls = iterations = 0
    done = halved = plain_bool(False)
    while not failed(status):
        moved, loglik = _sweep(X, offset, intercept, link, iterations > 0, done, scratch, rows)
        if iterations and not done:
            stalls = stalls + 1 if gain < _NO_GAIN * unit else 0
            done = not (moved or halved)
            if not done and (stalls >= _STALLS or iterations >= max_iterations):
                status, done = SEPARATED if stalls >= _STALLS else NOT_CONVERGED, True
            if done and link != links.LOGIT and link != links.LOG:
                continue  # once more, for the expected information; with a canonical link it is the observed
        latest = 2 * (saturated - loglik)
        halved = iterations > 0 and not latest < deviance + 1e-10 * (deviance + unit * used)
        if halved and not done:
            for j in range(p):
                step[j] /= 2
                beta[j] -= step[j]
            iterations += 1
            continue
        deviance = latest if iterations else np.inf
        failure, rank = _solve(X, intercept, scratch, rows, coef)
        status, full_rank = failure or status, max(rank, full_rank)
        if done:
            break
        gain, iterations = dot(space.factor[p], space.factor[p], p), iterations + 1
        for j in range(p):
            beta[j] += step[j]
    if failed(status):
        for j in range(p):
            coef[j] = space.centred_coef[j] = np.nan
        for i in range(n):
            rows[ETA, i] = rows[MEAN, i] = np.nan
        return Estimate(status, used, 0, -1, np.nan, np.nan, iterations)
    for j in range(p):
        if rank < full_rank and beta[j] and not space.factor[j, j]:
            # The rows that told this column from the others have lost all their weight.
            status, space.factor[j, j], space.inverse[j, j] = SEPARATED, 1e-100, 1e100
        coef[j], space.centred_coef[j] = beta[j] if space.factor[j, j] else np.nan, beta[j]
    if intercept >= 0:
        coef[intercept] -= dot(centre, beta, p)
        for j in range(p):
            space.centred_coef[intercept] += (space.centre[j] - centre[j]) * beta[j]
    pearson = 0.0
    for i in range(n):
        pearson += rows[WEIGHT, i] * rows[RESIDUAL, i] * rows[RESIDUAL, i]
    return Estimate(status, used, full_rank, intercept, max(deviance, 0.0), pearson, iterations)


@leaf_reduction
def _prepare(
    y: Floats, w: Floats, trials: Floats, offset: Floats, link: int, rows: Floats
) -> tuple[int, int, float, float]:
    """Check and copy the data. Returns a status, the rows used, their total weight and the mean of y."""
    bad = fractions = used = 0
    weight = events = 0.0
    for i in range(len(y)):
        given, size = w[i] if len(w) else 1.0, trials[i] if len(trials) else 1.0
        shift = offset[i] if len(offset) else 0.0
        count, prior = y[i], given * size
        valid = (count >= 0) & (given >= 0) & (count + prior + abs(shift) < np.inf)
        bad += not (valid & ((link == links.LOG) | (count <= size)))
        whole = (abs(count - np.rint(count)) < 1e-3) | (abs(given * count - np.rint(given * count)) < 1e-3)
        fractions, used = fractions + (not whole), used + (prior > 0)
        rows[RESPONSE, i], rows[PRIOR, i] = count / size if size else 0.0, prior
        weight, events = weight + prior, events + given * count
    status = BAD_VALUES if bad else NO_ROWS if not used else NOT_COUNTS if fractions else OK
    return status, used, weight, events / weight if events > 0 else 1.0


@leaf_reduction
def _sweep(
    X: Floats,
    offsets: Floats,
    intercept: int,
    link: int,
    started: bool,
    expected: bool,
    scratch: Scratch,
    rows: Floats,
) -> tuple[int, float]:
    """Update `rows` and the Gram matrix of the next step, panel by panel, so that the design is read once.

    Returns the rows where η moved by more than a last step, and the log-likelihood's kernel.
    """
    space, panel, centre, beta, _ = scratch
    n, p, line, weights, moved, loglik = rows.shape[1], len(beta), space.line, space.weights, 0, 0.0
    clear(space.factor)
    for start in range(0, n, PANEL_ROWS):
        count = min(n - start, PANEL_ROWS)
        if n > PANEL_ROWS or not started:  # cheaper than keeping a copy of a long design
            load_panel(X, start, count, centre, panel)
        y, prior, offset = rows[RESPONSE, start : start + count], rows[PRIOR, start:], offsets[start:]
        eta, weight, residual = rows[ETA, start:], rows[WEIGHT, start:], rows[RESIDUAL, start:]
        if started:
            combine(panel, p, count, beta, line)
            for i in range(count):
                value = line[i] + offset[i] if len(offset) else line[i]
                moved += (prior[i] > 0) & (not abs(value - eta[i]) < _LAST_STEP * (1 + abs(value) / 32))
                eta[i] = value
        loglik += links.evaluate(link, expected, y, prior, eta, rows[MEAN, start:], weight, residual)
        for i in range(0 if started else count):  # the starting values are not of the form X beta
            residual[i] += eta[i] - offset[i] if len(offset) else eta[i]
        store(weights, (padded(count) - LANES,), splat(0.0))
        store(panel, (p, padded(count) - LANES), splat(0.0))
        for i in range(count):
            weights[i], panel[p, i] = weight[i], residual[i]
        add_design_gram(panel, p + 1, padded(count), weights, intercept, X[start + count :], space.factor)
    return moved, loglik


@merged
def _solve(X: Floats, intercept: int, scratch: Scratch, rows: Floats, coef: Floats) -> tuple[int, int]:
    """Regress the working residuals on the design, into `scratch.step`. Returns a status and the rank.

    `coef` is used as spare memory.
    """
    (space, _, centre, _, step), p = scratch, len(coef)
    for j in range(p + 1):
        space.centre[j] = centre[j] if j < p else 0.0
    if factor_if_accurate(space.factor, intercept, centre, space.inverse):
        solve_centred(space.factor[p], space.inverse, step)
        return OK, p
    solution = fit_into(X, read_only(rows[RESIDUAL]), read_only(rows[WEIGHT]), space, coef, rows[SPARE])
    for j in range(p):
        step[j] = space.centred_coef[j]
    for j in range(p + 1 if intercept >= 0 else 0):
        step[intercept] += (centre[j] - space.centre[j]) * space.centred_coef[j] if j < p else space.centre[p]
    return solution.status, solution.rank
