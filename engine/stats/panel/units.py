"""Units' labels as codes from 0."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mcstudy.numeric.jit import leaf
from mcstudy.stats.panel.samples import UNSEEN_UNIT, DataSetError


def unit_codes(units: NDArray[Any], skip: int = 0) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Codes in order of appearance, less the first `skip`, and the labels they stand for."""
    if units.dtype.kind == "i" and len(units):  # pandas would take as long as ten small epochs
        codes, room = units.astype(np.int64), np.empty((2, len(units)), np.int64)
        if count := _number(codes, room):
            return codes[skip:], room[0, :count].astype(units.dtype)
    codes, labels = pd.factorize(units)
    codes = codes[skip:]
    if len(codes) and codes[codes.argmin()] < 0:
        raise DataSetError(f"units must not be missing, but units[{codes.argmin()}] is")
    return codes.astype(np.int64, copy=False), labels


def known_codes(units: NDArray[Any], labels: NDArray[Any], way_out: str | None) -> NDArray[np.int64]:
    """Positions in `labels`. Any other unit raises, if there is a `way_out` to suggest; otherwise such units
    are numbered on from there."""
    both = np.concatenate([labels, units], dtype=None if labels.dtype.kind == units.dtype.kind else object)
    codes, names = unit_codes(both, len(labels))
    if way_out and len(names) > len(labels):
        unseen = names[len(labels) :].tolist()[0]
        raise DataSetError(
            f"unit {unseen!r} was not seen in training, so it has no fixed effect; {way_out}", UNSEEN_UNIT
        )
    return codes


@leaf
def _number(units: NDArray[np.int64], room: NDArray[np.int64]) -> int:
    """Turn units into codes, list their labels in `room[0]`, and count those. 0 if they range too widely."""
    labels, codes, low, high, count = room[0], room[1], units[0], units[0], 0
    for i in range(len(units)):
        low, high = min(low, units[i]), max(high, units[i])
    if np.uint64(high - low) >= np.uint64(len(codes)):
        return 0
    for j in range(high - low + 1):
        codes[j] = -1
    for i in range(len(units)):
        place = np.uint64(units[i] - low)
        if codes[place] < 0:
            codes[place], labels[count] = count, units[i]
            count += 1
        units[i] = codes[place]
    return count
