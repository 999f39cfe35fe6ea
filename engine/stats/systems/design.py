"""A system's equations and regressors, from matrices or formulas."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcstudy.numeric.jit import leaf
from mcstudy.stats.arrays import Floats, as_floats, check_alignment, require

_WORTH_A_KERNEL = 10_000  # values; NumPy joins narrow matrices with a call for each row
_ROWS_AT_ONCE = 64


def labels_of(table: Any, prefix: str, count: int) -> tuple[str, ...]:
    """A DataFrame's own, and otherwise `prefix` numbered from 0."""
    return tuple(map(str, table.columns)) if hasattr(table, "columns") else _numbered(prefix, count)


@functools.lru_cache(maxsize=64)
def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{j}" for j in range(count))


class Design:
    """Equations `shared` one matrix, or have theirs side by side. `codings` come with formulas."""

    def __init__(
        self,
        equations: tuple[str, ...],
        terms: tuple[tuple[str, ...], ...],
        shared: bool,
        codings: Any = None,
    ) -> None:
        self.equations, self.terms, self.shared, self.codings = equations, terms, shared, codings
        self.sizes = [len(each) for each in terms]
        self.edges = np.array([0, *self.sizes], np.int64).cumsum()
        self.columns = np.arange(self.edges[-1], dtype=np.int64)
        if shared:
            self.columns %= max(self.sizes[0], 1)
        self.pairs = [(name, term) for name, own in zip(equations, terms, strict=True) for term in own]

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
    """New regressors. A DataFrame with the fitted columns may have them in any order."""
    matrix = as_floats("X", X)
    if matrix.ndim < 2 or matrix.shape[-1] != len(terms):
        raise ValueError(f"X must have {len(terms)} columns, but has shape {matrix.shape}")
    if matrix.ndim == 2:
        require("X", matrix, np.isfinite(matrix), "finite")
    labels = labels_of(X, "x", len(terms))
    reordered = labels != terms and sorted(labels) == sorted(terms)
    return matrix[..., [labels.index(term) for term in terms]] if reordered else matrix


def read_system(X: Any, Y: Any) -> tuple[Design, Floats, Floats]:
    listed = isinstance(X, list | tuple) and len(X) > 0
    if isinstance(X, Mapping | str) or (listed and isinstance(X[0], str)):
        return _from_formulas([X] if isinstance(X, str) else X, Y)
    responses = as_floats("Y", Y)
    if responses.ndim < 2 or responses.shape[-1] == 0:
        raise ValueError(f"Y must have a column for each equation, but has shape {responses.shape}")
    m, shared = responses.shape[-1], not (listed and np.ndim(X[0]) > 1)
    tables = [X] if shared else X
    if not shared and len(X) != m:
        raise ValueError(f"X lists {len(X)} matrices, but Y has {m} columns")
    matrices = [as_floats("X", each) for each in tables]
    for table, matrix in zip(tables, matrices, strict=True):
        check_alignment(table, Y=Y)
        if matrix.ndim < 2 or matrix.shape[-2] != responses.shape[-2]:
            raise ValueError(
                f"X must be a matrix with Y's {responses.shape[-2]} rows, but has shape {matrix.shape}"
            )
    terms = [labels_of(table, "x", matrix.shape[-1]) for table, matrix in zip(tables, matrices, strict=True)]
    design = _design_of_matrices(labels_of(Y, "y", m), tuple(terms * m if shared else terms), shared)
    return (design, matrices[0] if shared else _side_by_side(matrices), responses)


def _from_formulas(formulas: Any, table: Any) -> tuple[Design, Floats, Floats]:
    from mcstudy.stats.regression.formulas import design_from

    named = (
        formulas if isinstance(formulas, Mapping) else {f"eq{j + 1}": each for j, each in enumerate(formulas)}
    )
    if not named or not all(isinstance(each, str) for each in named.values()):
        raise ValueError(f"X must give a formula for each equation, not {formulas!r}")
    matrices, responses, _, codings = zip(
        *(design_from(each, table, {}, False) for each in named.values()), strict=True
    )
    design = Design(tuple(map(str, named)), tuple(tuple(coding.names) for coding in codings), False, codings)
    return (design, _side_by_side(list(matrices)), _side_by_side([y[..., None] for y in responses]))


def _side_by_side(matrices: list[Floats]) -> Floats:
    shapes = {each.shape[:-1] for each in matrices}
    if len(shapes) > 1:
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(
                f"the leading axes do not match: X {[each.shape for each in matrices]}"
            ) from None
        matrices = [np.broadcast_to(each, shape + each.shape[-1:]) for each in matrices]
    if matrices[0].size < _WORTH_A_KERNEL:
        return np.concatenate(matrices, axis=-1)
    shape = matrices[0].shape[:-1]
    joined, first = np.empty((math.prod(shape), sum(each.shape[-1] for each in matrices))), 0
    for each in matrices:
        _copy_columns(as_floats("X", each).reshape(len(joined), each.shape[-1]), joined, first)
        first += each.shape[-1]
    return joined.reshape(*shape, first)


@leaf
def _copy_columns(matrix: Floats, out: Floats, first: int) -> None:
    for start in range(0, len(matrix), _ROWS_AT_ONCE):
        source, target = matrix[start : start + _ROWS_AT_ONCE], out[start:]
        for j in range(matrix.shape[1]):
            for i in range(len(source)):
                target[i, np.uint64(first + j)] = source[i, j]


def free_mask(free: ArrayLike | None, design: Design, n: int) -> NDArray[np.bool_]:
    size, counts = len(design.columns), design.sizes
    mask = np.ones(size, bool)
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
