"""Stepwise selection for linear models."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.errors import printable
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, one_of
from mcstudy.stats.regression.linear import log_weight, normal_loglik
from mcstudy.stats.regression.status import NO_RESIDUAL_DF
from mcstudy.stats.selection import walk as tracing
from mcstudy.stats.selection.candidates import Candidates, Integers, read_candidates
from mcstudy.stats.selection.chosen import SelectedFit, fit_chosen
from mcstudy.stats.selection.coordinates import STATUS, Coordinates, coordinates_of
from mcstudy.stats.selection.criteria import AIC, CRITERIA
from mcstudy.stats.selection.walk import Rule, walk_rows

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
    problem, candidates = read_candidates(X, y, missing, weights, terms)
    everything = start == "all" if isinstance(start, str) else start is None and direction == "backward"
    kept = candidates.marked("keep", keep)
    first = ~candidates.marked("start", None) if everything else candidates.marked("start", start)
    found, search = coordinates_of(problem), _Search(candidates, kept, first, rule)
    (_, n, p), shaped = problem.X.shape, problem.shaped
    entry = np.empty((len(found.facts), len(kept)), np.intp)
    in_threads(
        lambda start, stop: search.run(start, stop, found, entry, _NO_TRACE),
        len(entry),
        500 + p * p * (12 + p / 4),
    )
    if not problem.leading and found.facts[0, STATUS] == NO_RESIDUAL_DF:
        raise ValueError(
            f"the starting model leaves no residual degrees of freedom: there are {p} columns for at most "
            f"{n} rows; search forward from a smaller model"
        )
    fields = fit_chosen(problem, candidates, entry, found.facts[:, STATUS].copy())
    if problem.leading:
        search = _Search(candidates.repeated(problem), shaped(kept[None]), shaped(first[None]), rule)
    fields += (*map(shaped, found), search)
    return StepwiseFit(*fields)._unshifted()


def _rule(direction: str, criterion: str, threshold: Any) -> Rule:
    one_of("direction", direction, ("forward", "backward", "both"))
    code = CRITERIA.index(one_of("criterion", criterion, CRITERIA))
    is_test = code < AIC
    if threshold is None:
        threshold = 0.05 if is_test else 0.0
    pair = tuple(threshold) if isinstance(threshold, tuple | list) else (threshold, threshold)
    numbers = len(pair) == 2 and all(isinstance(v, int | float | np.number) for v in pair)
    if not (numbers and all(0 < v <= 1 if is_test else 0 <= v < math.inf for v in pair)):
        meaning = "a p-value above 0" if is_test else "a difference of 0 or more"
        raise ValueError(f"threshold for {criterion} must be {meaning}, or a pair of them, not {threshold!r}")
    enter, stay = (-math.log(v) if is_test else float(v) for v in pair)
    if stay > enter:
        raise ValueError(f"threshold {threshold!r} makes it harder for a term to stay than to enter")
    return Rule(code, direction != "backward", direction != "forward", enter, stay)


@dataclass(frozen=True, eq=False)
class _Search:
    candidates: Candidates
    kept: NDArray[np.bool_]
    first: NDArray[np.bool_]
    rule: Rule

    def run(self, start: int, stop: int, found: Coordinates, entry: Integers, trace: Floats) -> int:
        arrays = (*found, *self.candidates[1:], self.kept, self.first, entry, trace)
        return walk_rows(start, stop, self.rule[:], *arrays)


@dataclass(frozen=True, eq=False, repr=False)
class StepwiseFit(SelectedFit):
    """The result of `stepwise`: the final fit, and the path to it."""

    # The fields of `Coordinates`. Walking them again is cheaper than storing every path of a block.
    _vectors: Floats
    _limits: Floats
    _facts: Floats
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
        found = Coordinates(*(array[None].copy() for array in (self._vectors, self._limits, self._facts)))
        entry = self._entry[None].copy()
        trace = np.empty((self._search.run(0, 1, found, entry, _NO_TRACE), tracing.TRACED))
        self._search.run(0, 1, found, entry, trace)
        return trace

    def __str__(self) -> str:
        if self.coef.ndim > 1:
            return repr(self)
        path = self.path
        path = path.assign(term=path.term.map(printable), chosen=np.where(path.chosen, "*", ""))
        return f"{path.to_string(index=False, float_format='{:.6g}'.format, na_rep='')}\n\n{self!r}"
