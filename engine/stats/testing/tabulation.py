"""Counting labels into a table."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcstudy.numeric.jit import leaf
from mcstudy.stats.arrays import Floats, as_block, check_alignment, require, row_index


def count_table(x: ArrayLike, y: ArrayLike | None = None, *, levels: Sequence[Any] | None = None) -> Floats:
    """How often each value of x occurs or, with y, each pair: x gives the rows.

    `levels` lists the values of x, or is a pair of such lists for x and y. It defaults to a categorical's
    own levels or to the sorted values that occur, and must be given for a block, whose rows need not hold
    the same ones. A row of a block with any other value is NaN.

    >>> count_table(["a", "b", "a"], [0, 1, 1])
    array([[1., 1.],
           [0., 1.]])
    """
    check_alignment(x, y=y)
    given = {"x": x} if y is None else {"x": x, "y": y}
    lists = [None] * len(given) if levels is None else [levels] if y is None else levels
    if len(lists) != len(given):
        raise ValueError(f"levels must be a pair of lists, for x and for y, not {levels!r}")
    coded = {name: _coded(name, given[name], each) for name, each in zip(given, lists, strict=True)}
    leading, codes = as_block(**{name: (values, 1) for name, (values, _) in coded.items()})
    if codes[0].shape[1] != codes[-1].shape[1]:
        raise ValueError(f"x has {codes[0].shape[1]} values, but y has {codes[-1].shape[1]}")
    shape = tuple(count for _, count in coded.values())
    if math.prod(shape) > 10**8:
        raise ValueError(f"a table of shape {shape} has over 10**8 cells: are the values categories?")
    out = np.zeros((math.prod(leading), shape[0], math.prod(shape[1:])))
    _count_rows(codes[0], codes[-1], y is not None, out)
    return out.reshape(leading + shape)


def _coded(name: str, given: Any, levels: Any) -> tuple[NDArray[Any], int]:
    """Each value's position among the levels, which is out of range if it has none, and how many they are."""
    values = np.asarray(given)
    if levels is None:
        if values.ndim > 1:
            raise ValueError(f"levels must be given when {name} is a block: list the values that it can take")
        levels = getattr(getattr(given, "dtype", None), "categories", None)
    elif values.ndim > 1 and values.dtype.kind in "fiub" and list(levels) == list(range(len(levels))):
        return values, len(levels)  # already positions, which the kernel checks
    whole = values.dtype.kind == "i" and values.ndim == 1 and values.size
    if levels is None and whole and 0 <= values.min() <= values.max() < 2**16:
        occurs = np.bincount(values) > 0  # small whole numbers need no hashing
        return values if occurs.all() else (occurs.cumsum() - 1.0).take(values), int(occurs.sum())
    import pandas as pd

    if levels is None:
        codes, labels = pd.factorize(values.ravel(), sort=True)
    else:
        labels = pd.Index(np.asarray(levels) + 0 if np.asarray(levels).dtype == bool else levels)
        if not labels.is_unique:
            raise ValueError(f"the levels of {name} must be distinct, not {levels!r}")
        codes = labels.get_indexer(values.ravel() + 0 if values.dtype == bool else values.ravel())
    if values.ndim == 1:
        require(name, values, codes >= 0, "present, and among the levels")
    return codes.reshape(values.shape), len(labels)


@leaf
def _count_rows(x: Floats, y: Floats, two_way: bool, out: Floats) -> None:
    _, height, width = out.shape
    for r in range(len(out)):
        of_x, of_y = row_index(x, r), row_index(y, r)
        for i in range(x.shape[1]):
            down, across = x[of_x, i], y[of_y, i] if two_way else 0.0
            if not (
                (0 <= down < height)
                & (0 <= across < width)
                & (down == np.floor(down))
                & (across == np.floor(across))
            ):
                out[r] = math.nan
                break
            out[r, np.uint64(down), np.uint64(across)] += 1
