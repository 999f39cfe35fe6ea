"""A parametric bootstrap that draws a new design for each group of resamples."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcstudy.random import Rng, resolve, stream_keys
from mcstudy.stats.arrays import Floats, require
from mcstudy.stats.options import whole_number
from mcstudy.stats.resampling import evaluation
from mcstudy.stats.resampling.arguments import read_statistic
from mcstudy.stats.resampling.intervals import mean_and_sd
from mcstudy.stats.resampling.sample import Arrays, Sample
from mcstudy.stats.resampling.schemes import NormalErrors


@dataclass(frozen=True, eq=False)
class TwoLevelBootstrap:
    """`replicates` has axes of designs and of their resamples. `se`² is about `between`² + `within`².

    `mcse`, the Monte Carlo error of `mean`, comes from the designs, as their resamples are dependent.
    """

    estimate: Any
    replicates: Floats
    mean: Any
    mcse: Any
    se: Any
    between: Any
    within: Any
    failures: Any
    labels: tuple[str, ...] | None


def two_level_bootstrap(
    data: Any,
    statistic: str | Callable[..., Any],
    outer: int = 100,
    inner: int = 100,
    rng: Rng = None,
    *,
    design: Callable[[np.random.Generator], Any] | None = None,
    weights: Any = None,
    vectorized: bool = False,
) -> TwoLevelBootstrap:
    """Draw `outer` designs and, for each, `inner` responses from the fitted normal regression.

    `data` and `statistic` are as for `bootstrap` with scheme="parametric". `design(rng)` returns a new X,
    or (X, weights) for weighted data; by default the data's own rows are resampled.
    """
    outer, inner, source = whole_number("outer", outer, 2), whole_number("inner", inner, 2), resolve(rng)
    block, chosen = read_statistic(
        data, statistic, source, weights=weights, vectorized=vectorized, regression=True, shift=design is None
    )
    count, k = math.prod(block.leading), chosen.size
    evaluation.require_room("outer or inner", count * k * outer * inner)
    estimate, values = np.empty((count, k)), np.full((count, k, outer, inner), np.nan)
    keys = stream_keys(source, block.leading)
    for part, sample in block.samples():
        estimate[part] = evaluation.estimates(chosen, sample)
        if not block.leading:
            evaluation.require_estimate(estimate)
        fit, step = sample.fit, evaluation.at_once(sample)
        for r in np.flatnonzero(np.isfinite(fit.sigma2)).tolist():
            at = part.start + r
            generator, wanted = np.random.default_rng(keys[at]), ~np.isnan(estimate[at])
            for start in range(0, outer, step):
                size = min(step, outer - start)
                designs = _designs(sample, r, size, design, generator)
                sigma2 = fit.sigma2[r].repeat(size)
                scheme = NormalErrors(designs, stream_keys(generator, (size,)), inner, sigma2=sigma2)
                found = evaluation.replicate(chosen, scheme, np.tile(wanted, (size, 1)), k)
                values[at, :, start : start + size] = found.swapaxes(0, 1)
    failures = np.isnan(values).all(axis=1).sum(axis=(1, 2)).reshape(block.leading)[()]
    if not block.leading:
        evaluation.report_failures(failures, outer * inner, "resamples", chosen.first_error)
    shape = block.leading + chosen.shape
    mean, mcse, se, between, within = (array.reshape(shape)[()] for array in _decompose(values))
    replicates = np.moveaxis(values, 1, 3).reshape(*block.leading, outer, inner, *chosen.shape)
    return TwoLevelBootstrap(
        estimate.reshape(shape)[()], replicates, mean, mcse, se, between, within, failures, chosen.labels
    )


def _designs(sample: Sample, r: int, count: int, design: Any, rng: np.random.Generator) -> Sample:
    """New designs for data set r, with the fitted means as their responses."""
    if design is None:
        X, _, *weights = sample.take(r, rng.integers(sample.n, size=(count, sample.n)))
    else:
        X, *weights = _checked([design(rng) for _ in range(count)], sample.arrays)
    return Sample((X, X @ np.nan_to_num(sample.fit.coef[r]), *weights))


def _checked(made: list[Any], like: Arrays) -> list[Floats]:
    parts = [each if isinstance(each, tuple) else (each,) for each in made]
    X, *weights = (np.array(column, float) for column in zip(*parts, strict=True))
    if len(weights) != len(like) - 2 or X.ndim != 3 or X.shape[2] != like[0].shape[2]:
        form = "(X, weights)" if len(like) == 3 else "X"
        raise ValueError(
            f"design must return {form} with {like[0].shape[2]} columns, but X has shape {X.shape[1:]}"
        )
    require("design's X", X, np.isfinite(X), "finite")
    for each in weights:
        if each.shape != X.shape[:2]:
            raise ValueError(f"design's X has {X.shape[1]} rows, but its weights have shape {each.shape[1:]}")
        require("design's weights", each, np.isfinite(each) & (each > 0), "positive")
    return [X, *weights]


def _decompose(values: Floats) -> tuple[Floats, ...]:
    """The mean, its Monte Carlo error, and the total, between and within SDs of a one-way ANOVA."""
    mean, total = mean_and_sd(values.reshape(*values.shape[:2], math.prod(values.shape[2:])))
    means, spreads = mean_and_sd(values)
    sizes = (~np.isnan(values)).sum(axis=-1)
    groups, n = (sizes > 0).sum(axis=-1), sizes.sum(axis=-1)
    with np.errstate(all="ignore"):
        unit = np.where(total > 0, total, 1)  # keeps the squares in range
        within = np.nansum((sizes - 1) * (spreads / unit[..., None]) ** 2, axis=-1) / (n - groups)
        gaps = (means - mean[..., None]) / unit[..., None]
        among = np.nansum(sizes * gaps**2, axis=-1) / (groups - 1)
        between = (among - within) * (groups - 1) / (n - (sizes**2).sum(axis=-1) / n)
        mcse = np.sqrt(np.nansum((sizes * gaps) ** 2, axis=-1) * groups / (groups - 1)) / n
        return (
            mean,
            unit * mcse,
            total,
            unit * np.sqrt(np.maximum(between, 0)),
            np.where(n > 0, unit * np.sqrt(np.abs(within)), np.nan),
        )
