"""A system's equations and regressors, from matrices or formulas."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcstudy.stats.arrays import Floats, as_block, as_floats, check_alignment, require


def labels_of(table: Any, prefix: str, count: int) -> tuple[str, ...]:
    """A DataFrame's own, and otherwise `prefix` numbered from 0."""
    return tuple(map(str, table.columns)) if hasattr(table, "columns") else _numbered(prefix, count)


@functools.lru_cache(maxsize=64)
def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{j}" for j in range(count))


class Design:
    """Equations `shared` one matrix, or have one each. `codings` and `shifts` come with formulas: the
    latter are each equation's U of `regression.origins`, or None."""

    def __init__(
        self,
        equations: tuple[str, ...],
        terms: tuple[tuple[str, ...], ...],
        shared: bool,
        codings: Any = None,
        shifts: Sequence[Floats | None] = (),
    ) -> None:
        self.equations, self.terms, self.shared, self.codings = equations, terms, shared, codings
        self.sizes = [len(each) for each in terms]
        self.edges = np.array([0, *self.sizes], np.int64).cumsum()
        self.columns = np.arange(self.edges[-1], dtype=np.int64)
        if shared:
            self.columns %= max(self.sizes[0], 1)
        self.all_free = np.ones(len(self.columns), bool)
        self.pairs = [(name, term) for name, own in zip(equations, terms, strict=True) for term in own]
        self.shifts = [
            (slice(*self.edges[j : j + 2]), shift[0]) for j, shift in enumerate(shifts) if shift is not None
        ]

    def unshifted(self, coef: Floats, vcov: Floats) -> tuple[Floats, Floats]:
        """The estimates for the formulas' own columns, from those for columns with moved origins."""
        if self.shifts:
            coef, vcov = coef.copy(), vcov.copy()
        for own, U in self.shifts:
            coef[..., own] = coef[..., own] @ U.T
            vcov[..., own] = vcov[..., own] @ U.T
            vcov[..., own, :] = U @ vcov[..., own, :]
        return coef, vcov

    def argument(self, j: int) -> str:
        return "X" if self.shared else f"X[{j}]"

    def matrices(self, X: Any) -> list[Floats]:
        """Each equation's regressors in new rows."""
        if self.codings:
            return [coding.matrix(X) for coding in self.codings]
        given = [X] * len(self.sizes) if self.shared else X
        if len(given) != len(self.sizes):
            raise ValueError(f"X must be a list of {len(self.sizes)} matrices, one for each equation")
        return [_by_name(each, terms) for each, terms in zip(given, self.terms, strict=True)]


_design_of_matrices = functools.lru_cache(maxsize=64)(Design)


def _by_name(X: Any, terms: tuple[str, ...]) -> Floats:
    """New regressors. A DataFrame's columns are taken by name, unless the fitted ones had none."""
    if hasattr(X, "columns") and (labels := labels_of(X, "x", 0)) != terms:
        if absent := [term for term in terms if term not in labels]:
            if terms != _numbered("x", len(terms)):
                raise ValueError(f"X has no column {absent[0]!r}")
        else:
            X = X[[X.columns[labels.index(term)] for term in terms]]
    matrix = as_floats("X", X)
    if matrix.ndim < 2 or matrix.shape[-1] != len(terms):
        raise ValueError(f"X must have {len(terms)} columns, but has shape {matrix.shape}")
    if matrix.ndim == 2:
        require("X", matrix, np.isfinite(matrix), "finite")
    return matrix


def read_system(X: Any, Y: Any, shift: bool) -> tuple[Design, tuple[int, ...], list[Floats], Floats]:
    """The design, the leading shape, the matrices of regressors and Y, as from `as_block`.

    `shift` lets formulas move the origins of variables that lie far from 0.
    """
    listed = isinstance(X, (list, tuple)) and len(X) > 0
    if isinstance(X[0], str) if listed else isinstance(X, (str, Mapping)):
        design, matrices, Y = _from_formulas([X] if isinstance(X, str) else X, Y, shift)
    else:
        design, matrices, Y = _from_matrices(X, Y, shared=not (listed and np.ndim(X[0]) > 1))
    if Y.ndim == 2 == max(each.ndim for each in matrices):  # `as_block` would cost as much as a small fit
        return design, (), [each[None] for each in matrices], Y[None]
    named = {design.argument(j): (each, 2) for j, each in enumerate(matrices)}
    leading, (*matrices, Y) = as_block(**named, Y=(Y, 2))
    return design, leading, matrices, Y


def _from_matrices(X: Any, Y: Any, shared: bool) -> tuple[Design, list[Floats], Floats]:
    responses = as_floats("Y", Y)
    if responses.ndim < 2 or responses.shape[-1] == 0:
        raise ValueError(f"Y must have a column for each equation, but has shape {responses.shape}")
    (n, m), terms, indexed = responses.shape[-2:], [], None
    matrices: list[Floats] = []
    if not shared and len(X) != m:
        raise ValueError(f"X lists {len(X)} matrices, but Y has {m} columns")
    for table in [X] if shared else X:
        matrix = as_floats("X", table)
        if matrix.ndim < 2 or matrix.shape[-2] != n:
            raise ValueError(f"X must be a matrix with Y's {n} rows, but has shape {matrix.shape}")
        if hasattr(table, "iloc"):
            check_alignment(table, Y=Y)
            check_alignment(indexed, **{f"X[{len(matrices)}]": table})
            indexed = table
        matrices.append(matrix)
        terms.append(labels_of(table, "x", matrix.shape[-1]))
    design = _design_of_matrices(labels_of(Y, "y", m), tuple(terms * m if shared else terms), shared)
    return design, matrices, responses


def _from_formulas(formulas: Any, table: Any, shift: bool) -> tuple[Design, list[Floats], Floats]:
    from mcstudy.stats.regression.formulas import design_from, shifted_design_from

    named = (
        formulas if isinstance(formulas, Mapping) else {f"eq{j + 1}": each for j, each in enumerate(formulas)}
    )
    if not named or not all(isinstance(each, str) for each in named.values()):
        raise ValueError(f"X must give a formula for each equation, not {formulas!r}")
    read = shifted_design_from if shift else design_from
    matrices, responses, _, codings, *shifts = zip(
        *(read(each, table, {}, False) for each in named.values()), strict=True
    )
    terms = tuple(tuple(coding.names) for coding in codings)
    design = Design(tuple(map(str, named)), terms, False, codings, *shifts)
    Y = np.stack(np.broadcast_arrays(*responses), axis=-1)
    return design, [as_floats("X", each) for each in matrices], as_floats("Y", Y)


def free_mask(free: ArrayLike | None, design: Design, n: int) -> NDArray[np.bool_]:
    size, counts, mask = len(design.columns), design.sizes, design.all_free
    if free is not None:
        given = as_floats("free", free)
        require("free", given, (given == 0) | (given == 1), "true or false")
        by_equation = given.ndim == 2 and [given.shape[1]] * len(given) == design.sizes
        if given.shape != (size,) and not by_equation:
            raise ValueError(
                f"free has shape {given.shape}, but the equations have {design.sizes} coefficients"
            )
        mask = given.ravel() == 1
        counts = [each.sum() for each in np.split(mask, design.edges[1:-1])]
    for name, count in zip(design.equations, counts, strict=True):
        if count >= n:
            raise ValueError(f"equation {name!r} has {count} free coefficients, and needs more rows than {n}")
    return mask
