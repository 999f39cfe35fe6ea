"""A DataFrame of estimates, made here or elsewhere, as `Rows`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from mcstudy.analysis.description import Message
from mcstudy.analysis.grouping import SHORT_RUN, combinations, equal_stretches
from mcstudy.analysis.linearized import Integers
from mcstudy.analysis.runs import Runs, change_points, is_constant
from mcstudy.analysis.selection import checked_columns
from mcstudy.analysis.text import label
from mcstudy.errors import unknown
from mcstudy.rows import (
    IDENTITY_COLUMNS,
    MEASURED_OUTPUTS,
    MESSAGE_COLUMNS,
    SUMMARY_COLUMNS,
    TRUTH_COLUMNS,
    Batch,
    Rows,
    impossible_intervals,
)

_ROLES = IDENTITY_COLUMNS + MEASURED_OUTPUTS + TRUTH_COLUMNS + MESSAGE_COLUMNS


def as_rows(data: Rows | pd.DataFrame, **layout: Any) -> Rows:
    if isinstance(data, pd.DataFrame):
        return FrameRows(data, **layout)
    if not hasattr(data, "batches"):
        raise TypeError(f"expected a pandas DataFrame of estimates; got {type(data).__name__}")
    if layout:
        raise TypeError(f"unexpected argument {next(iter(layout))!r}: only a DataFrame's layout can be given")
    return data


class FrameRows:
    """One row for each estimate.

    `by` names the parameter columns; the default is those left of `replication`, and all text columns.
    `scenario` names those that decide the data; the default is those without nulls.
    Other keywords say which column plays a role, or give it a constant: `estimate="b", truth=0.5`.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        by: str | Sequence[str] | None = None,
        scenario: str | Sequence[str] | None = None,
        **roles: str | float,
    ) -> None:
        self.frame = frame = _with_roles(frame, roles)
        parameters = _default_parameters(frame) if by is None else _listed(by, frame, roles)
        if clash := set(parameters) & set(SUMMARY_COLUMNS):
            raise ValueError(f"rename the column {clash.pop()!r}: the summary has a column of that name")
        labels = [*(name for name in parameters if name not in ("method", "target")), "method", "target"]
        present = [name for name in labels if name in frame]
        arrays = {name: frame[name].array for name in [*present, *["seed"] * ("seed" in frame)]}
        self._runs, self._seeds, first_rows = _find_runs(arrays, present, len(frame))
        cells = {name: arrays[name].take(first_rows) if name in frame else None for name in labels}
        self.cells = pd.DataFrame(cells, index=pd.RangeIndex(len(first_rows)), copy=False)
        complete = [name for name in labels[:-2] if not pd.isna(cells[name]).any()]
        self.scenario_parameters = complete if scenario is None else _listed(scenario, self.cells, roles)
        self._values = _numeric_columns(frame, present)
        self.columns = list(self._values)
        self.failed = self._failures()
        self._refuse_impossible_intervals()
        if by is None and set(self.columns) - set(_ROLES) and not _is_results_folder(frame):
            self._refuse_pooled_parameters(present)

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        for rows, piece in self._runs.pieces():
            first = self._runs.offsets.searchsorted(rows.start, "right") - 1
            cells, seeds, offsets = piece.cells, self._seeds[first : first + len(piece.cells)], piece.offsets
            values = {name: self._values[name][rows] for name in columns}
            failed = None if self.failed is None else self.failed[rows]
            if len(cells) * SHORT_RUN > piece.size:
                if len(cells) < piece.size:
                    cells, seeds = piece.spread(cells), piece.spread(seeds)
                narrow = cells.astype(np.min_scalar_type(len(self.cells)))  # so that NumPy sorts by radix
                order = np.argsort(narrow, kind="stable")
                offsets = change_points(
                    [narrow.take(order), *([seeds[order]] if "seed" in self.frame else [])]
                )
                cells, seeds = cells[order[offsets[:-1]]], seeds[order[offsets[:-1]]]
                values = {name: own if is_constant(own) else own.take(order) for name, own in values.items()}
                failed = None if failed is None else failed[order]
            yield Batch(cells, seeds, offsets, values, failed)

    def messages(self) -> list[Message]:
        found = []
        for kind in (name for name in MESSAGE_COLUMNS if name in self.frame):
            texts = pd.DataFrame({"method": self.frame.get("method", ""), "text": self.frame[kind]})
            counts = texts[texts["text"].notna() & (texts["text"] != "")].value_counts(dropna=False)
            found += [Message(kind, label(m), str(text), n) for (m, text), n in counts[counts > 0].items()]
        return found

    def _failures(self) -> NDArray[np.bool_] | None:
        """Rows with an error message, and rows that lack a finite estimate where their cell has some."""
        failed = np.zeros(len(self.frame), bool)
        if "error" in self.frame:
            failed |= (self.frame["error"].notna() & (self.frame["error"] != "")).to_numpy(bool)
        if "estimate" in self._values and not (finite := np.isfinite(self._values["estimate"])).all():
            cells = self._runs.spread(self._runs.cells)
            gives_estimates = np.bincount(cells, ~np.isnan(self._values["estimate"]))[cells] > 0
            outputs = [v for name, v in self._values.items() if name not in IDENTITY_COLUMNS + TRUTH_COLUMNS]
            empty = np.logical_and.reduce([np.isnan(values) for values in outputs])
            failed |= ~finite & (gives_estimates | (empty & ("error" not in self.frame)))
        return failed if failed.any() else None

    def _refuse_impossible_intervals(self) -> None:
        for rows, reason in impossible_intervals(self._values):
            counted = rows if self.failed is None else rows[~self.failed[rows]]
            if len(counted):
                raise ValueError(f"in the row with index {self.frame.index[counted[0]]}, {reason}")

    def _refuse_pooled_parameters(self, labels: list[str]) -> None:
        if self.frame.duplicated(
            [*labels, *(n for n in ("seed", "group", "replication") if n in self.frame)]
        ).any():
            raise ValueError(
                "a replication occurs twice in one cell; name the parameter columns with by=[...]"
            )


def _with_roles(frame: pd.DataFrame, roles: dict[str, str | float]) -> pd.DataFrame:
    if not all(isinstance(name, str) for name in frame):
        frame = frame.rename(columns=str)
    if frame.columns.has_duplicates:
        raise ValueError(f"two columns are named {frame.columns[frame.columns.duplicated()][0]!r}")
    constants: dict[str, float] = {}
    columns: dict[str, str] = {}
    for role, given in roles.items():
        if role not in _ROLES:
            raise TypeError(*unknown("argument", role, [*_ROLES, "by", "scenario"]).args)
        if isinstance(given, Real):
            constants[role] = float(given)
        elif isinstance(given, str) and given in frame:
            columns[given] = role
        else:
            raise unknown(f"{role} column", given, frame.columns)
    replaced = [role for role in roles if role in frame and role not in columns]
    if roles:
        frame = frame.drop(columns=replaced).rename(columns=columns).assign(**constants)
    if "error" in frame and is_numeric_dtype(frame["error"]) and frame["error"].notna().any():
        raise ValueError("rename the numeric column 'error': that name is for the message of a failed row")
    return frame


def _listed(names: str | Sequence[str], frame: pd.DataFrame, roles: dict[str, Any]) -> list[str]:
    renamed = {given: role for role, given in roles.items() if isinstance(given, str)}
    return [renamed.get(name, name) for name in checked_columns(names, [*frame, *renamed])]


def _is_results_folder(frame: pd.DataFrame) -> bool:
    return {"seed", "target", *MESSAGE_COLUMNS} <= set(frame)


def _default_parameters(frame: pd.DataFrame) -> list[str]:
    others = [name for name in frame if name not in _ROLES]
    numeric = [name for name in others if is_numeric_dtype(frame[name])]
    if "replication" not in frame:
        if numeric:
            raise ValueError(
                f"cannot tell whether {numeric[0]!r} is a parameter or an output: name the parameter columns "
                "with by=[...], and the column of replication numbers, if any, with replication=..."
            )
        return others
    left = set(takewhile(lambda name: name != "replication", frame))
    text_is_output = _is_results_folder(frame)
    return [name for name in others if name in left or not (name in numeric or text_is_output)]


def _numeric_columns(frame: pd.DataFrame, labels: list[str]) -> dict[str, NDArray[Any]]:
    values = {}
    for name, column in ((name, frame[name]) for name in frame if name not in labels):
        if name in ("replication", "group"):
            values[name] = _numbers(column)
        elif name in MEASURED_OUTPUTS + TRUTH_COLUMNS or (name not in _ROLES and is_numeric_dtype(column)):
            try:
                plain = column.dtype == np.float64
                values[name] = column.to_numpy() if plain else column.to_numpy(float, na_value=np.nan)
            except (TypeError, ValueError) as problem:
                raise ValueError(f"the column {name!r} must be numeric: {problem}") from None
    if "group" in values and "replication" in values:  # replications may count afresh in each group
        within = values["replication"]
        values["replication"] = _numbers(pd.Series(values["group"] * (within.max(initial=0) + 1) + within))
    if not set(values) - {*IDENTITY_COLUMNS, *TRUTH_COLUMNS} and "error" not in frame:
        raise ValueError("no column holds results; say which holds the estimates, with estimate=...")
    return values


def _numbers(column: pd.Series) -> Integers:
    """Labels as small non-negative integers; those that already are keep their value."""
    if column.dtype != np.int64 and column.hasnans:
        raise ValueError(f"the column {column.name!r} has missing values")
    if column.dtype.kind in "iu":
        numbers = column.to_numpy(np.int64)
        if numbers.view(np.uint64).max(initial=0) < 1 << 31:
            return numbers
    return pd.factorize(column)[0].astype(np.int64, copy=False)


def _find_runs(arrays: dict[str, Any], labels: list[str], size: int) -> tuple[Runs, Integers, Integers]:
    """The runs, their seeds, and the first row of each cell. Cells are numbered as they appear."""
    offsets = equal_stretches(list(arrays.values()), size)
    runs = len(offsets) - 1
    heads = {name: array.take(offsets[:-1]) for name, array in arrays.items()} if runs < size else arrays
    cells, first = combinations([heads[name] for name in labels], runs)
    seeds = _numbers(pd.Series(heads["seed"], name="seed")) if "seed" in heads else np.int64(0)
    return Runs(cells, offsets), np.broadcast_to(seeds, runs), offsets[first]
