"""Which rows of a DataFrame have the same labels. Nulls equal each other."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mcstudy.analysis.linearized import Integers

SHORT_RUN = 4  # rows; shorter runs cost more than they save
_BLOCK_ROWS = 1 << 15
_PROBED_ROWS = 2000


def label_codes(frame: pd.DataFrame, columns: Sequence[str]) -> Integers:
    """Number the distinct combinations of `columns` in order of appearance."""
    codes, count = np.zeros(len(frame), np.int64), 1
    for name in columns:
        own, values = pd.factorize(frame[name], use_na_sentinel=False)
        if count == 1:
            codes, count = own.astype(np.int64, copy=False), len(values)
        elif len(values) > 1:
            codes *= len(values)
            codes += own
            codes, combinations = pd.factorize(codes)
            count = len(combinations)
    return codes


def first_of_each(codes: Integers) -> Integers:
    """Where each code first appears, given that they appear in order."""
    if not len(codes):
        return codes
    highest = np.maximum.accumulate(codes[: codes.argmax() + 1])
    return highest.searchsorted(np.arange(highest[-1] + 1))


def equal_stretches(frame: pd.DataFrame) -> Integers:
    """Offsets of stretches of equal rows. Comparing neighbours is far cheaper than hashing every row."""
    if len(frame) <= _PROBED_ROWS or len(_offsets(frame[:_PROBED_ROWS])) * SHORT_RUN > _PROBED_ROWS:
        return np.arange(len(frame) + 1)
    return _offsets(frame)


def _offsets(frame: pd.DataFrame) -> Integers:
    changed = np.zeros(len(frame) + 1, bool)
    changed[[0, -1]] = True
    for _, column in frame.items():
        changed[1:-1] |= _changes(column)
    return changed.nonzero()[0]


def _changes(column: pd.Series) -> NDArray[np.bool_]:
    """Whether each row may differ from the one before."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.codes
    if isinstance(column.dtype, np.dtype):
        values = pd.factorize(column)[0] if column.dtype == object else column.to_numpy()
        values = values.view(f"u{values.itemsize}") if values.dtype.kind == "f" else values  # NaN equals NaN
        return values[1:] != values[:-1]
    differs = np.zeros(len(column) - 1, bool)
    for start in range(0, len(differs), _BLOCK_ROWS):
        block = column.array[start : start + _BLOCK_ROWS + 1]
        if not block[1:].equals(block[:-1]):  # for text, one comparison of memory
            unequal = pd.array(block[1:] != block[:-1], dtype="boolean").to_numpy(bool, na_value=True)
            null = block.isna()
            differs[start : start + _BLOCK_ROWS] = unequal & ~(null[1:] & null[:-1])
    return differs
