"""Stepwise selection for linear models."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.errors import printable
from mcstudy.numeric.jit import kernel
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, one_of, row
from mcstudy.stats.regression import fits
from mcstudy.stats.regression.core import fit_into, workspace
from mcstudy.stats.regression.inputs import ABSENT, read_problem
from mcstudy.stats.regression.linear import log_weight, normal_loglik, result_arrays, result_fields
from mcstudy.stats.regression.status import NO_RESIDUAL_DF, OK
from mcstudy.stats.selection import walk as tracing
from mcstudy.stats.selection.candidates import Candidates, Integers, candidates_of
from mcstudy.stats.selection.chosen import SelectedFit, fail, fit_chosen
from mcstudy.stats.selection.criteria import AIC, CRITERIA
from mcstudy.stats.selection.updating import compress, new_model
from mcstudy.stats.selection.walk import Rule, walk

if TYPE_CHECKING:
    import pandas as pd

_NO_TRACE = np.empty((0, tracing.TRACED))


def stepwise(
    X: Any,
    y: Any,
    direction: str = "both",
    criterion: str = "AIC",
    threshold: float | tuple[float, float] | None = None,
    *,
    weights: Any = None,
    keep: Any = None,
    start: Any = None,
    terms: Sequence[Any] | None = None,
    missing: str = "raise",
) -> StepwiseFit:
    """Select among the terms of a formula, or the columns of X, one term at a time.

    `direction` is "forward", "backward" or "both". By the `criterion` "F", "LRT" or "Wald", a term earns
    its place if its p-value is below `threshold` (0.05); by "AIC" or "BIC", if it lowers that by more than
    `threshold` (0). A pair gives one threshold for entering and one for staying.

    The intercept and the terms in `keep` are in every model. The search begins with the terms in `start`,
    or with "all" of them: by default all for backward, and otherwise none. For arrays, `terms` labels
    each column, and columns with one label move together.
    """
    rule = _rule(direction, criterion, threshold)
    problem = read_problem(X, y, missing, weights=weights)
    candidates = candidates_of(problem, terms)
    everything = start == "all" if isinstance(start, str) else start is None and direction == "backward"
    kept = candidates.marked("keep", keep)
    first = ~candidates.marked("start", None) if everything else candidates.marked("start", start)
    arrays, (_, n, p) = result_arrays(problem), problem.X.shape
    rows, data = len(arrays[0]), (problem.X, problem.y, problem.vectors.get("weights", ABSENT))
    entry, included = np.empty((rows, len(kept)), np.intp), np.empty((rows, p), bool)
    compressed = np.empty((rows, p + 1, min(n, p) + 2))
    arguments = (*data, *candidates[1:], kept, first, *rule, entry, included, compressed, *arrays)
    in_threads(lambda *part: _search_rows(*part, *arguments), rows, 2000 + p * (n + p * (30 + 0.05 * n)))
    if not problem.leading and arrays[4][0, fits.STATUS] == NO_RESIDUAL_DF:
        raise ValueError(
            f"the starting model leaves no residual degrees of freedom: there are {p} columns for at most "
            f"{n} rows; search forward from a smaller model"
        )
    chosen = (candidates.labels, problem.shaped(included), problem.shaped(entry))
    search = _Search(candidates, kept, first, rule)
    return StepwiseFit(
        *result_fields(problem, "classical", *arrays), *chosen, problem.shaped(compressed), search
    )


def _rule(direction: str, criterion: str, threshold: Any) -> Rule:
    one_of("direction", direction, ("forward", "backward", "both"))
    code = CRITERIA.index(one_of("criterion", criterion, CRITERIA))
    is_test = code < AIC
    if threshold is None:
        threshold = 0.05 if is_test else 0.0
    pair = tuple(threshold) if isinstance(threshold, tuple | list) else (threshold, threshold)
    if len(pair) != 2 or not all(
        isinstance(v, Real) and (0 < v <= 1 if is_test else 0 <= v < math.inf) for v in pair
    ):
        meaning = "a p-value above 0" if is_test else "a difference of 0 or more"
        raise ValueError(f"threshold for {criterion} must be {meaning}, or a pair of them, not {threshold!r}")
    enter, stay = (-math.log(v) if is_test else float(v) for v in pair)
    if stay > enter:
        raise ValueError(f"threshold {threshold!r} makes it harder for a term to stay than to enter")
    return Rule(code, direction != "backward", direction != "forward", enter, stay)


@kernel
def _search_rows(
    start: int,
    stop: int,
    X: Floats,
    y: Floats,
    w: Floats,
    starts: Integers,
    columns: Integers,
    margins: Integers,
    kept: NDArray[np.bool_],
    first: NDArray[np.bool_],
    criterion: int,
    forward: bool,
    backward: bool,
    enter: float,
    stay: float,
    entry: Integers,
    included: NDArray[np.bool_],
    compressed: Floats,
    coef: Floats,
    se: Floats,
    fitted: Floats,
    residuals: Floats,
    totals: Floats,
    basis: Floats,
) -> None:
    _, n, p = X.shape
    space, model, no_trace = workspace(n, p), new_model(n, p), np.empty((0, tracing.TRACED))
    rule = Rule(criterion, forward, backward, enter, stay)
    for r in range(start, stop):
        data = (row(X, r), row(y, r), row(w, r))
        status, used, _, intercept, _ = fit_into(*data, space, coef[r], residuals[r])
        if status == OK:
            compress(space, intercept, model)
            status, _ = walk(
                model, used, intercept, starts, columns, margins, kept, first, rule, entry[r], no_trace
            )
        if status == OK:
            outputs = (coef[r], se[r], fitted[r], residuals[r], totals[r], basis[r])
            fit_chosen(*data, starts, columns, entry[r], included[r], *outputs)
        else:
            vectors = (coef[r], se[r], fitted[r], residuals[r], basis[r].ravel(), compressed[r].ravel())
            fail(status, entry[r], included[r], totals[r], *vectors)
        for j in range(p + 1 if status == OK else 0):
            compressed[r, j, -1] = model.limits[j]
            for k in range(compressed.shape[2] - 1):
                compressed[r, j, k] = model.vectors[j, k]


@dataclass(frozen=True, eq=False)
class _Search:
    candidates: Candidates
    kept: NDArray[np.bool_]
    first: NDArray[np.bool_]
    rule: Rule


@dataclass(frozen=True, eq=False, repr=False)
class StepwiseFit(SelectedFit):
    """The result of `stepwise`: the final fit, and the path to it."""

    # Each column's coordinates and limit. Walking them again is cheaper than storing every path of a block.
    _compressed: Floats
    _search: _Search

    @property
    def path(self) -> pd.DataFrame:
        """For one data set, each step's model ("current") and then every move considered from it."""
        import pandas as pd

        self._require_single("path")
        trace, criterion = self._trace(), CRITERIA[self._search.rule.criterion]
        term, rank = trace[:, tracing.TERM].astype(int), trace[:, tracing.RANK]
        path = {
            "step": trace[:, tracing.STEP].astype(int) + 1,
            "move": np.where(term < 0, "current", np.where(trace[:, tracing.ADDED], "add", "drop")),
            "term": np.array([*self.candidates, ""])[term],
            "df": trace[:, tracing.DF].astype(int),
            "rss": trace[:, tracing.RSS],
        }
        if criterion in ("AIC", "BIC"):
            loglik = normal_loglik(path["rss"], self.n, log_weight(self._weights))
            path[criterion] = -2 * loglik + (rank + 1) * (2 if criterion == "AIC" else np.log(self.n))
        else:
            path |= {"statistic": trace[:, tracing.STATISTIC], "p_value": np.exp(-trace[:, tracing.EVIDENCE])}
        return pd.DataFrame({**path, "chosen": trace[:, tracing.CHOSEN] > 0})

    def _trace(self) -> Floats:
        if np.isnan(self.rss):
            return _NO_TRACE
        search, model = self._search, new_model(*self._design.shape)
        model.vectors.fill(0)
        model.vectors[:, : self._compressed.shape[1] - 1] = self._compressed[:, :-1]
        model.limits[:] = self._compressed[:, -1]
        setting = (model, int(self.n), int(self._total(fits.INTERCEPT)), *search.candidates[1:])
        arguments = (*setting, search.kept, search.first, search.rule, np.empty(len(search.kept), np.intp))
        trace = np.empty((walk(*arguments, _NO_TRACE)[1], tracing.TRACED))
        walk(*arguments, trace)
        return trace

    def __str__(self) -> str:
        if self.coef.ndim > 1:
            return repr(self)
        path = self.path
        path = path.assign(term=path.term.map(printable), chosen=np.where(path.chosen, "*", ""))
        return f"{path.to_string(index=False, float_format='{:.6g}'.format, na_rep='')}\n\n{self!r}"
