"""Giving a block of fits leverages, or robust standard errors."""

import math
from typing import Any

import numpy as np

from mcstudy.numeric.jit import kernel
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, as_block, one_of, row
from mcstudy.stats.regression.core import standard_errors, workspace
from mcstudy.stats.regression.fits import CENTRE, DF, INTERCEPT, INVERSE, RANK, STATUS, N
from mcstudy.stats.regression.inputs import ABSENT
from mcstudy.stats.regression.sandwich import leverage_into, sandwich_root
from mcstudy.stats.regression.status import BAD_VALUES, FULL_LEVERAGE, NO_RESIDUAL_DF, OK, failed

# The power of 1 - leverage that divides squared residuals, and whether a small-sample factor follows.
_ROBUST = {
    "HC0": (0, False),
    "HC1": (0, True),
    "HC2": (1, False),
    "HC3": (2, False),
    "CR0": (0, False),
    "CR1": (0, True),
}


def covariance_name(cov: str | None, clustered: bool) -> str:
    if cov is None:
        return "CR1" if clustered else "classical"
    if (one_of("cov", cov, ("classical", *_ROBUST))[:2] == "CR") != clustered:
        raise ValueError(f"cov={cov!r} {'cannot use' if clustered else 'needs'} cluster; CR0 and CR1 use it")
    return cov


def make_robust(
    cov: str,
    X: Floats,
    w: Floats,
    clusters: Floats,
    residuals: Floats,
    basis: Floats,
    coef: Floats,
    se: Floats,
    totals: Floats,
) -> Floats:
    """Overwrite `se`, and the status and df in `totals`. Returns the covariances' roots."""
    (rows, n), p = residuals.shape, coef.shape[1]
    roots = np.empty((rows, p, p))
    arguments = (*_ROBUST[cov], X, w, clusters, residuals, basis, coef, se, totals, roots)
    in_threads(lambda start, stop: _robust_rows(start, stop, *arguments), rows, n * p * (0.5 + 0.1 * p))
    return roots


@kernel
def _robust_rows(
    start: int,
    stop: int,
    power: int,
    corrected: bool,
    X: Floats,
    w: Floats,
    clusters: Floats,
    residuals: Floats,
    basis: Floats,
    coef: Floats,
    se: Floats,
    totals: Floats,
    roots: Floats,
) -> None:
    _, n, p = X.shape
    space, meat = workspace(n, p), np.empty((p, p))
    for r in range(start, stop):
        centre, inverse, root, labels = basis[r, CENTRE], basis[r, INVERSE:], roots[r], row(clusters, r)
        used, rank, intercept = totals[r, N], totals[r, RANK], int(totals[r, INTERCEPT])
        for label in labels:
            if label != label:
                totals[r, STATUS] = BAD_VALUES
        factor, found = np.nan, 0
        if not failed(totals[r, STATUS]):
            data = (row(X, r), row(w, r), residuals[r], centre, inverse)
            found = sandwich_root(
                *data, power, labels, space.panel, space.line, meat, root, space.centred_coef
            )
            units = found if len(labels) else used
            if used > rank and units > 1:
                factor = units / (units - 1) * (used - 1) / (used - rank) if corrected else 1.0
            elif totals[r, STATUS] == OK:
                totals[r, STATUS] = NO_RESIDUAL_DF
            if len(labels):
                totals[r, DF] = found - 1
        for j in range(p):
            for k in range(p):
                root[j, k] *= math.sqrt(factor)
        standard_errors(root, centre, intercept, 1.0, coef[r], se[r])
        if power and found and totals[r, STATUS] == OK:
            totals[r, STATUS] = FULL_LEVERAGE
            for j in range(p):
                pull = norm = 0.0
                for k in range(p):
                    direction = inverse[k, j]
                    for i in range(p if j == intercept else 0):
                        direction -= inverse[k, i] * centre[i]
                    pull += direction * space.centred_coef[k]
                    norm += direction * direction
                if pull * pull > 1e-14 * norm:
                    se[r, j] = np.nan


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
