"""The measures that are smooth functions of means (Morris, White & Crowther 2019, table 6)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.analysis import quantities as row
from mcstudy.analysis.linearized import Floats, Linearized, independent_error
from mcstudy.analysis.moments import Moments, Variable
from mcstudy.analysis.quantities import INTERVALS, Source
from mcstudy.rows import IDENTITY_COLUMNS, MEASURED_OUTPUTS, TRUTH_COLUMNS


@dataclass(frozen=True)
class Inputs:
    """Variables that are averaged over the same rows. With `squared`, so is the square of the first."""

    sources: tuple[Source, ...]
    squared: bool = False

    @property
    def squares(self) -> list[bool]:
        return [self.squared] + [False] * (len(self.sources) - 1)


@dataclass(frozen=True)
class Measure:
    """`formula` takes the variables of the first of `alternatives` that a cell has rows for.

    A measure that needs whole cells has `prepare`, which turns those variables into the formula's.
    """

    formula: Callable[..., Linearized]
    alternatives: tuple[Inputs, ...]
    columns: tuple[str, ...]
    binomial: bool = False
    normal_mcse: Callable[..., Floats] | None = None  # where normal theory gives another answer
    prepare: Callable[..., list[Floats]] | None = None

    def mcse(self, estimate: Linearized, variables: Sequence[Variable], normal: bool) -> Floats:
        if normal and self.normal_mcse:
            return self.normal_mcse(*variables)
        return variables[0].moments.mcse(estimate, self.binomial)


@dataclass(frozen=True)
class Estimates:
    """A measure in every cell. The value is NaN where no row supports it."""

    value: Floats
    mcse: Floats
    count: Floats
    units: Floats  # independent draws: replications, or groups

    @classmethod
    def empty(cls, cells: int) -> Estimates:
        return cls(*np.full((2, cells), np.nan), *np.zeros((2, cells)))

    @classmethod
    def of(cls, value: Floats, mcse: Floats, moments: Moments) -> Estimates:
        return cls(value, mcse, moments.count, moments.units)

    @property
    def supported(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.value) & (self.count > 0)

    def take(self, cells: Any) -> Estimates:
        return Estimates(*(own[cells] for own in vars(self).values()))

    def put(self, cells: Any, other: Estimates) -> None:
        for name, own in vars(self).items():
            own[cells] = getattr(other, name)

    def or_else(self, other: Estimates) -> Estimates:
        """With `other` in the cells that have no rows."""
        return Estimates(*(np.where(self.count > 0, own, getattr(other, n)) for n, own in vars(self).items()))


def truth_error(size: Variable) -> Linearized | float:
    return 0.0 if size.is_zero else independent_error("truth", size.mean.value)


def _mean(x: Variable) -> Linearized:
    return x.mean


def _variance(x: Variable, *_: Variable) -> Linearized:
    return x.variance


def _sd(x: Variable, *_: Variable) -> Linearized:
    return x.variance.sqrt()


def _bias(error: Variable, truth: Variable, truth_mcse: Variable) -> Linearized:
    return error.mean - truth_error(truth_mcse)


def _relative_bias(error: Variable, truth: Variable, truth_mcse: Variable) -> Linearized:
    return 100 * (_bias(error, truth, truth_mcse) / (truth.mean + truth_error(truth_mcse)))


def _mse(error: Variable, truth: Variable, truth_mcse: Variable) -> Linearized:
    return error.mean_square - truth_error(truth_mcse) * 2 * error.mean.value


def _relative_error(error: Variable, squared_se: Variable) -> Linearized:
    return 100 * ((squared_se.mean / error.variance).sqrt() - 1)


def _coverage(covers: Variable, truth_effect: Variable) -> Linearized:
    return covers.mean + truth_error(truth_effect)


def _normal_variance_mcse(x: Variable, *_: Variable) -> Floats:
    return x.variance.value * np.sqrt(2 / (x.moments.count - 1))


def _normal_sd_mcse(x: Variable, *_: Variable) -> Floats:
    return np.sqrt(x.variance.value / (2 * (x.moments.count - 1)))


def _normal_relative_error_mcse(error: Variable, squared_se: Variable) -> Floats:
    model = squared_se.mean
    relative_variance = (error.moments.mcse(model) / (2 * model.value)) ** 2 + 0.5 / (error.moments.count - 1)
    return 100 * np.sqrt(model.value / error.variance.value * relative_variance)


def _column(name: str) -> tuple[Inputs]:
    return (Inputs((name,), squared=True),)


def mean_of(column: str) -> Measure:
    return Measure(_mean, _column(column), (column,))


def sd_of(column: str) -> Measure:
    return Measure(_sd, _column(column), (column,), normal_mcse=_normal_sd_mcse)


ERROR_COLUMNS = ("estimate", *TRUTH_COLUMNS)
INTERVAL_COLUMNS = ("estimate", "se", "df", "lower", "upper")

_ERROR = (Inputs((row.error, "truth", row.truth_mcse), squared=True),)
# Spread is that of the errors, so that MSE = bias² + variance also when the truth varies by row.
_SPREAD = (*_ERROR, *_column("estimate"))
_SPREAD_AND_SE = tuple(Inputs((spread.sources[0], row.squared_se), squared=True) for spread in _SPREAD)
_COVERS = tuple(Inputs((interval.covers, interval.truth_effect)) for interval in INTERVALS)
_WIDTHS = tuple(Inputs((interval.width,)) for interval in INTERVALS)
_TESTS = (Inputs(("reject",)), Inputs((row.small_p_value,)), *(Inputs((i.rejects,)) for i in INTERVALS))

SMOOTH_MEASURES = {
    "mean_estimate": Measure(_mean, (Inputs(("estimate",)),), ("estimate",)),
    "bias": Measure(_bias, _ERROR, ERROR_COLUMNS),
    "relative_bias_pct": Measure(_relative_bias, _ERROR, ERROR_COLUMNS),
    "variance": Measure(_variance, _SPREAD, ERROR_COLUMNS, normal_mcse=_normal_variance_mcse),
    "empirical_se": Measure(_sd, _SPREAD, ERROR_COLUMNS, normal_mcse=_normal_sd_mcse),
    "mse": Measure(_mse, _ERROR, ERROR_COLUMNS),
    "rmse": Measure(lambda *variables: _mse(*variables).sqrt(), _ERROR, ERROR_COLUMNS),
    "model_se": Measure(lambda se: se.mean_square.sqrt(), _column("se"), ("se",)),
    "mean_se": mean_of("se"),
    "relative_error_model_se_pct": Measure(
        _relative_error, _SPREAD_AND_SE, (*ERROR_COLUMNS, "se"), normal_mcse=_normal_relative_error_mcse
    ),
    "coverage": Measure(_coverage, _COVERS, INTERVAL_COLUMNS + TRUTH_COLUMNS, binomial=True),
    "width": Measure(_mean, _WIDTHS, INTERVAL_COLUMNS),
    "rejection": Measure(_mean, _TESTS, MEASURED_OUTPUTS, binomial=True),
    "failure_rate": Measure(_mean, (Inputs((row.failure,)),), (), binomial=True),
}


def other_outputs(columns: Sequence[str]) -> list[str]:
    """The columns that feed no named measure."""
    return [name for name in columns if name not in IDENTITY_COLUMNS + MEASURED_OUTPUTS + TRUTH_COLUMNS]
