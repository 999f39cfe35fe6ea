"""Stored rows as one DataFrame."""

import math
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from mcstudy.errors import StudyError

_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
WORTH_THREADS = 100_000  # rows
_SLICE_FROM_ROWS = 1000  # in the average run; shorter ones are copied row by row


def joined_tables(tables: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    conformed = [table if table.schema == schema else _conformed(table, schema) for table in tables]
    return pa.concat_tables(conformed or [schema.empty_table()])


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """A run may have been stopped before it brought the parts to the study's new schema."""
    own = dict(zip(table.column_names, table.columns, strict=True))
    columns = {name: own[name] if name in own else pa.nulls(len(table)) for name in schema.names}
    return pa.table(columns).cast(schema)


def with_runs_in_order(table: pa.Table, lengths: NDArray[np.int64], order: NDArray[np.intp]) -> pa.Table:
    starts, lengths = (np.cumsum(lengths) - lengths)[order], lengths[order]
    if len(table) > _SLICE_FROM_ROWS * len(order):
        return pa.concat_tables(map(table.slice, starts.tolist(), lengths.tolist()))
    shifts = starts - (np.cumsum(lengths) - lengths)
    return table.take(np.arange(len(table)) + np.repeat(shifts, lengths))


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """Whole numbers and booleans keep their type where some rows are null."""
    frame = table.to_pandas(use_threads=len(table) > WORTH_THREADS)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and column.type in _NULLABLE:
            frame[name] = column.to_pandas(types_mapper=_NULLABLE.get)
    return frame


def check_fits(rows: int, columns: int, folder: Path) -> None:
    needed = 3 * 8 * rows * columns  # as read, as sorted and as a DataFrame
    if needed > (limit := _memory_limit()):
        raise StudyError(
            f"{rows:,} rows need about {needed / 1e9:.1f} GB, and this process may use {limit / 1e9:.1f} GB; "
            f"summaries and plots stream them, and DuckDB or Polars can query {folder}"
        )


def _memory_limit() -> float:
    if os.name != "posix":
        return math.inf
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return physical if cap == resource.RLIM_INFINITY else min(cap, physical)
