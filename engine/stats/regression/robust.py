"""Giving a block of fits leverages, or robust standard errors."""

import math
from typing import Any

import numpy as np

from mcstudy.numeric.jit import kernel, leaf, leaf_reduction
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, as_block, as_floats, one_of, row, row_index
from mcstudy.stats.regression.core import workspace, workspace_in, workspace_size
from mcstudy.stats.regression.factored import standard_errors
from mcstudy.stats.regression.fits import CENTRE, DF, INTERCEPT, INVERSE, RANK, STATUS, N
from mcstudy.stats.regression.inputs import ABSENT, Problem
from mcstudy.stats.regression.panels import clear, dot
from mcstudy.stats.regression.sandwich import cluster_meat, leverage_into, row_meat, sandwich_root
from mcstudy.stats.regression.shared import robust_shared, shares_design
from mcstudy.stats.regression.stacked import robust_stacked
from mcstudy.stats.regression.stacks import Rows, worth_stacking
from mcstudy.stats.regression.status import BAD_VALUES, FULL_LEVERAGE, NO_RESIDUAL_DF, OK, failed

# The power of 1 - leverage that divides squared residuals, and whether a small-sample factor follows.
ROBUST = {
    "HC0": (0, False),
    "HC1": (0, True),
    "HC2": (1, False),
    "HC3": (2, False),
    "CR0": (0, False),
    "CR1": (0, True),
}
_COVARIANCES = ("classical", *ROBUST)


def covariance_name(cov: str | None, clustered: bool) -> str:
    if cov is None:
        return "CR1" if clustered else "classical"
    if (one_of("cov", cov, _COVARIANCES)[:2] == "CR") != clustered:
        raise ValueError(f"cov={cov!r} {'cannot use' if clustered else 'needs'} cluster; CR0 and CR1 use it")
    return cov


def make_robust(
    cov: str,
    problem: Problem,
    w: Floats,
    residuals: Floats,
    basis: Floats,
    coef: Floats,
    se: Floats,
    totals: Floats,
    needs_roots: bool = False,
) -> Floats | None:
    """Overwrite `se`, and the status and df in `totals`. Returns the covariances' roots.

    Fits of one design get their standard errors far sooner than the roots, which are then None unless
    `needs_roots`.
    """
    X, clusters, in_block = problem.X, problem.vectors.get("cluster", ABSENT), bool(problem.leading)
    (rows, n), p, labels = residuals.shape, coef.shape[1], clusters.shape[1]
    kind, fitted, roots = (
        ROBUST[cov],
        (as_floats("", residuals), as_floats("", basis)),
        np.empty((rows, p, p)),
    )
    shared = in_block and not (labels or needs_roots) and shares_design(rows, X, w)

    def work(start: int, stop: int) -> None:
        if shared:
            left = robust_shared(start, stop, *kind, X, w, *fitted, totals, se)
        elif in_block and worth_stacking(n, p) and not labels:
            left = robust_stacked(start, stop, *kind, X, w, *fitted, totals, se, roots)
        else:
            left = np.arange(start, stop)
        if len(left):
            spare = (np.empty(workspace_size(n, p)), np.empty((labels + 1, p)), np.empty(labels + 1))
            _robust_rows(left, *kind, X, w, clusters, *fitted, coef, se, totals, roots, *spare)

    in_threads(work, rows, n * p * 0.05 if shared else 50 + n * p * (0.5 + 0.03 * p))
    return None if shared else roots


@leaf_reduction
def _robust_rows(rows: Rows, power: int, corrected: bool, *arrays: Floats) -> None:
    X, w, clusters, residuals, basis, coef, se, totals, roots, memory, scores, present = arrays
    space = workspace_in(memory, X.shape[1], X.shape[2])
    for r in rows:
        design, weights, labels = X[row_index(X, r)], w[row_index(w, r)], clusters[row_index(clusters, r)]
        centre, inverse, status = basis[r, CENTRE], basis[r, INVERSE:], totals[r, STATUS]
        used, rank, intercept = totals[r, N], totals[r, RANK], int(totals[r, INTERCEPT])
        groups, isolated, units, factor = 0, 0, used, np.nan
        for label in labels:
            groups, status = (max(groups, int(label) + 1), status) if label == label else (groups, BAD_VALUES)
        clear(space.factor)
        if failed(status):
            coef[r].fill(np.nan)
        elif groups:
            units = cluster_meat(
                design, weights, residuals[r], centre, inverse, labels, scores[:groups], present, space
            )
            totals[r, DF] = units - 1
        else:
            isolated = row_meat(design, weights, residuals[r], centre, inverse, power, space)
        if used > rank and units > 1 and not failed(status):
            factor = units / (units - 1) * (used - 1) / (used - rank) if corrected else 1.0
        sandwich_root(space.factor, inverse, math.sqrt(factor), roots[r])
        standard_errors(roots[r], centre, intercept, 1.0, coef[r], se[r])
        if isolated:
            _blank_dependent(inverse, centre, intercept, space.centred_coef, se[r])
        totals[r, STATUS] = status or (
            NO_RESIDUAL_DF if factor != factor else FULL_LEVERAGE if isolated else OK
        )


@leaf
def _blank_dependent(inverse: Floats, centre: Floats, intercept: int, isolated: Floats, se: Floats) -> None:
    """Set to NaN the standard errors of the coefficients that rest on a row of leverage 1."""
    for j in range(len(se)):
        pull = norm = 0.0
        for k in range(len(se)):
            direction = inverse[k, j] - (dot(inverse[k], centre, len(se)) if j == intercept else 0.0)
            pull, norm = pull + direction * isolated[k], norm + direction * direction
        if pull * pull > 1e-14 * norm:
            se[j] = np.nan


def leverages(X: Floats, w: Floats | None, basis: Floats, rank: Any) -> Floats:
    leading, (X, basis, w) = as_block(X=(X, 2), basis=(basis, 2), w=(ABSENT[0] if w is None else w, 1))
    _, n, p = X.shape
    out = np.empty((len(basis), n))
    in_threads(lambda start, stop: _leverage_rows(start, stop, X, w, basis, out), len(out), n * p * p * 0.1)
    out = out.reshape(*leading, n)
    if (np.abs(out.sum(axis=-1) - rank) > 1e-5).any():  # the hat matrix's trace is its rank
        raise ValueError("X or the weights have been changed since the fit; fit a copy of them")
    return out


@kernel
def _leverage_rows(start: int, stop: int, X: Floats, w: Floats, basis: Floats, out: Floats) -> None:
    space = workspace(X.shape[1], X.shape[2])
    for r in range(start, stop):
        centre, inverse = basis[r, CENTRE], basis[r, INVERSE:]
        leverage_into(row(X, r), row(w, r), centre, inverse, space.panel, out[r])
