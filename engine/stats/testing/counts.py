"""Pearson's chi-square tests of fit and of association."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from mcstudy.numeric.jit import leaf, leaf_inline
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, as_block, as_floats, check_alignment, require, row_index
from mcstudy.stats.testing.status import BAD_VALUES, OK, TOO_FEW

# An expected count of exactly 5 can round to just under it.
_SMALL = 5 - 1e-9


@dataclass(frozen=True)
class ChiSquareTest:
    """`small_expected` says that an expected count is under 5, where the p-value is a rough one."""

    statistic: Any
    df: Any
    p_value: Any
    expected: Floats
    small_expected: Any
    status: Any


def chi_square_fit(observed: ArrayLike, p: ArrayLike | None = None, *, estimated: int = 0) -> ChiSquareTest:
    """Test that counts follow the probabilities p (equal by default), with `estimated` fitted parameters.

    >>> chi_square_fit([15, 12, 5], [0.25, 0.5, 0.25]).statistic
    np.float64(8.25)
    """
    if not isinstance(estimated, int | np.integer) or estimated < 0:
        raise ValueError(f"estimated must be a count of parameters, not {estimated!r}")
    if p is None:
        leading, (counts,) = as_block(observed=(observed, 1))
        chances = _equal_chances(counts.shape[1])
    else:
        check_alignment(observed, p=p)
        leading, (counts, chances) = as_block(observed=(observed, 1), p=(p, 1))
    if counts.shape[1] != chances.shape[1]:
        raise ValueError(f"observed has {counts.shape[1]} categories, but p has {chances.shape[1]}")
    out, expected, status = _tested(_fit_rows, leading, counts, chances, int(estimated))
    if not leading and status[0] != OK:
        _require_counts("observed", counts[0])
        require("p", chances[0], (chances[0] >= 0) & (chances[0] <= 1), "between 0 and 1")
        if status[0] == BAD_VALUES:
            raise ValueError(f"p must sum to 1, not {chances.sum()}")
        raise ValueError(
            "the test needs an observation, and at least two more categories than fitted parameters"
        )
    return _result(leading, out, expected, status)


@functools.lru_cache(maxsize=8)
def _equal_chances(categories: int) -> Floats:
    return as_floats("p", np.ones((1, categories)) / categories)


def chi_square_association(table: ArrayLike, *, correct: bool = True) -> ChiSquareTest:
    """Test that the rows and columns of a table of counts are independent; `count_table` makes one.

    Empty rows and columns are left out. If two by two remain, `correct` applies Yates's correction.
    """
    leading, (counts,) = as_block(table=(table, 2))
    out, expected, status = _tested(_association_rows, leading, counts, bool(correct))
    if not leading and status[0] != OK:
        _require_counts("table", counts[0])
        raise ValueError("table must have at least two rows and two columns that are not empty")
    return _result(leading, out, expected, status)


def _tested(
    rows_kernel: Any, leading: tuple[int, ...], counts: Floats, *arguments: Any
) -> tuple[Any, Any, Any]:
    rows = math.prod(leading)
    out = np.empty((3, rows)), np.empty((rows, *counts.shape[1:])), np.empty(rows, np.int8)
    cells = math.prod(counts.shape[1:])
    in_threads(lambda start, stop: rows_kernel(counts, *arguments, *out, start, stop), rows, 3.0 * cells)
    return out


def _result(leading: tuple[int, ...], out: Floats, expected: Floats, status: Any) -> ChiSquareTest:
    statistic, df, least = out.reshape(3, *leading)
    expected = expected.reshape(leading + expected.shape[1:])
    return ChiSquareTest(
        statistic, df, chdtrc(df, statistic), expected, least < _SMALL, status.reshape(leading)[()]
    )


def _require_counts(name: str, counts: Floats) -> None:
    require(name, counts, (counts >= 0) & (counts < 2.0**53) & (counts == np.floor(counts)), "counts")


@leaf_inline
def _is_count(value: float) -> bool:
    return (value >= 0) & (value < 2.0**53) & (value == np.floor(value))


@leaf
def pearson_fit(
    observed: Floats, p: Floats, estimated: int, expected: Floats
) -> tuple[float, float, float, int]:
    """Fill `expected`, and return the statistic, df, the least expected count and the status.

    A category of probability 0 adds no degree of freedom, and a count in it makes the statistic infinite.
    """
    n, mass, df, valid = 0.0, 0.0, -1.0 - estimated, True
    for j in range(len(p)):
        n, mass, df = n + observed[j], mass + p[j], df + (p[j] > 0)
        valid &= _is_count(observed[j]) & (p[j] >= 0)
    status = BAD_VALUES if not (valid and abs(mass - 1) < 1e-6) else OK if min(n, df) > 0 else TOO_FEW
    statistic, least = 0.0, math.inf
    for j in range(len(p)):
        expected[j] = n * p[j] / mass if status == OK else math.nan
        if p[j] > 0 or observed[j] > 0:
            statistic += (observed[j] - expected[j]) ** 2 / abs(expected[j])
            least = min(least, expected[j])
    return (statistic, df, least, status) if status == OK else (math.nan, math.nan, math.nan, status)


@leaf
def pearson_association(table: Floats, correct: bool, expected: Floats) -> tuple[float, float, float, int]:
    """As `pearson_fit`, for a table."""
    height, width = table.shape
    if height == 0:
        return math.nan, math.nan, math.nan, TOO_FEW
    n, rows, columns, valid = 0.0, 0, 0, True
    for j in range(width):  # the first row of `expected` holds the column totals until its own turn
        total = 0.0
        for i in range(height):
            total += table[i, j]
            valid &= _is_count(table[i, j])
        expected[0, j], n, columns = total, n + total, columns + (total > 0)
    statistic, corrected, least = 0.0, 0.0, math.inf
    for i in range(height - 1, -1, -1):
        total = 0.0
        for j in range(width):
            total += table[i, j]
        rows += total > 0
        for j in range(width):
            expected[i, j] = total * expected[0, j] / n
            if expected[i, j] > 0:
                gap, weight = abs(table[i, j] - expected[i, j]), 1 / expected[i, j]
                statistic += gap * gap * weight
                corrected += max(gap - 0.5, 0.0) ** 2 * weight
                least = min(least, expected[i, j])
    if not valid or min(rows, columns) < 2:
        expected[:] = math.nan
        return math.nan, math.nan, math.nan, TOO_FEW if valid else BAD_VALUES
    df = float((rows - 1) * (columns - 1))
    return corrected if correct and df == 1 else statistic, df, least, OK


@leaf
def _fit_rows(
    counts: Floats,
    p: Floats,
    estimated: int,
    out: Floats,
    expected: Floats,
    status: Any,
    start: int,
    stop: int,
) -> None:
    for r in range(start, stop):
        observed, chances = counts[row_index(counts, r)], p[row_index(p, r)]
        out[0, r], out[1, r], out[2, r], status[r] = pearson_fit(observed, chances, estimated, expected[r])


@leaf
def _association_rows(
    counts: Floats, correct: bool, out: Floats, expected: Floats, status: Any, start: int, stop: int
) -> None:
    for r in range(start, stop):
        out[0, r], out[1, r], out[2, r], status[r] = pearson_association(counts[r], correct, expected[r])
