"""The fit of a selected model, laid out over all the candidates' columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import kernel
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression import fits
from mcstudy.stats.regression.core import workspace
from mcstudy.stats.regression.linear import WLSFit, fill_result
from mcstudy.stats.regression.panels import clear, read_only
from mcstudy.stats.selection.candidates import Integers

if TYPE_CHECKING:
    import pandas as pd


@kernel
def fit_chosen(
    X: Floats,
    y: Floats,
    w: Floats,
    starts: Integers,
    columns: Integers,
    entry: Integers,
    included: NDArray[np.bool_],
    coef: Floats,
    se: Floats,
    fitted: Floats,
    residuals: Floats,
    totals: Floats,
    basis: Floats,
) -> None:
    """Fit the terms whose `entry` is 0 or more, and any column in no term. The others get zeros."""
    n, p = X.shape
    for j in range(p):
        included[j], coef[j], se[j] = True, 0.0, 0.0
    for t in range(len(entry)):
        for place in range(starts[t], starts[t + 1]):
            included[columns[place]] = entry[t] >= 0
    places, k = np.empty(p, np.uintp), 0
    for j in range(p):
        places[k] = j
        k += included[j]
    design, small = np.empty((n, k)), np.empty((fits.INVERSE + k + 2, k))
    for i in range(n):
        for j in range(k):
            design[i, j] = X[i, places[j]]
    fill_result(
        read_only(design), y, w, workspace(n, k), small[-2], small[-1], fitted, residuals, totals, small
    )
    clear(basis)
    for j in range(k):
        coef[places[j]], se[places[j]] = small[-2, j], small[-1, j]
        for i in range(fits.INVERSE + k):
            basis[i if i < fits.INVERSE else fits.INVERSE + np.intp(places[i - fits.INVERSE]), places[j]] = (
                small[i, j]
            )
    if totals[fits.INTERCEPT] >= 0:
        totals[fits.INTERCEPT] = places[int(totals[fits.INTERCEPT])]


@kernel
def fail(status: int, entry: Integers, included: NDArray[np.bool_], totals: Floats, *arrays: Floats) -> None:
    entry.fill(-1)
    included.fill(False)
    totals.fill(np.nan)
    totals[fits.STATUS], totals[fits.N], totals[fits.RANK], totals[fits.ITERATIONS] = status, 0, 0, 0
    for array in arrays:
        array.fill(np.nan)


@dataclass(frozen=True, eq=False, repr=False)
class SelectedFit(WLSFit):
    """A `WLSFit` in which a column that was not selected has coefficient 0, SE 0 and p-value 1.

    Its inference is naive: it takes the model as given.
    """

    candidates: tuple[str, ...]
    included: NDArray[np.bool_]  # for each column
    _entry: Integers

    @property
    def selected(self) -> NDArray[np.bool_]:
        """For each of the `candidates`."""
        return self._entry >= 0

    @property
    def terms(self) -> tuple[str, ...]:
        """The terms of one fit, in the order in which they entered."""
        self._require_single("terms")
        return tuple(
            self.candidates[t] for t in np.argsort(self._entry, kind="stable") if self._entry[t] >= 0
        )

    @property
    def formula(self) -> str:
        """The selected model, after a search from a formula."""
        if self._coding is None:
            raise ValueError("only a search from a formula has one; see `terms`")
        return self._coding.model.with_terms(self.terms)

    @property
    def p_value(self) -> Floats:
        return np.where(self.included | np.isnan(self.coef), super().p_value, 1.0)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each selected column."""
        return super().table(level)[self.included]
