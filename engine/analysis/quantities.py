"""What each row contributes to a measure: its error, its interval, whether it covers or rejects."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mcstudy.analysis.critical import critical_values
from mcstudy.analysis.linearized import Floats, Integers
from mcstudy.analysis.moments import SEED_STRIDE, has_nan, part_of
from mcstudy.analysis.runs import CACHED_ROWS, Runs, is_constant
from mcstudy.rows import Batch, Rows

Source = str | Callable[["Chunk"], Floats]  # a column, or a function of columns

_ZEROS = np.zeros(())


class Unsupported(LookupError):
    """These rows lack a column that the quantity needs."""


@dataclass(frozen=True)
class Inference:
    """The level of intervals and tests, and the value that a test derived from an interval rejects."""

    level: float = 0.95
    null: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95; got {self.level!r}")
        if not np.isfinite(self.null):
            raise ValueError(f"null must be a finite number; got {self.null!r}")

    @property
    def alpha(self) -> float:
        return round(1 - self.level, 15)  # 1 − 0.9 falls short of 0.1


@dataclass(frozen=True)
class Chunk:
    """Rows in memory. `chunk[source]` computes a quantity once."""

    runs: Runs
    columns: Mapping[str, NDArray[Any]]
    failed: NDArray[np.bool_] | None
    inference: Inference
    _computed: dict[Source, Floats] = field(default_factory=dict, init=False)

    def __getitem__(self, source: Source) -> Floats:
        if isinstance(source, str):
            if source not in self.columns:
                raise Unsupported(source)
            return self.columns[source]
        if source not in self._computed:
            self._computed[source] = source(self)
        return self._computed[source]

    @property
    def groups(self) -> Integers | None:
        return self.columns.get("group")

    def take(self, rows: slice | NDArray[Any], runs: Runs) -> Chunk:
        columns = {name: part_of(values, rows) for name, values in self.columns.items()}
        return Chunk(runs, columns, None if self.failed is None else self.failed[rows], self.inference)

    def without_failed(self) -> Chunk:
        if self.failed is None or not self.failed.any():
            return self
        kept = np.flatnonzero(~self.failed)
        return replace(self, failed=None).take(kept, self.runs.only(kept))

    def pieces(self, cut: bool = True) -> Iterator[Chunk]:
        """Small enough for the cache, as in `Runs.pieces`."""
        return (self.take(rows, runs) for rows, runs in self.runs.pieces(cut))

    def collapsed(self) -> Chunk:
        """An output that is the same on every row, as `truth` and `df` often are, loses its axis."""
        constant = {n: v[0] for n, v in self.columns.items() if v.dtype.kind == "f" and is_constant(v)}
        return replace(self, columns={**self.columns, **constant})


class Reader:
    """Reads `Rows` as chunks in which `replication` and `group` numbers differ between seeds."""

    def __init__(self, rows: Rows, inference: Inference) -> None:
        self.rows, self.inference = rows, inference
        self.cells = len(rows.cells)
        self.grouped = "group" in rows.columns
        self._seed_ranks: dict[int, int] = {}

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        _keep_freed_memory()
        wanted = [name for name in self.rows.columns if name in columns or name == "group"]
        for batch in self.rows.batches(wanted):
            runs = Runs.without_empty(batch.cells, batch.offsets)
            yield Chunk(runs, self._numbered(batch), batch.failed, self.inference)

    def _numbered(self, batch: Batch) -> dict[str, NDArray[Any]]:
        numbers = [name for name in ("replication", "group") if name in batch.columns]
        if not numbers:
            return batch.columns
        seeds, where = np.unique(batch.seeds, return_inverse=True)
        ranks = np.array([self._seed_ranks.setdefault(s, len(self._seed_ranks)) for s in seeds.tolist()])
        if not ranks.any():
            return batch.columns
        starts = np.repeat(ranks[where] * SEED_STRIDE, np.diff(batch.offsets))
        return batch.columns | {name: batch.columns[name] + starts for name in numbers}


def _keep_freed_memory() -> None:
    """glibc keeps twice the largest block it has freed (mallopt(3)). If that is less than a piece's working
    arrays, it returns them to the system after every piece, and fetching them again triples the time."""
    np.empty(9 * CACHED_ROWS)


def error(rows: Chunk) -> Floats:
    return rows["estimate"] - rows["truth"]


def truth_mcse(rows: Chunk) -> Floats:
    return np.fmax(rows["truth_mcse"], 0.0) if "truth_mcse" in rows.columns else _ZEROS


def squared_se(rows: Chunk) -> Floats:
    return np.square(rows["se"])


def failure(rows: Chunk) -> Floats:
    return _ZEROS if rows.failed is None else cast(Floats, rows.failed)


def small_p_value(rows: Chunk) -> Floats:
    return np.where(np.isnan(rows["p_value"]), np.nan, rows["p_value"] <= rows.inference.alpha)


def half_width(rows: Chunk) -> Floats:
    return rows["se"] * critical_values(rows.columns.get("df"), rows.inference.level)


@dataclass(frozen=True)
class Interval:
    """Quantities of one kind of confidence interval. All are NaN where a limit is."""

    lower: Source
    upper: Source

    def width(self, rows: Chunk) -> Floats:
        """0 for the empty set, which runs from infinity to −infinity."""
        return np.maximum(rows[self.upper] - rows[self.lower], 0.0)

    def contains(self, rows: Chunk, value: Floats | float) -> Floats:
        """Booleans, which are cheaper to average, unless a NaN is needed."""
        lower, upper = rows[self.lower], rows[self.upper]
        inside = (lower <= value) & (value <= upper)
        if rows[self.has_gaps] or has_nan(value):
            return np.where(np.isnan(lower) | np.isnan(upper) | np.isnan(value), np.nan, inside)
        return cast(Floats, inside)

    def has_gaps(self, rows: Chunk) -> Any:
        return has_nan(rows[self.lower]) or has_nan(rows[self.upper])

    def covers(self, rows: Chunk) -> Floats:
        return self.contains(rows, rows["truth"])

    def rejects(self, rows: Chunk) -> Floats:
        inside = self.contains(rows, rows.inference.null)
        return np.logical_not(inside) if inside.dtype == bool else 1 - inside

    def truth_effect(self, rows: Chunk) -> Floats:
        """The change in coverage when a simulated truth moves by its Monte Carlo SE."""
        step, truth = rows[truth_mcse], rows["truth"]
        if not step.any():
            return _ZEROS
        return 0.5 * self.contains(rows, truth + step) - 0.5 * self.contains(rows, truth - step)


# A cell uses the first kind that any of its rows has, so one method's intervals are never a mixture.
INTERVALS = (
    Interval("lower", "upper"),
    Interval(
        lambda rows: rows["estimate"] - rows[half_width], lambda rows: rows["estimate"] + rows[half_width]
    ),
)
