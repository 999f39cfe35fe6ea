"""Which rows of a DataFrame have the same labels. Nulls equal each other."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray
from pandas.arrays import NumpyExtensionArray

from mcstudy.analysis.linearized import Integers

SHORT_RUN = 4  # rows; shorter runs cost more than they save
_BLOCK_ROWS = 1 << 15
_PROBED_ROWS = 2000


def label_codes(frame: pd.DataFrame, columns: Sequence[str]) -> Integers:
    """Number the distinct combinations of `columns` in order of appearance."""
    return combinations([frame[name].array for name in columns], len(frame))[0]


def distinct_rows(frame: pd.DataFrame, columns: Sequence[str]) -> tuple[Integers, pd.DataFrame]:
    """As `label_codes`, and a row of `columns` for each code."""
    codes, first = combinations([frame[name].array for name in columns], len(frame))
    return codes, frame.iloc[first][list(columns)]


def places_in(cells: pd.DataFrame, table: pd.DataFrame) -> Integers:
    """The row of `cells` that has the labels of each row of `table`."""
    return label_codes(pd.concat([cells, table[cells.columns]]), list(cells.columns))[len(cells) :]


def combinations(columns: Sequence[ExtensionArray], size: int) -> tuple[Integers, Integers]:
    """Each row's combination, numbered in order of appearance, and the first row of each."""
    codes, count = np.zeros(size, np.int64), 1
    for column in columns if size else ():
        own, values = _codes(column)
        if count > 1:
            codes *= values
            own += codes
        codes, count = own, count * values
        if count > size:
            codes, count = _codes(codes)
    first = np.full(count, size)
    np.minimum.at(first, codes, np.arange(size))
    order = np.argsort(first, kind="stable")[: np.count_nonzero(first < size)]
    ranks = np.empty(count, np.int64)
    ranks[order] = np.arange(len(order))
    return ranks.take(codes), first[order]


def _codes(column: ExtensionArray | Integers) -> tuple[Integers, int]:
    """New codes from 0, and a bound on them. Whole numbers in a narrow range need no hashing."""
    if isinstance(column, NumpyExtensionArray):
        column = np.asarray(column)
    if isinstance(column, np.ndarray) and column.dtype == np.int64:
        low, high = int(column.min()), int(column.max())
        if high - low < len(column):
            return column - low, high - low + 1
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return codes.astype(np.int64, copy=False), len(values)


def equal_stretches(columns: Sequence[ExtensionArray], size: int) -> Integers:
    """Offsets of stretches of equal rows. Comparing neighbours is far cheaper than hashing every row."""
    if size <= _PROBED_ROWS or len(_offsets(columns, _PROBED_ROWS)) * SHORT_RUN > _PROBED_ROWS:
        return np.arange(size + 1)
    return _offsets(columns, size)


def _offsets(columns: Sequence[ExtensionArray], size: int) -> Integers:
    changed = np.zeros(size + 1, bool)
    changed[[0, -1]] = True
    for column in columns:
        changed[1:-1] |= _changes(column[:size])
    return changed.nonzero()[0]


def _changes(column: ExtensionArray) -> NDArray[np.bool_]:
    """Whether each row may differ from the one before."""
    if isinstance(column, pd.Categorical | NumpyExtensionArray):
        values = column.codes if isinstance(column, pd.Categorical) else np.asarray(column)
        values = pd.factorize(values)[0] if values.dtype == object else values
        values = values.view(f"u{values.itemsize}") if values.dtype.kind == "f" else values  # NaN equals NaN
        return values[1:] != values[:-1]
    differs = np.zeros(len(column) - 1, bool)
    for start in range(0, len(differs), _BLOCK_ROWS):
        block = column[start : start + _BLOCK_ROWS + 1]
        if not block[1:].equals(block[:-1]):  # for text, one comparison of memory
            unequal = block[1:] != block[:-1]
            if (null := block.isna()).any():
                unequal = pd.array(unequal, "boolean").to_numpy(bool, na_value=True) & ~(null[1:] & null[:-1])
            differs[start : start + _BLOCK_ROWS] = np.asarray(unequal, bool)
    return differs
