"""Giving each resample its own standard error."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mcstudy.stats.arrays import Floats
from mcstudy.stats.options import whole_number
from mcstudy.stats.resampling.arguments import try_function
from mcstudy.stats.resampling.draws import other_keys
from mcstudy.stats.resampling.evaluation import replicate, require_room
from mcstudy.stats.resampling.intervals import mean_and_sd
from mcstudy.stats.resampling.sample import Block, Sample
from mcstudy.stats.resampling.schemes import Scheme
from mcstudy.stats.resampling.statistic import Function, Statistic

_INNER_RESAMPLES = 100


class WithErrors(Statistic):
    """A statistic's values, followed by `errors(sample, values)`."""

    def __init__(self, plain: Statistic, errors: Callable[[Sample, Floats], Floats]) -> None:
        self.plain, self.errors, self.takes_any_data = plain, errors, plain.takes_any_data

    def direct(self, sample: Sample) -> Floats:
        values = self.plain.estimate(sample)
        return np.hstack([values, self.errors(sample, values)])


def with_standard_errors(
    plain: Statistic, how: Any, block: Block, scheme: str, clustered: bool, make_scheme: Callable[..., Scheme]
) -> Statistic:
    """`how` is the `studentize` argument of `bootstrap`."""
    if not how:
        return plain
    if callable(how):
        like = (
            (plain.tables, plain.vectorized, plain.cluster_column)
            if isinstance(plain, Function)
            else ([], False, None)
        )
        function = try_function(Function(how, *like), block)
        if function.shape != plain.shape:
            raise ValueError(
                f"studentize must return the statistic's shape {plain.shape}, not {function.shape}"
            )
        return WithErrors(plain, lambda sample, _: function.estimate(sample))
    if how is True or isinstance(how, str):
        if by_formula := plain.with_se(None if how is True else how, scheme, clustered):
            return by_formula
        how = _INNER_RESAMPLES
    return WithErrors(
        plain, partial(_inner_bootstrap, plain, make_scheme, whole_number("studentize", how, 2))
    )


def _inner_bootstrap(
    plain: Statistic, make_scheme: Callable[..., Scheme], resamples: int, sample: Sample, values: Floats
) -> Floats:
    assert sample.keys is not None
    require_room("studentize", values.size * resamples)
    scheme = make_scheme(sample, other_keys(sample.keys, 2**40), resamples)
    return mean_and_sd(replicate(plain, scheme, np.isfinite(values), plain.size))[1]
