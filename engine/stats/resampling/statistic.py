"""What the resampling code asks of a statistic, and the statistic that a user's function makes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mcstudy.stats.arrays import Floats

if TYPE_CHECKING:
    from mcstudy.stats.resampling.sample import Sample
    from mcstudy.stats.resampling.schemes import Scheme


class Statistic:
    """Only `direct` is required. A shortcut gives NaN where it is unsure, and `direct` then decides."""

    shape: tuple[int, ...] = ()
    labels: tuple[str, ...] | None = None
    first_error: str | None = None
    takes_any_data = False  # else data that are not finite have no estimate

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def direct(self, sample: Sample) -> Floats:
        """Shape (data sets, values)."""
        raise NotImplementedError

    def estimate(self, sample: Sample) -> Floats:
        """As `direct`, for the original data."""
        return self.direct(sample)

    def replicates(self, scheme: Scheme) -> Floats | None:
        """A shortcut to all resamples' values, of shape (data sets, values, resamples)."""
        return None

    def changes(self, sample: Sample) -> Floats | None:
        """A shortcut to the change from leaving out each unit, of shape (data sets, values, units)."""
        return None

    def with_se(self, formula: str | None, scheme: str, clustered: bool) -> Statistic | None:
        """The statistic whose values are followed by their standard errors, if it has a formula."""
        if formula is not None:
            raise ValueError(f"studentize={formula!r} names a covariance, which only a regression has")
        return None


class Function(Statistic):
    """A user's function. `tables` holds the pandas arguments, whose arrays are then row positions.

    `cluster_column` names the first table's column of cluster labels.
    """

    takes_any_data = True

    def __init__(
        self,
        function: Callable[..., Any],
        tables: Sequence[Any],
        vectorized: bool,
        cluster_column: Any = None,
    ) -> None:
        self.function, self.tables, self.vectorized = function, tables, vectorized
        self.cluster_column, self.unchecked = cluster_column, vectorized
        self.call: Callable[..., Any] = (
            function if all(table is None for table in tables) else self._call_with_tables
        )

    def _call_with_tables(self, *arrays: Any, clusters: Any = None) -> Any:
        """Repeated rows and clusters are numbered afresh, or pandas would multiply or merge them."""
        arguments = restore_tables(self.tables, arrays)
        for table, argument in zip(self.tables, arguments, strict=True):
            if table is not None:
                argument.index = range(len(argument))
        if clusters is not None and arguments[0][self.cluster_column].nunique() <= clusters.max():
            arguments[0][self.cluster_column] = clusters
        return self.function(*arguments)

    def learn_shape(self, arrays: Sequence[Any]) -> Floats:
        """Try the function on one data set, letting its errors through."""
        result = self.call(*(array[None].copy() if self.vectorized else array.copy() for array in arrays))
        if isinstance(result, Mapping) or hasattr(result, "iloc"):
            self.labels = tuple(map(str, result.keys()))
        values = self._stack(result, 1) if self.vectorized else self._numbers([result])
        self.shape = values.shape[1:]
        return values

    def estimate(self, sample: Sample) -> Floats:
        return self.direct(replace(sample, arrays=tuple(array.copy() for array in sample.arrays)))

    def direct(self, sample: Sample) -> Floats:
        if self.unchecked and len(sample) > 1:
            self._require_separate_resamples(sample.arrays)
        if isinstance(self.cluster_column, str) and self.tables[0] is not None:
            return self._evaluate(sample.arrays, partial(self.call, clusters=sample.clusters))
        return self._evaluate(sample.arrays, self.call)

    def _require_separate_resamples(self, arrays: Sequence[Any]) -> None:
        """A forgotten `axis` keeps the right shape, but changes a value with its neighbours."""
        alone, again, among = (
            self._evaluate([array[:count].copy() for array in arrays], self.call) for count in (1, 1, 8)
        )
        self.unchecked = bool((among == among[0]).all())
        tolerance = 1e-4 * np.abs(among).max(axis=0) + 1e-12 * np.abs(among).max()
        if np.array_equal(alone, again) and (np.abs(alone[0] - among[0]) > tolerance).any():
            raise ValueError(
                f"a vectorized statistic gave {alone[0]} for a resample alone, but {among[0]} among others; "
                "does a mean, sum or sd lack its axis?"
            )

    def _evaluate(self, arrays: Sequence[Any], call: Callable[..., Any]) -> Floats:
        count = len(arrays[0])
        if self.vectorized:
            values = self._stack(call(*arrays), count)
        else:
            results = []
            for arguments in zip(*arrays, strict=True):
                try:
                    results.append(call(*arguments))
                except Exception as error:  # a failed resample is counted, and the rest go on
                    self.first_error = self.first_error or f"{type(error).__name__}: {error}"
                    results.append(np.full(self.shape, np.nan))
            values = self._numbers(results)
        if values.shape[1:] != self.shape:
            raise ValueError(f"statistic returned shape {self.shape} at first, and then {values.shape[1:]}")
        return values.reshape(count, -1)

    def _in_order(self, result: Any) -> Any:
        """By label, since a resample may reorder a table's groups or lack one."""
        if self.labels is None or isinstance(result, np.ndarray):
            return result
        found = {str(label): value for label, value in result.items()}
        return [found.get(label, np.nan) for label in self.labels]

    def _numbers(self, results: list[Any]) -> Floats:
        try:
            values = np.array(results if self.labels is None else list(map(self._in_order, results)))
            if values.dtype.kind in "fiub" and values.size:
                return values.astype(float, copy=False)
        except ValueError:
            pass
        raise ValueError(f"statistic must return real numbers of one shape, but returned {results[0]!r:.80}")

    def _stack(self, result: Any, count: int) -> Floats:
        values = self._numbers([result])[0]
        values = values if self.labels is None else values.T
        if values.shape[:1] != (count,):
            raise ValueError(
                f"a vectorized statistic must return a value for each of the {count} data sets on its "
                f"arguments' first axis, but returned shape {values.shape}"
            )
        return values


def restore_tables(tables: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
    return [
        array if table is None else table.take(array) for table, array in zip(tables, arrays, strict=True)
    ]
