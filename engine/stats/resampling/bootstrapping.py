"""The bootstrap."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mcstudy.random import Rng, resolve, stream_keys
from mcstudy.stats.arrays import one_of
from mcstudy.stats.options import whole_number
from mcstudy.stats.resampling import evaluation, schemes
from mcstudy.stats.resampling.arguments import check_options, column_or_labels, read_statistic
from mcstudy.stats.resampling.leave_out import LateAcceleration
from mcstudy.stats.resampling.results import Bootstrap, Deferred, functions_by_row
from mcstudy.stats.resampling.sample import Sample
from mcstudy.stats.resampling.schemes import BLOCK_SCHEMES, REGRESSION_SCHEMES, Scheme
from mcstudy.stats.resampling.studentizing import with_standard_errors

_OPTIONS = {
    "pairs": ("strata", "clusters"),
    "residual": ("strata",),
    "x_and_residual": ("strata",),
    "wild": ("clusters", "multipliers"),
    "parametric": (),
    **dict.fromkeys(BLOCK_SCHEMES, ("block_length",)),
}


def bootstrap(
    data: Any,
    statistic: str | Callable[..., Any],
    resamples: int = 9999,
    rng: Rng = None,
    *,
    scheme: str | Callable[..., Any] = "pairs",
    strata: Any = None,
    clusters: Any = None,
    block_length: int | None = None,
    multipliers: str | None = None,
    studentize: bool | int | str | Callable[..., Any] = False,
    weights: Any = None,
    axis: int | None = None,
    vectorized: bool = False,
) -> Bootstrap:
    """Resample `data`, and evaluate `statistic` on each resample.

    `statistic` is "mean", "median", "variance", "sd", "correlation", "wls", a formula, or a function.
    `data` is an array, a tuple of the statistic's arguments such as (X, y, weights), or a DataFrame. A
    function's arguments have their rows on `axis`: by default 0, or 1 in a block of replications; it must
    be given if all are matrices. A `vectorized` function gets many resamples at once, on a new first axis.

    `scheme` is "pairs" (rows or `clusters`, within any `strata`); "residual", "x_and_residual", "wild"
    or "parametric" for a regression; "block", "moving_block" or "stationary", with a `block_length`, for
    a series; or a function `simulate(rng, *data)` that returns new data.

    `studentize` keeps each resample's standard error, for the studentized interval: True for the
    default, a covariance's name, a function like `statistic`, or a number of inner resamples.

    >>> lower, upper = bootstrap([3.1, 4.7, 2.2, 8.9, 5.0], "mean", rng=1).interval("bca")
    """
    resamples, source = whole_number("resamples", resamples, 1), resolve(rng)
    name = "simulate" if callable(scheme) else one_of("scheme", scheme, _OPTIONS)
    options = {
        "strata": strata,
        "clusters": clusters,
        "block_length": block_length,
        "multipliers": multipliers,
    }
    check_options("scheme", name, _OPTIONS.get(name, ()), **options)
    block, plain = read_statistic(
        data,
        statistic,
        source,
        weights=weights,
        clusters=clusters,
        axis=axis,
        vectorized=vectorized,
        regression=name in REGRESSION_SCHEMES,
        as_arrays=callable(scheme),
        shift=not (callable(scheme) or callable(studentize)),
    )
    if name in BLOCK_SCHEMES:
        block_length = whole_number("block_length", block_length, 1, block.n - 1)
    make_scheme = _scheme_maker(scheme, block_length, multipliers)
    full = with_standard_errors(plain, studentize, block, name, clusters is not None, make_scheme)
    count, k = math.prod(block.leading), plain.size
    width = k if full is plain else 2 * k
    evaluation.require_room("resamples", count * width * resamples)

    keys = stream_keys(source, block.leading)
    estimate, values = np.empty((count, width)), np.empty((count, width, resamples))
    accelerations: list[Deferred] = []
    labels = column_or_labels(data, "strata", strata), column_or_labels(data, "clusters", clusters)
    for part, sample in block.samples(*labels, keys):
        estimate[part] = own = evaluation.estimates(full, sample)
        if not block.leading:
            evaluation.require_estimate(own[:, :k])
            _require_variation(sample, name)
        with np.errstate(all="ignore"):
            drawing = make_scheme(sample, keys[part], resamples)
        found = evaluation.replicate(full, drawing, ~np.isnan(own[:, :k]), width)
        if len(sample) == count:
            values = found
        else:
            values[part] = found
        late = LateAcceleration(plain, sample, own[:, :k], block_length)
        accelerations += map(Deferred, [late.of] * len(sample), range(len(sample)))

    one, each = block.leading + plain.shape, (*block.leading, resamples, *plain.shape)
    result = Bootstrap(
        estimate[:, :k].reshape(one)[()],
        values[:, :k].mT.reshape(each),
        estimate[:, k:].reshape(one)[()] if studentize else None,
        values[:, k:].mT.reshape(each) if studentize else None,
        plain.labels,
        ("value",) * len(plain.shape),
        functions_by_row(accelerations, block.leading),
    )
    if not block.leading and np.isnan(values).any():
        evaluation.report_failures(result.failures, resamples, "resamples", plain.first_error)
    return result


def _scheme_maker(scheme: Any, block_length: Any, multipliers: str | None) -> Callable[..., Scheme]:
    if callable(scheme):
        return partial(schemes.Simulated, simulate=scheme)
    if scheme in BLOCK_SCHEMES:
        return partial(schemes.Blocks, kind=scheme, length=block_length)
    if scheme == "wild":
        kind = one_of(
            "multipliers", "rademacher" if multipliers is None else multipliers, schemes.MULTIPLIERS
        )
        return partial(schemes.Wild, multipliers=kind)
    if scheme in ("residual", "x_and_residual"):
        return partial(schemes.Residuals, with_rows=scheme == "x_and_residual")
    return schemes.NormalErrors if scheme == "parametric" else schemes.Pairs


def _require_variation(sample: Sample, scheme: str) -> None:
    sample.require_choice()
    if scheme in REGRESSION_SCHEMES and np.isnan(sample.fit.df[0]):
        raise ValueError(f"scheme={scheme!r} needs more rows than coefficients, but has {sample.n} rows")
