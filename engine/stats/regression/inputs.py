"""Checking a regression's arguments, and explaining a fit that went wrong."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcstudy.stats.arrays import Floats, as_block, as_floats, check_alignment, one_of, require
from mcstudy.stats.regression import status as codes

if TYPE_CHECKING:
    from mcstudy.stats.regression.coding import Coding

ABSENT = as_floats("", np.empty((1, 0)))  # what kernels take for an optional vector that was not given
MAX_COLUMNS = 5000

_CAVEATS = {
    codes.NO_RESIDUAL_DF: "no degrees of freedom are left to estimate the variance: standard errors are NaN",
    codes.FULL_LEVERAGE: "a row has leverage 1: standard errors of the coefficients that rest on it are NaN",
    codes.NOT_CONVERGED: "the fit did not converge; raise max_iterations or simplify the model",
    codes.SEPARATED: "the data are separated: some coefficients have no finite estimate",
    codes.NOT_COUNTS: "y does not hold whole counts: give trials or weights, or use the quasi family",
}


class Problem(NamedTuple):
    """A regression's arrays, each with one leading axis as from `as_block`."""

    leading: tuple[int, ...]
    X: Floats
    y: Floats
    vectors: dict[str, Floats]  # those of weights, offset, trials and cluster that were given
    dropped: NDArray[np.bool_] | None  # a block's incomplete rows, which have been given weight 0
    names: tuple[str, ...] | None
    coding: Coding | None
    shift: Floats | None = None  # U of `origins`, if X is the formula's design times that

    def shaped(self, array: Any) -> Any:
        """`array` with the block's leading axes in place of its first."""
        leading = self.leading
        if not leading:
            return array[0]
        if leading == array.shape[:1]:
            return array
        if len(array) != 1:
            return array.reshape(leading + array.shape[1:])
        one = np.ascontiguousarray(array)  # np.broadcast_to would take as long as twenty small fits
        repeated = np.ndarray(
            leading + one.shape[1:], one.dtype, one, 0, (0,) * len(leading) + one.strides[1:]
        )
        repeated.setflags(False)  # type: ignore[call-arg]
        return repeated

    def all_shaped(self, *arrays: Floats | None) -> list[Any]:
        if not self.leading:
            return [None if array is None else array[0] for array in arrays]
        rows = self.leading[0] if len(self.leading) == 1 else -1
        return [array if array is None or len(array) == rows else self.shaped(array) for array in arrays]

    def with_own_design(self) -> Problem:
        leading, X, y, vectors, *rest = self
        vectors = vectors and {name: vector.copy() for name, vector in vectors.items()}
        return Problem._make((leading, X.copy(), y, vectors, *rest))

    def blank_dropped(self, *arrays: Floats) -> None:
        if self.dropped is not None:
            for array in arrays:
                np.copyto(array, np.nan, where=self.dropped)


def read_problem(X: Any, y: Any, missing: str, *, shift: bool = False, **given: Any) -> Problem:
    """From arrays, or from a formula `X` and a table `y`, whose columns `given` may then name.

    `shift` lets a formula move the origins of variables that lie far from 0.
    """
    drop = missing != "raise" and one_of("missing", missing, ("raise", "drop")) == "drop"
    for name in tuple(given):
        if given[name] is None:
            del given[name]
    names = coding = moved = None
    if isinstance(X, str):
        from mcstudy.stats.regression.formulas import design_from, shifted_design_from

        if shift:
            X, y, given, coding, moved = shifted_design_from(X, y, given, drop)
        else:
            X, y, given, coding = design_from(X, y, given, drop)
        names = coding.names
    elif type(X) is not np.ndarray:
        check_alignment(X, y=y, **given)
        names = tuple(map(str, X.columns)) if hasattr(X, "columns") else None
    if given and type(y) is not np.ndarray:
        check_alignment(y, **given)
    if "cluster" in given:
        given["cluster"] = number_clusters(given["cluster"])
    X, y, vectors = as_floats("X", X), as_floats("y", y), {}
    one_design = X.ndim == 2 and 0 < y.ndim <= 2
    for name, value in given.items():
        vector = as_floats(name, value)
        vectors[name], one_design = vector[None], one_design and vector.ndim == 1
    if one_design:  # as_block would add a fifth to the time of a small fit
        leading, X, y = y.shape[:-1], X[None], y[None] if y.ndim == 1 else y
    else:
        leading, (X, y, *rest) = as_block(
            X=(X, 2), y=(y, 1), **{k: (v[0, ...], 1) for k, v in vectors.items()}
        )
        vectors = dict(zip(given, rest, strict=True))
    _, n, p = X.shape
    if not (n and 0 < p <= MAX_COLUMNS):
        raise ValueError(f"X needs a row and 1 to {MAX_COLUMNS} columns, but has {n} rows and {p} columns")
    for name, vector in (("y", y), *vectors.items()):
        if vector.shape[1] != n:
            hint = "; a column vector must be flattened" if vector.shape[1] == 1 else ""
            raise ValueError(f"X has {n} rows, but {name} has {vector.shape[1]} along its last axis{hint}")
    problem = Problem(leading, X, y, vectors, None, names, coding, moved)
    return _complete_rows(problem) if drop else problem


def number_clusters(labels: Any) -> Floats:
    """Labels of any type as numbers from 0 within each data set; NaN where one is missing."""
    labels = np.asarray(labels)
    if labels.ndim == 0:
        raise ValueError(f"cluster must hold a label for each row, not {labels.item()!r}")
    if labels.dtype.kind in "iub" and labels.size and labels.min() >= 0 and labels.max() <= labels.shape[-1]:
        return labels.astype(float)
    import pandas as pd

    found = pd.factorize(labels.ravel())[0].reshape(labels.shape)
    numbers = found
    if found.ndim > 1:
        order, numbers = np.argsort(found, axis=-1), np.empty_like(found)
        ordered = np.take_along_axis(found, order, -1)
        np.put_along_axis(numbers, order, (np.diff(ordered, prepend=ordered[..., :1]) > 0).cumsum(-1), -1)
    return np.where(found < 0, np.nan, numbers)


def _complete_rows(problem: Problem) -> Problem:
    X, y, vectors = problem.X, problem.y, problem.vectors
    dropped: Any = np.isnan(X).any(axis=-1)
    for vector in (y, *vectors.values()):
        dropped = dropped | np.isnan(vector)
    if not dropped.any():
        return problem
    if problem.leading:
        vectors = {**vectors, "weights": np.where(dropped, 0.0, vectors.get("weights", 1.0))}
        arrays = [np.where(np.isnan(array), 1.0, array) for array in (X, y, *vectors.values())]
    elif dropped.all():
        raise ValueError("no row is complete")
    else:
        arrays = [array[:, ~dropped[0]] for array in (X, y, *vectors.values())]
    X, y, *rest = (as_floats("", array) for array in arrays)
    vectors = dict(zip(vectors, rest, strict=True))
    return problem._replace(X=X, y=y, vectors=vectors, dropped=dropped if problem.leading else None)


def report_block(statuses: Floats) -> None:
    """Warn of the caveats that leave finite estimates, which would otherwise pass unmarked."""
    if statuses.max(initial=0) >= codes.NOT_CONVERGED:
        for status in (codes.NOT_CONVERGED, codes.SEPARATED, codes.NOT_COUNTS):
            if count := np.count_nonzero(statuses == status):
                share = f" (in {count} of {len(statuses)} fits; see status)" if len(statuses) > 1 else ""
                warnings.warn(_CAVEATS[status] + share, RuntimeWarning, stacklevel=3)


def report(problem: Problem, status: float, family: str = "") -> None:
    """Raise or warn for the status of a single data set."""
    if status in _CAVEATS:
        warnings.warn(_CAVEATS[int(status)], RuntimeWarning, stacklevel=4)
        return
    X, finite = problem.X[0], "finite (missing='drop' leaves out rows with NaN)"
    for name, column in zip(problem.names or (), X.T, strict=False):
        require(name, column, np.isfinite(column), finite)
    require("X", X, np.isfinite(X), finite)
    for name, (values,) in {"y": problem.y, **problem.vectors}.items():
        require(name, values, np.isfinite(values), finite)
        if name in ("weights", "trials"):
            require(name, values, values >= 0, "0 or more")
    y, trials = problem.y[0], problem.vectors.get("trials")
    if "binomial" in family:
        rule = "between 0 and 1 (for counts, pass trials)" if trials is None else "between 0 and trials"
        require("y", y, (y >= 0) & (y <= (1 if trials is None else trials[0])), rule)
    elif "poisson" in family:
        require("y", y, y >= 0, "0 or more")
    if status == codes.NO_ROWS:
        raise ValueError("no row has a positive weight")
    raise ValueError(
        "the fit overflowed: rescale the data, so that columns lie within 1e-140 to 1e140 in size"
    )
