"""A bootstrap's result, and its intervals."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mcstudy.stats.arrays import Floats, as_floats, one_of
from mcstudy.stats.resampling import intervals
from mcstudy.stats.resampling.intervals import BootstrapInterval

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """`replicates` has an axis of resamples between the leading axes and the statistic's own.

    A failed resample is NaN there, is counted in `failures`, and is left out of everything else.
    """

    estimate: Any
    replicates: Floats
    estimate_se: Any = None
    replicate_se: Floats | None = None
    labels: tuple[str, ...] | None = None
    _own_axes: tuple[str, ...] = ()  # an entry for each axis of the statistic; a number would be stacked
    _accelerations: Any = None  # for each data set, a function that returns it

    @classmethod
    def from_replicates(
        cls,
        estimate: Any,
        replicates: Any,
        *,
        influence: Any = None,
        estimate_se: Any = None,
        replicate_se: Any = None,
    ) -> Bootstrap:
        """For replicates of a number, made elsewhere. BCa needs `influence`; studentizing, both SEs."""
        estimate, replicates = as_floats("estimate", estimate), as_floats("replicates", replicates)
        if (estimate_se is None) != (replicate_se is None):
            raise ValueError("estimate_se and replicate_se must be given together")
        if replicates.shape[:-1] != estimate.shape or replicates.shape[-1:] < (2,):
            raise ValueError(
                f"replicates must have shape {estimate.shape} + (2 or more,), not {replicates.shape}"
            )
        accelerations = None
        if influence is not None:
            values = intervals.acceleration_from(_shaped("influence", influence, (*estimate.shape, -1)))
            accelerations = functions_by_row(
                [Deferred(np.array, each) for each in values.flat], estimate.shape
            )
        if estimate_se is not None:
            estimate_se = _shaped("estimate_se", estimate_se, estimate.shape)[()]
            replicate_se = _shaped("replicate_se", replicate_se, replicates.shape)
        replicates = np.where(np.isfinite(replicates), replicates, np.nan)
        return cls(estimate[()], replicates, estimate_se, replicate_se, _accelerations=accelerations)

    @property
    def _axes(self) -> int:
        return len(self._own_axes)

    def _last(self, values: Floats) -> Floats:
        return np.moveaxis(values, -1 - self._axes, -1) if self._axes else values

    @property
    def se(self) -> Any:
        return intervals.mean_and_sd(self._last(self.replicates))[1][()]

    @property
    def bias(self) -> Any:
        return (intervals.mean_and_sd(self._last(self.replicates))[0] - self.estimate)[()]

    @property
    def failures(self) -> Any:
        return np.isnan(self.replicates).all(axis=tuple(range(-self._axes, 0))).sum(axis=-1)

    @property
    def status(self) -> Any:
        """0, or 1 for a data set with bad values or on which the statistic is undefined."""
        return np.isnan(self.estimate).all(axis=tuple(range(-self._axes, 0))).astype(int)

    @property
    def z0(self) -> Any:
        """BCa's bias correction."""
        return intervals.bias_correction(self._last(self.replicates), np.asarray(self.estimate))[()]

    @property
    def acceleration(self) -> Any:
        """BCa's acceleration. The jackknife behind it runs when it is first needed."""
        if self._accelerations is None:
            raise ValueError("BCa needs influence values: pass influence= to from_replicates")
        values = np.array([_call(each) for each in np.ravel(self._accelerations)])
        return values.reshape(np.shape(self.estimate))[()]

    def interval(
        self, method: str = "bca", level: float = 0.95, *, interpolation: str = "normal"
    ) -> BootstrapInterval:
        """`method` is "normal", "basic", "percentile", "studentized" or "bca".

        Quantiles are order statistic (B + 1)α, interpolated on the normal scale as in R's `boot.ci`;
        `interpolation="linear"` gives NumPy's rule.
        """
        one_of("method", method, intervals.METHODS)
        one_of("interpolation", interpolation, intervals.INTERPOLATIONS)
        if not (isinstance(level, float | np.floating) and 0 < level < 1):
            raise ValueError(f"level must lie between 0 and 1, not {level!r}")
        tails = np.array([(1 - level) / 2, (1 + level) / 2])
        replicates, estimate = self._last(self.replicates), np.asarray(self.estimate)
        if method == "normal":
            return intervals.normal(replicates, estimate, tails)
        if method == "percentile":
            return intervals.percentile(replicates, tails, interpolation)
        if method == "basic":
            return intervals.basic(replicates, estimate, tails, interpolation)
        if method == "bca":
            return intervals.bca(replicates, estimate, np.asarray(self.acceleration), tails, interpolation)
        if self.replicate_se is None:
            raise ValueError(
                "a studentized interval needs each resample's SE: pass studentize=True to bootstrap"
            )
        errors, se = self._last(self.replicate_se), np.asarray(self.estimate_se)
        return intervals.studentized(replicates, errors, estimate, se, tails, interpolation)

    def select(self, component: int | str) -> Bootstrap:
        """The bootstrap of one value of a vector statistic, by position or label."""
        if self._axes != 1:
            raise ValueError("select needs a statistic that is a vector")
        size = self.replicates.shape[-1]
        one_of("component", component, [*(self.labels or ()), *range(size), *range(-size, 0)])
        index = (self.labels or ()).index(component) if isinstance(component, str) else component
        arrays = {
            name: getattr(self, name) for name in ("estimate", "replicates", "estimate_se", "replicate_se")
        }
        chosen = {name: array[..., index][()] for name, array in arrays.items() if array is not None}
        late = functions_by_row(
            [Deferred(_call, each, index) for each in np.ravel(self._accelerations)],
            np.shape(self._accelerations),
        )
        return replace(self, **chosen, labels=None, _own_axes=(), _accelerations=late)

    def table(self, method: str = "bca", level: float = 0.95) -> pd.DataFrame:
        """A row for each value of one data set's statistic."""
        import pandas as pd

        if np.ndim(self.estimate) > self._axes:
            raise ValueError("table describes one data set, not a block")
        lower, upper = self.interval(method, level)
        columns = {
            "estimate": self.estimate,
            "bias": self.bias,
            "se": self.se,
            "lower": lower,
            "upper": upper,
        }
        return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()}, index=self.labels)

    def __repr__(self) -> str:
        resamples, leading = self.replicates.shape[-1 - self._axes], self.replicates.shape[: -1 - self._axes]
        shown = f"{math.prod(leading)} data sets" if leading else f"estimate={self.estimate}, se={self.se}"
        return f"Bootstrap({shown}, resamples={resamples}, failures={self.failures.sum()})"


class Deferred(partial[Any]):
    """A value to compute when it is needed. Like a cache, it takes no part in comparing results."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Deferred)


def functions_by_row(functions: list[Deferred], leading: tuple[int, ...]) -> Any:
    """As an array, which a study can slice and stack by replication like any other field."""
    return np.fromiter(functions, object, len(functions)).reshape(leading)


def _call(function: Any, component: Any = ...) -> Any:
    # Stacking wraps each function in an array without axes.
    return np.asarray(function).item()()[component]


def _shaped(name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    array = as_floats(name, value)
    if array.ndim != len(shape) or any(
        want not in (got, -1) for got, want in zip(array.shape, shape, strict=True)
    ):
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}".replace("-1", "n"))
    return array
