"""Choosing cells by the values of their columns."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_float_dtype

from mcstudy.analysis import text
from mcstudy.errors import unknown


def checked_columns(names: str | Sequence[str] | None, known: Iterable[str]) -> list[str]:
    listed, known = [names] if isinstance(names, str) else list(() if names is None else names), list(known)
    for name in listed:
        if name not in known:
            raise unknown("column", name, known)
    return list(dict.fromkeys(listed))


def matching(cells: pd.DataFrame, where: Mapping[str, Any]) -> NDArray[np.bool_]:
    """Whether each row has the given value, or one of a list of them, in every given column.

    A number may be given as a table shows it, to six digits.
    """
    kept = np.ones(len(cells), bool)
    for name in checked_columns(list(where), cells):
        wanted = where[name]
        values = wanted if pd.api.types.is_list_like(wanted) else [wanted]
        fits = np.zeros(len(cells), bool)
        for value in values:
            fits |= _equal(cells[name], value)
        kept &= fits
    if not kept.any() and where:
        raise ValueError(f"no cell has {dict(where)}")
    return kept


def _equal(column: pd.Series, value: Any) -> NDArray[np.bool_]:
    equal = (column.isna() if pd.isna(value) else column == value).to_numpy(bool, na_value=False)
    if not equal.any() and isinstance(value, Real) and (is_float_dtype(column) or column.name == "target"):
        equal = np.array(text.labels(column)) == text.label(float(value))
    if not equal.any():
        raise unknown(str(column.name), value, map(text.label, column.dropna().unique()))
    return equal
