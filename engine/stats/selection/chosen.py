"""The fit of a selected model, laid out over all the candidates' columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.jit import leaf, reduction
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, as_floats, row_index
from mcstudy.stats.regression import fits
from mcstudy.stats.regression.core import workspace_in, workspace_size
from mcstudy.stats.regression.inputs import ABSENT, Problem
from mcstudy.stats.regression.linear import WLSFit, fill_result, result_arrays, result_fields
from mcstudy.stats.regression.panels import clear, read_only
from mcstudy.stats.regression.status import OK
from mcstudy.stats.selection.candidates import Candidates, Integers

if TYPE_CHECKING:
    import pandas as pd

    from mcstudy.stats.regression.coding import Coding


def fit_chosen(
    problem: Problem, candidates: Candidates, entry: Integers, statuses: Floats
) -> tuple[Any, ...]:
    """The fields of a `SelectedFit` of the terms whose `entry` is 0 or more, and any column in no term."""
    (_, n, p), arrays, shaped = problem.X.shape, result_arrays(problem), problem.shaped
    included = np.empty((len(entry), p), bool)
    data = problem.X, problem.y, problem.vectors.get("weights", ABSENT)
    arguments, size = (*data, *candidates[1:3], statuses, entry, included, *arrays), workspace_size(n, p)

    def work(start: int, stop: int) -> None:
        _fit_rows(start, stop, *arguments, np.empty(p, np.uintp), np.empty(size + p * (n + p + 4)))

    in_threads(work, len(entry), 500 + n * p)
    return *result_fields(problem, "classical", *arrays), candidates.labels, shaped(included), shaped(entry)


@reduction
def _fit_rows(start: int, stop: int, X: Floats, y: Floats, w: Floats, *arrays: Any) -> None:
    starts, columns, statuses, entry, included, coef, se, fitted, residuals, totals, basis, places, memory = (
        arrays
    )
    n = X.shape[1]
    for r in range(start, stop):
        if statuses[r] != OK:
            entry[r].fill(-1)
            included[r].fill(False)
            for vector in (coef[r], se[r], fitted[r], residuals[r], totals[r], basis[r].reshape(-1)):
                vector.fill(np.nan)
            totals[r, fits.STATUS], totals[r, fits.N], totals[r, fits.RANK] = statuses[r], 0, 0
            totals[r, fits.INTERCEPT] = -1
            continue
        k = _list_columns(starts, columns, entry[r], included[r], places)
        design, small = memory[: n * k].reshape(n, k), memory[n * k : k * (n + k + 4)].reshape(k + 4, k)
        _gather(X[row_index(X, r)], places, design)
        space = workspace_in(memory[k * (n + k + 4) :], n, k)
        chosen, response, weights = read_only(design), y[row_index(y, r)], w[row_index(w, r)]
        own_coef, own_se, own_basis = small[-2], small[-1], small[:-2]
        fill_result(
            chosen, response, weights, space, own_coef, own_se, fitted[r], residuals[r], totals[r], own_basis
        )
        _scatter(small, places, coef[r], se[r], basis[r])
        if totals[r, fits.INTERCEPT] >= 0:
            totals[r, fits.INTERCEPT] = places[int(totals[r, fits.INTERCEPT])]


@leaf
def _list_columns(
    starts: Integers, columns: Integers, entry: Integers, included: NDArray[np.bool_], places: Any
) -> int:
    included.fill(True)
    for t in range(len(entry)):
        for place in range(starts[t], starts[t + 1]):
            included[columns[place]] = entry[t] >= 0
    count = 0
    for j in range(len(included)):
        places[count] = j
        count += included[j]
    return count


@leaf
def _gather(X: Floats, places: Any, design: Floats) -> None:
    n, k = design.shape
    for start in range(0, n, 64):  # down short stretches of a column: rows may hold only a value or two
        source, target = X[start : start + 64], design[start : start + 64]
        for j in range(k):
            column = places[j]
            for i in range(len(source)):
                target[i, j] = source[i, column]


@leaf
def _scatter(small: Floats, places: Any, coef: Floats, se: Floats, basis: Floats) -> None:
    """`small` holds the selected columns' basis, and then their coefficients and standard errors."""
    coef.fill(0.0)
    se.fill(0.0)
    clear(basis)
    for j in range(small.shape[1]):
        place = places[j]
        coef[place], se[place] = small[-2, j], small[-1, j]
        basis[fits.CENTRE, place], basis[fits.CENTRED_COEF, place] = (
            small[fits.CENTRE, j],
            small[fits.CENTRED_COEF, j],
        )
        source, target = small[fits.INVERSE + j], basis[fits.INVERSE + np.intp(place)]
        for i in range(j + 1):
            target[places[i]] = source[i]


def _coding_of(coding: Coding, terms: list[str]) -> Coding:
    """The coding of only these terms, with the levels, centres and knots that the whole one learnt."""
    chosen = replace(coding, formula=coding.model.with_terms(terms or ["1"]))
    texts = [factor.text for factor in coding.model.factors]
    places = dict(enumerate(texts.index(factor.text) for factor in chosen.model.factors))
    chosen._levels = {new: coding._levels[old] for new, old in places.items()}
    chosen.origins = {new: coding.origins[old] for new, old in places.items() if old in coding.origins}
    return chosen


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

    def _new_rows(self, data: Any) -> Floats:
        """Only the selected columns are read, which in a block are those of any data set."""
        used: Any = self.included.reshape(-1, len(self.names)).any(axis=0)
        if self._coding and (hasattr(data, "columns") or hasattr(data, "keys")):
            terms = [term for t, term in enumerate(self.candidates) if self.selected[..., t].any()]
            given = _coding_of(self._coding, terms).matrix(data)[..., : used.sum()]
        elif self._names and hasattr(data, "columns") and tuple(map(str, data.columns)) != self._names:
            labels = {str(label): label for label in data.columns}
            if absent := [name for name in compress(self._names, used) if name not in labels]:
                raise ValueError(f"X has no column {absent[0]!r}")
            given = as_floats("X", data[[labels[name] for name in compress(self._names, used)]])
        else:
            rows = as_floats("X", data)
            rows = np.where(used, rows, 0.0) if rows.shape[-1:] == used.shape else rows
            return self._shifted(self._checked_rows("X", rows))
        rows = np.zeros((*given.shape[:-1], len(used)))
        rows[..., used] = given
        return self._checked_rows("X", rows)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each selected column."""
        return super().table(level)[self.included]
