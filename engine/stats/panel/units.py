"""Units' labels as codes from 0."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel
from mcstudy.stats.panel.samples import UNSEEN_UNIT, DataSetError


def unit_codes(units: NDArray[Any], skip: int = 0) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Codes in order of appearance, less the first `skip`, and the labels they stand for."""
    codes, labels = pd.factorize(units)
    codes = codes[skip:]
    if len(codes) and codes[codes.argmin()] < 0:
        raise DataSetError(f"units must not be missing, but units[{codes.argmin()}] is")
    return codes.astype(np.int64, copy=False), labels


def known_codes(units: NDArray[Any], labels: NDArray[Any], way_out: str | None) -> NDArray[np.int64]:
    """Positions in `labels`. Any other unit raises, if there is a `way_out` to suggest; otherwise such units
    are numbered on from there."""
    if labels.dtype.kind == units.dtype.kind == "i":
        codes = units.astype(np.int64)
        if _look_up(codes, labels.astype(np.int64)):
            return codes
    both = np.concatenate([labels, units], dtype=None if labels.dtype.kind == units.dtype.kind else object)
    codes, names = unit_codes(both, len(labels))
    if way_out and len(names) > len(labels):
        unseen = names[len(labels) :].tolist()[0]
        raise DataSetError(
            f"unit {unseen!r} was not seen in training, so it has no fixed effect; {way_out}", UNSEEN_UNIT
        )
    return codes


@kernel
def _look_up(units: NDArray[np.int64], labels: NDArray[np.int64]) -> bool:
    """Turn units into their positions in `labels`. False if one is not there, or a table would be sparse."""
    low = high = labels[0]
    for label in labels:
        low, high = min(low, label), max(high, label)
    if np.uint64(high - low) > np.uint64(4 * (len(units) + len(labels))):
        return False
    positions = np.zeros(high - low + 1, np.int64)  # from 1
    for j in range(len(labels)):
        positions[labels[j] - low] = j + 1
    for i in range(len(units)):
        if not (low <= units[i] <= high and positions[units[i] - low]):
            return False
        units[i] = positions[units[i] - low] - 1
    return True
