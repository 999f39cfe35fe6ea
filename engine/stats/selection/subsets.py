"""The best linear models of each size."""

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
from mcstudy.stats.options import whole_number
from mcstudy.stats.regression.inputs import ABSENT, Problem, read_problem, report
from mcstudy.stats.regression.linear import log_weight, normal_loglik
from mcstudy.stats.regression.status import NO_RESIDUAL_DF, NOT_CONVERGED, OK
from mcstudy.stats.selection.branching import search_rows
from mcstudy.stats.selection.candidates import Candidates, Integers, read_candidates
from mcstudy.stats.selection.chosen import SelectedFit, fit_chosen
from mcstudy.stats.selection.coordinates import FULL_VARIANCE, INTERCEPT, STATUS, TOTAL_SS, N, coordinates_of

if TYPE_CHECKING:
    import pandas as pd

    from mcstudy.stats.regression.coding import Coding

MAX_TERMS = 40  # for a search of all sizes
MAX_WORK = 2 * 10**12  # with more terms: the subsets up to `max_size`, times the squared number of columns
MAX_STEPS = 3 * 10**10  # for one data set; how many a search needs depends on the data
MAX_BEST = 1000


def best_subsets(
    X: Any,
    y: Any,
    max_size: int | None = None,
    nbest: int = 1,
    *,
    weights: Any = None,
    keep: Any = None,
    terms: Sequence[Any] | None = None,
    missing: str = "raise",
) -> Subsets:
    """The `nbest` models of least residual sum of squares with 0, 1, ..., `max_size` terms.

    The intercept and the terms in `keep` are in every model and do not count in its size. The other
    arguments are those of `stepwise`. More than 40 terms need a small `max_size`, and a search
    that proves too long stops with an error.
    """
    problem, candidates = read_candidates(X, y, missing, weights, terms)
    rows, (_, n, p) = math.prod(problem.leading), problem.X.shape
    kept = candidates.marked("keep", keep)
    free = len(kept) - int(np.count_nonzero(kept))
    nbest = whole_number("nbest", nbest, 1, MAX_BEST)
    largest = min(free, n - 1, free if max_size is None else whole_number("max_size", max_size, 0))
    _check_size(free - (problem.coding is None and bool((problem.X[0] == 1).all(axis=0).any())), p, largest)
    shape = (rows, largest + 1, nbest)
    rss, ranks, selected = (
        np.full(shape, np.inf),
        np.zeros(shape, np.intp),
        np.zeros((*shape, len(kept)), bool),
    )
    found, w = coordinates_of(problem), problem.vectors.get("weights", ABSENT)
    facts, arguments = found.facts, (*found, *candidates[1:], kept, rss, ranks, selected)
    in_threads(
        lambda start, stop: search_rows(start, stop, MAX_STEPS, *arguments), rows, 2000 * 1.2 ** min(free, 50)
    )
    if (facts[:, STATUS] == NOT_CONVERGED).any():
        raise ValueError(
            "best_subsets gave up, because too many models fit about equally well to search them all; "
            f"lower max_size (now {largest}) or nbest, name terms to keep, or use stepwise"
        )
    if not problem.leading and facts[0, STATUS] == NO_RESIDUAL_DF:
        raise ValueError("the terms in every model leave no residual degrees of freedom")
    if not problem.leading and facts[0, STATUS]:
        report(problem, facts[0, STATUS])
    listed: Any = (rss < np.inf).any(axis=0)
    listed[0, 0] = True  # even if every data set failed
    sizes, places = np.nonzero(listed)
    rss, shaped = rss[:, sizes, places], problem.shaped
    rss[rss == np.inf] = np.nan
    models = (sizes[None], selected[:, sizes, places], rss, ranks[:, sizes, places], facts)
    data = (shaped(problem.X.copy()), shaped(problem.y.copy()), None if w is ABSENT else shaped(w.copy()))
    dropped = None if problem.dropped is None else shaped(problem.dropped)
    source = _Source(
        candidates.repeated(problem), problem.names, problem.coding, *problem.all_shaped(problem.shift)
    )
    fields: Any = (*map(shaped, models), *data, dropped, source)
    return Subsets(*fields)


def _check_size(terms: int, columns: int, largest: int) -> None:
    work = 0
    for size in range(largest + 1 if terms > MAX_TERMS else 0):
        work += math.comb(terms, size) * columns**2
        if work > MAX_WORK:
            raise ValueError(
                f"best_subsets searches all sizes for at most {MAX_TERMS} terms; with {terms} terms, "
                f"max_size can be at most {size - 1}. Or use stepwise"
            )


@dataclass(frozen=True, eq=False)
class _Source:
    candidates: Candidates
    names: tuple[str, ...] | None
    coding: Coding | None
    shift: Floats | None


@dataclass(frozen=True, eq=False, repr=False)
class Subsets:
    """Models along the last axis, by size and then by fit. In a block, NaN marks one that a row lacks."""

    size: Integers
    selected: NDArray[np.bool_]  # (..., models, candidates)
    rss: Floats
    rank: Integers
    _facts: Floats
    _design: Floats
    _response: Floats
    _weights: Floats | None
    _dropped: NDArray[np.bool_] | None
    _source: _Source

    @property
    def candidates(self) -> tuple[str, ...]:
        return self._source.candidates.labels

    @property
    def status(self) -> Any:
        return self._facts[..., STATUS].astype(int)[()]

    @property
    def n(self) -> Any:
        return self._facts[..., N].astype(int)[()]

    @property
    def adj_r2(self) -> Floats:
        n, total = self._facts[..., N, None], self._facts[..., TOTAL_SS, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            return 1 - self.rss / (n - self.rank) / total * (n - (self._facts[..., INTERCEPT, None] >= 0))

    @property
    def cp(self) -> Floats:
        """Mallows' statistic; NaN if the model with all terms leaves no residual degrees of freedom."""
        return self.rss / self._facts[..., FULL_VARIANCE, None] - self._facts[..., N, None] + 2 * self.rank

    def _penalised(self, penalty: Any) -> Floats:
        log_weights = np.asarray(log_weight(self._weights))[..., None]
        return -2 * normal_loglik(self.rss, self._facts[..., N, None], log_weights) + penalty * (
            self.rank + 1
        )

    @property
    def aic(self) -> Floats:
        return self._penalised(2)

    @property
    def bic(self) -> Floats:
        return self._penalised(np.log(np.maximum(self._facts[..., N, None], 1)))

    def best(self, criterion: str = "BIC") -> SelectedFit:
        """The fit of the model that is best by "AIC", "BIC", "Cp" or "adj_r2"."""
        one_of("criterion", criterion, ("AIC", "BIC", "Cp", "adj_r2"))
        scores = getattr(self, criterion.lower()) * (-1 if criterion == "adj_r2" else 1)
        winner = np.where(np.isnan(scores), np.inf, scores).argmin(axis=-1)
        statuses = np.where((self.status == OK) & np.isnan(scores).all(axis=-1), NO_RESIDUAL_DF, self.status)
        if statuses.ndim == 0 and statuses:
            raise ValueError(f"{criterion} is undefined here: the model with all terms fits y exactly")
        source = self._source
        given = read_problem(self._design, self._response, "raise", weights=self._weights)
        dropped = None if self._dropped is None else self._dropped.reshape(statuses.size, -1)
        shift = None if source.shift is None else source.shift.reshape(-1, *source.shift.shape[-2:])
        problem = Problem(*given[:4], dropped, source.names, source.coding, shift)
        first = (slice(1),) * statuses.ndim
        starts, members = (array[first].flatten() for array in source.candidates[1:3])
        candidates = source.candidates._replace(starts=starts, members=members)
        chosen = np.take_along_axis(self.selected, winner[..., None, None], axis=-2)
        entry = chosen.reshape(statuses.size, len(self.candidates)).astype(np.intp) - 1
        fields = fit_chosen(problem, candidates, entry, statuses.astype(float).ravel())
        return SelectedFit(*fields)._unshifted()

    def table(self) -> pd.DataFrame:
        """A row for each model of one data set."""
        import pandas as pd

        if self.rss.ndim > 1:
            raise ValueError(f"table is for one data set, but this is a block of shape {self.rss.shape[:-1]}")
        terms = [tuple(self.candidates[t] for t in np.flatnonzero(model)) for model in self.selected]
        measures = {name: getattr(self, name) for name in ("rss", "adj_r2", "cp", "aic", "bic")}
        return pd.DataFrame({"size": self.size, **measures, "terms": terms})

    def __repr__(self) -> str:
        if self.rss.ndim > 1:
            return f"<Subsets block {self.rss.shape[:-1]}: {self.rss.shape[-1]} models>"
        table = self.table()
        table["terms"] = [printable(" + ".join(terms)) for terms in table.terms]
        return table.to_string(index=False, float_format="{:.6g}".format)
