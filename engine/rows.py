"""The shape of replication rows: what the store hands to the analysis."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

MEASURED_OUTPUTS = ("estimate", "se", "df", "lower", "upper", "p_value", "reject")
IDENTITY_COLUMNS = ("seed", "method", "target", "replication", "group")
TRUTH_COLUMNS = ("truth", "truth_mcse")
MESSAGE_COLUMNS = ("error", "warning")
SUMMARY_COLUMNS = ("measure", "value", "mcse", "count")
_REVERSED = "lower is above upper; put them in order, or give an empty set as lower=inf, upper=-inf"
_ROUNDING = 1e-12  # the limits of an interval of no width may cross by this share of their size


def impossible_intervals(columns: Mapping[str, NDArray[Any]]) -> Iterator[tuple[NDArray[np.intp], str]]:
    """Rows, with the reason. Reversed limits may mean a slip, an empty set or a set's complement."""
    if "se" in columns:
        yield np.flatnonzero(columns["se"] < 0), "se is outside [0, inf]"
    if "lower" in columns and "upper" in columns:
        rows = np.flatnonzero(columns["lower"] > columns["upper"])
        lower, upper = columns["lower"][rows], columns["upper"][rows]
        is_empty = (lower == np.inf) & (upper == -np.inf)
        yield rows[~(is_empty | np.isclose(lower, upper, rtol=_ROUNDING, atol=0))], _REVERSED


@dataclass(frozen=True)
class Batch:
    """Rows in runs: run i is rows `offsets[i]:offsets[i + 1]`, all of cell `cells[i]` and seed `seeds[i]`.

    A cell, or one group of a cell, may be spread over many runs and batches, in any order.
    """

    cells: NDArray[np.int64]
    seeds: NDArray[np.int64]
    offsets: NDArray[np.int64]
    columns: dict[str, NDArray[Any]]  # float64 with NaN for null; `replication` and `group` are int64
    failed: NDArray[np.bool_] | None  # None when no row failed


class Rows(Protocol):
    """Replications that can be read in batches, as often as needed."""

    @property
    def cells(self) -> pd.DataFrame:
        """A row for each cell: its parameters, `method` and `target`. Seeds are pooled, unless each
        seed has a design of its own; `seed` is then a column."""

    @property
    def scenario_parameters(self) -> Sequence[str]:
        """The columns of `cells` that decide the data or the estimand: cells that agree are compared."""

    @property
    def columns(self) -> Sequence[str]:
        """The numeric columns: `replication`, outputs, and `group`, `truth`, `truth_mcse` if present."""

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """A column that is null throughout a batch may be left out of it."""
