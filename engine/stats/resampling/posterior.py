"""Posterior and posterior-predictive draws for y ~ N(X coef, σ² / weights)."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcstudy.numeric.jit import kernel
from mcstudy.random import BlockGenerator, Rng, resolve, stream_keys
from mcstudy.stats.arrays import Floats, as_floats, one_of, require, row
from mcstudy.stats.options import whole_number
from mcstudy.stats.resampling.arguments import check_options, read_regression
from mcstudy.stats.resampling.draws import draw_normals
from mcstudy.stats.resampling.evaluation import require_room
from mcstudy.stats.resampling.whitening import Whitened, whiten


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws: `coef` has shape (..., draws, p) and `sigma2` (..., draws)."""

    coef: Floats
    sigma2: Floats
    labels: tuple[str, ...] | None
    _weighted: bool
    _coding: Any

    @property
    def status(self) -> Any:
        """0, or 1 for a data set with bad values or no posterior."""
        return np.isnan(self.sigma2[..., 0]).astype(int)

    def predict(self, X: Any, weights: Any = None, rng: Rng = None) -> Floats:
        """A new response for each draw and each row of X, or of a table after a formula: (..., draws, m)."""
        if weights is None and np.any(self._weighted):
            raise ValueError("a weighted regression's predictions need the new rows' weights")
        weights = as_floats(
            "weights", X[weights] if isinstance(weights, str) else 1 if weights is None else weights
        )
        X = as_floats("X", X if self._coding is None else self._coding.matrix(X))
        leading, p = self.sigma2.shape[:-1], self.coef.shape[-1]
        if X.ndim < 2 or X.shape[-1] != p or weights.shape[-1:] not in ((), X.shape[-2:-1]):
            raise ValueError(
                f"X needs {p} columns and a weight a row, but the shapes are {X.shape}, {weights.shape}"
            )
        if not leading:
            require("X", X, np.isfinite(X), "finite")
            require("weights", weights, weights > 0, "positive")
        require_room("the number of draws or rows", self.sigma2.size * X.shape[-2])
        means = np.nan_to_num(self.coef) @ X.mT
        noise = _normals(resolve(rng), means.shape[:-2], means.shape[-2:]).reshape(means.shape)
        noise *= np.sqrt(self.sigma2)[..., None]
        noise /= np.sqrt(np.atleast_1d(np.where(weights > 0, weights, np.nan)))[..., None, :]
        return np.add(means, noise, out=means)


def wls_posterior(
    X: Any,
    y: Any,
    weights: Any = None,
    draws: int = 10_000,
    rng: Rng = None,
    *,
    method: str = "gibbs",
    prior_mean: Any = None,
    prior_sd: Any = None,
    prior_shape: float | None = None,
    prior_rate: float | None = None,
    burn_in: int | None = None,
) -> Posterior:
    """Draw the coefficients and σ² of a weighted regression, given as for `wls`.

    "gibbs" takes independent priors coef ~ N(`prior_mean`, `prior_sd`²) and 1/σ² ~ Gamma(`prior_shape`,
    `prior_rate`), by default flat in coef and log σ². The large-sample approximations take no prior:
    "normal" is normal in (coef, log σ²) with the inverse Fisher information as covariance, and
    "normal_gamma" draws σ² instead from an independent gamma with mean s² and variance 2s⁴/df.
    """
    draws, source = whole_number("draws", draws, 1), resolve(rng)
    prior = {
        "prior_mean": prior_mean,
        "prior_sd": prior_sd,
        "prior_shape": prior_shape,
        "prior_rate": prior_rate,
    }
    if one_of("method", method, ("gibbs", "normal", "normal_gamma")) != "gibbs":
        check_options("method", method, (), **prior, burn_in=burn_in)
    model, data = (X, y) if isinstance(X, str) else ("wls", (X, y))
    block, problem = read_regression(data, model, weights, source)
    leading, p = block.leading, problem.X.shape[2]
    steps = draws + (
        whole_number("burn_in", 200 if burn_in is None else burn_in, 0) if method == "gibbs" else 0
    )
    require_room("draws", math.prod(leading) * steps * (p + 1))
    distinct = math.prod(problem.leading)
    fit = whiten(*(np.broadcast_to(array, (distinct, *array.shape[1:])) for array in block.arrays))
    fit, coding = fit.unshifted(problem.shift), problem.coding
    if problem.shift is not None and coding:
        coding = replace(coding, origins={})

    with np.errstate(all="ignore"):
        if method == "gibbs":
            transform, normals, sigma2 = _gibbs(fit, source, leading, steps, *_read_prior(p, **prior))
            normals, sigma2 = normals[:, -draws:], sigma2[:, -draws:]
        else:
            s2, df = fit.sigma2[:, None], fit.df[:, None]
            transform, normals = fit.transform * np.sqrt(s2)[..., None], _normals(source, leading, (draws, p))
            if method == "normal":
                sigma2 = s2 * np.exp(np.sqrt(2 / df) * _normals(source, leading, (draws,)))
            else:
                sigma2 = s2 * 2 / df * _gammas(source, leading, fit.df / 2, draws)
        coef = normals @ transform.mT
        coef += fit.coef[:, None]
    if not leading and np.isnan(sigma2[0, 0]):
        raise ValueError(
            "wls_posterior needs more rows than coefficients, and values whose squares are finite"
        )
    shape = (*leading, draws)
    return Posterior(coef.reshape(*shape, p), sigma2.reshape(shape), problem.names, block.weighted, coding)


def _read_prior(p: int, **given: Any) -> list[Floats]:
    if given["prior_mean"] is not None and given["prior_sd"] is None:
        raise ValueError("prior_mean needs a prior_sd")
    prior = []
    for name, value in given.items():
        array = as_floats(name, (np.inf if name == "prior_sd" else 0) if value is None else value)
        of_coef = name in ("prior_mean", "prior_sd")
        if array.shape not in ((), (p,) if of_coef else ()):
            raise ValueError(
                f"{name} must be a number{f' or {p} numbers' * of_coef}, but has shape {array.shape}"
            )
        if name == "prior_sd":
            require(name, array, array > 0, "positive")
        else:
            require(
                name,
                array,
                np.isfinite(array) & (of_coef | (array >= 0)),
                "finite" + ", 0 or more" * (not of_coef),
            )
        prior.append(array)
    return prior


def _gibbs(
    fit: Whitened,
    source: Any,
    leading: tuple[int, ...],
    steps: int,
    mean: Floats,
    sd: Floats,
    shape: Floats,
    rate: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Chains in coordinates that make the likelihood and the prior diagonal, so that a step costs O(p).

    Returns the map from there to the coefficients' distance from the fit, the chains, and their σ².
    """
    p, kept = fit.coef.shape[1], ~fit.aliased
    left, singular, right = np.linalg.svd(np.nan_to_num(fit.transform / np.broadcast_to(sd, p)[:, None]))
    pull = singular * (np.where(kept, (mean - fit.coef) / sd, 0)[:, None] @ left)[:, 0]
    # An aliased column's coordinate has no likelihood, and must not add to the residual sum of squares.
    counted = (np.square(right) * kept[:, None]).sum(axis=2)
    n = np.count_nonzero(fit.root_weights, axis=1)
    chains, sigma2 = _normals(source, leading, (steps, p)), _gammas(source, leading, shape + n / 2, steps)
    run_chains(singular**2, pull, counted, rate + fit.sigma2 * fit.df / 2, fit.sigma2, chains, sigma2)
    return fit.transform @ right.mT, chains, sigma2


@kernel
def run_chains(
    precision: Floats,
    pull: Floats,
    counted: Floats,
    rate: Floats,
    start: Floats,
    chains: Floats,
    sigma2: Floats,
) -> None:
    """Turn standard normals in `chains`, and standard gammas in `sigma2`, into Gibbs draws."""
    for r in range(len(chains)):
        variance, own_precision, own_pull, own_counted = (
            row(start, r),
            row(precision, r),
            row(pull, r),
            row(counted, r),
        )
        for step in range(chains.shape[1]):
            squares = 0.0
            for j in range(chains.shape[2]):
                spread = variance / (1 + own_precision[j] * variance)
                chains[r, step, j] = drawn = spread * own_pull[j] + math.sqrt(spread) * chains[r, step, j]
                squares += own_counted[j] * drawn * drawn
            sigma2[r, step] = variance = (row(rate, r) + squares / 2) / sigma2[r, step]


def _normals(source: Any, leading: tuple[int, ...], shape: tuple[int, ...]) -> Floats:
    out = np.empty((math.prod(leading), math.prod(shape)))
    draw_normals(stream_keys(source, leading), 0, out[:, None])
    return out.reshape(len(out), *shape)


def _gammas(source: Any, leading: tuple[int, ...], shapes: Floats, count: int) -> Floats:
    """`count` standard gammas for each data set. One without a fit gets any, as its σ² is NaN already."""
    shapes = np.broadcast_to(np.where(shapes > 0, shapes, 1.0), math.prod(leading)).reshape(*leading, 1)
    size = (*leading[isinstance(source, BlockGenerator) :], count)
    return np.ascontiguousarray(source.standard_gamma(shapes, size)).reshape(-1, count)
