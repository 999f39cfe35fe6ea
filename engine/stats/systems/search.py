"""`sur_search`: the staged search for seemingly unrelated regressions."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcstudy.numeric.threads import in_threads
from mcstudy.random import Rng, stream_keys
from mcstudy.stats.arrays import Floats, as_block, as_floats, check_alignment, one_of, require
from mcstudy.stats.options import whole_number
from mcstudy.stats.systems.design import labels_of
from mcstudy.stats.systems.planning import places, search_plan
from mcstudy.stats.systems.ranking import new_found
from mcstudy.stats.systems.scoring import METRICS
from mcstudy.stats.systems.stages import BAD_VALUES, SMALL_POOL, Plan, new_memory, search_block

if TYPE_CHECKING:
    import pandas as pd

MAX_BEST = 10_000


@dataclass(frozen=True, eq=False)
class SURSearch:
    """The best models for each metric and target, best first. Past the last model found, `values` is
    infinite and `group` is −1. `free` and `coef` are those of the target's equation in the full sample."""

    values: Floats = field(repr=False)  # (..., metrics, targets, best)
    group: NDArray[np.int64] = field(repr=False)  # the same shape: an index into `groups`
    variables: NDArray[np.bool_] = field(repr=False)  # (..., metrics, targets, best, candidates)
    free: NDArray[np.bool_] = field(repr=False)
    coef: Floats = field(repr=False)
    inclusion: Floats = field(repr=False)  # (..., metrics, targets, candidates)
    models: NDArray[np.int64]
    failures: NDArray[np.int64]  # models with a singular full-sample fit
    split_failures: NDArray[np.int64]  # singular training fits of the other models
    status: NDArray[np.int64]  # 0, or why a block's row is NaN
    metrics: tuple[str, ...]
    targets: tuple[str, ...]
    candidates: tuple[str, ...] = field(repr=False)
    groups: tuple[tuple[str, ...], ...]

    def best(self, metric: str, target: str | int) -> "pd.DataFrame":
        """One list as a table. `target` is a name, or a position in `targets`."""
        import pandas as pd

        at = self._metric(metric), places("target", [target], self.targets)[0]
        rows = [
            (value, self.groups[group], *(tuple(itertools.compress(self.candidates, mask)) for mask in masks))
            for value, group, *masks in zip(
                self.values[at], self.group[at], self.variables[at], self.free[at], strict=True
            )
            if group >= 0
        ]
        return pd.DataFrame(rows, columns=[metric, "group", "variables", "free"]).rename_axis("rank")

    def inclusion_table(self, metric: str) -> "pd.DataFrame":
        """A row for each candidate, and a column for each target."""
        import pandas as pd

        return pd.DataFrame(self.inclusion[self._metric(metric)].T, self.candidates, self.targets)

    def _metric(self, metric: str) -> int:
        if self.values.ndim > 3:
            raise ValueError(
                f"a table needs one search, but this is a block of shape {self.values.shape[:-3]}"
            )
        return self.metrics.index(one_of("metric", metric, self.metrics))


def sur_search(
    X: ArrayLike,
    Y: ArrayLike,
    sizes: int | Sequence[int] | Sequence[Sequence[int]],
    pools: int | Sequence[int] = (),
    *,
    groups: Sequence[Sequence[int | str]] | None = None,
    targets: Sequence[int | str] | None = None,
    intercept: bool = False,
    always: Sequence[int | str] = (),
    metrics: str | Sequence[str] = METRICS,
    best: int = 10,
    significance: float | None = None,
    rounds: int = 1,
    splits: int | ArrayLike = 6,
    train: float = 0.75,
    rng: Rng = None,
) -> SURSearch:
    """Fit subsets of the candidates `X`, (..., n, p), to groups of the responses `Y`, (..., n, m).

    `sizes` lists each stage's subset sizes. Stage one draws on all candidates; each later one on a pool
    of at least `pools[i]` candidates from the best models of the stage before. `significance` and `rounds`
    are as in `sur`. RMSE and CRPS come from `splits`, a count of random permutations or the permutations
    themselves, whose first `train` share of rows is fitted and whose other rows are predicted.

    >>> found = sur_search(X, Y, sizes=[[1, 2], [3]], pools=[5], significance=0.1, rng=1)
    >>> found.best("sic", target=0)
    """
    check_alignment(X, Y=Y)
    leading, (x, y) = as_block(X=(X, 2), Y=(Y, 2))
    (n, p), rows = x.shape[1:], math.prod(leading)
    if y.shape[1] != n or 0 in y.shape[1:] or p == 0:
        raise ValueError(
            f"X and Y need the same rows and one or more columns, but are {x.shape[1:]} and {y.shape[1:]}"
        )
    best = whole_number("best", best, 1, MAX_BEST)
    candidates, responses = labels_of(X, "x", p), labels_of(Y, "y", y.shape[2])
    given = _permutations(splits, n) if np.iterable(splits) else None
    plan = search_plan(
        n,
        candidates,
        responses,
        sizes,
        pools,
        groups=groups,
        targets=targets,
        intercept=intercept,
        always=always,
        metrics=metrics,
        significance=significance,
        rounds=rounds,
        splits=splits if given is None else len(given),  # type: ignore[arg-type]
        train=train,
    )
    orders = np.zeros((plan.splits, n), np.int64) if given is None else given[: plan.splits]
    keys = stream_keys(rng, leading) if plan.splits and given is None else np.empty(0, np.uint64)
    chosen = sorted(
        (place, name) for place, name in zip(plan.targets.tolist(), responses, strict=True) if place >= 0
    )
    found = new_found(rows, len(plan.metrics) * len(chosen), best, p)

    def work(start: int, stop: int) -> None:
        search_block(x, y, keys, plan, new_memory(plan, orders, found), found, start, stop)

    in_threads(work, rows, 5_000 * p)
    if found.status.any():
        if not leading:
            _explain(found.status[0], plan, x[0], y[0])
        for values, blank in zip(found, (np.nan, -1, False, False, np.nan, np.nan), strict=False):
            values[found.status != 0] = blank
    lists = (*leading, len(plan.metrics), len(chosen))
    fields: Any = [each.reshape(lists + each.shape[2:]) for each in found[:6]]
    fields += [each.reshape(leading)[()] for each in (*found.counts.T, found.status)]
    return SURSearch(  # type: ignore[misc]
        *fields,
        metrics=tuple(METRICS[kind] for kind in plan.metrics),
        targets=tuple(name for _, name in chosen),
        candidates=candidates,
        groups=tuple(tuple(responses[j] for j in group[:count]) for count, *group in plan.groups.tolist()),
    )


def _permutations(splits: Any, n: int) -> NDArray[np.int64]:
    orders = as_floats("splits", splits)
    if orders.shape[1:] != (n,) or (np.sort(orders, axis=1) != np.arange(n)).any():
        raise ValueError(f"splits must be a count, or have a permutation of 0 to {n - 1} in each row")
    return orders.astype(np.int64)


def _explain(status: int, plan: Plan, X: Floats, Y: Floats) -> None:
    if status == BAD_VALUES:
        require("X", X, np.isfinite(X), "finite")
        require("Y", Y, np.isfinite(Y), "finite")
        raise ValueError("a column of X or Y is beyond 1e60, or all within 1e-60 of 0: rescale it")
    if status == SMALL_POOL:
        raise ValueError("a stage's pool has fewer candidates than one of its sizes: raise pools or best")
    raise ValueError(
        "every fit for some target is singular. A model needs as many training rows "
        f"(there are {plan.train}) as regressors plus equations, regressors that are not collinear, "
        "and responses that are neither fitted exactly nor linearly dependent. "
        "From a variable far from 0, such as a timestamp, subtract a typical value before forming products"
    )
