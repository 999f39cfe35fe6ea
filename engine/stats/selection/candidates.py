"""The terms that a search chooses from, and how they depend on each other."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcstudy.errors import unknown
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.inputs import Problem, read_problem

Integers = NDArray[np.intp]


class Candidates(NamedTuple):
    labels: tuple[str, ...]
    starts: Integers  # term t has the columns `members[starts[t]:starts[t + 1]]`
    members: Integers  # a study would take anything with `columns` for a table
    margins: Integers  # rows (t, u): term u may be in a model only with term t

    def repeated(self, problem: Problem) -> "Candidates":
        """With a block's leading axes, by which a study slices every array of a result."""
        if not problem.leading:
            return self
        return Candidates(self.labels, *(problem.shaped(array[None]) for array in self[1:]))

    def marked(self, argument: str, chosen: Any) -> NDArray[np.bool_]:
        """The terms given by label or position, with their margins."""
        mask = np.zeros(len(self.labels), bool)
        if chosen is None:
            return mask
        for term in [chosen] if isinstance(chosen, str) or not np.iterable(chosen) else chosen:
            if isinstance(term, int | np.integer) and not isinstance(term, bool) and 0 <= term < len(mask):
                mask[term] = True
            elif term in self.labels:
                mask[self.labels.index(term)] = True
            else:
                raise unknown("term", term, self.labels, argument)
        mask[self.margins[mask[self.margins[:, 1]], 0]] = True
        return mask


def read_candidates(
    X: Any, y: Any, missing: str, weights: Any, terms: Sequence[Any] | None
) -> tuple[Problem, Candidates]:
    """A formula's timestamps get a new origin, unless that would change one of the models."""
    problem = read_problem(X, y, missing, shift=True, weights=weights)
    candidates = _candidates_of(problem, terms)
    if problem.shift is not None and not _keeps_every_model(problem.shift[0], candidates):
        problem = read_problem(X, y, missing, weights=weights)
    return problem, candidates


def _keeps_every_model(shift: Floats, candidates: Candidates) -> bool:
    """Whether the design times `shift` adds to a term only itself, its margins and the intercept."""
    labels, starts, columns, margins = candidates
    owners = np.repeat(np.arange(len(labels)), np.diff(starts))
    allowed = np.eye(len(labels), dtype=bool)
    allowed[margins[:, 0], margins[:, 1]] = True
    return not shift[np.ix_(columns, columns)][~allowed[np.ix_(owners, owners)]].any()


def _candidates_of(problem: Problem, terms: Sequence[Any] | None) -> Candidates:
    """A formula's terms; or for arrays, each column or each group of columns that `terms` labels alike."""
    p = problem.X.shape[2]
    if problem.coding:
        if terms is not None:
            raise ValueError("a formula has its own terms; `terms` is for arrays")
        coding = problem.coding
        return _from_formula(coding.model.terms, coding.model.labels, coding.widths, coding.categorical)
    if terms is not None and (isinstance(terms, str) or len(terms) != p):
        raise ValueError(f"terms must hold a label for each of X's {p} columns, not {terms!r}")
    return _from_labels(problem.names if terms is None else tuple(map(str, terms)), p)


@functools.lru_cache(maxsize=128)
def _from_labels(labels: tuple[str, ...] | None, p: int) -> Candidates:
    groups: dict[str, list[int]] = {}
    for j in range(p):
        groups.setdefault(labels[j] if labels else f"x{j}", []).append(j)
    return _build(groups, [])


@functools.lru_cache(maxsize=128)
def _from_formula(
    terms: tuple[tuple[int, ...], ...],
    labels: tuple[str, ...],
    widths: tuple[int, ...],
    categorical: tuple[bool, ...],
) -> Candidates:
    from mcstudy.stats.regression.terms import products

    edges, factors = np.cumsum([0, *widths]), [set(term) for term in terms]
    if any(categorical):
        for term, label, coded in zip(terms, labels, products(terms, categorical), strict=True):
            family = tuple(other for other in terms if set(other) <= set(term))
            if products(family, categorical)[family.index(term)] != coded:
                raise ValueError(
                    f"the columns of {label} depend on terms that a search could drop; "
                    "give the formula an intercept and each interaction's lower-order terms"
                )
    real = [t for t, term in enumerate(terms) if term]
    interactions = [(j, u) for j, u in enumerate(real) if len(terms[u]) > 1]
    margins = [(i, j) for j, u in interactions for i, t in enumerate(real) if factors[t] < factors[u]]
    return _build({labels[t]: list(range(edges[t], edges[t + 1])) for t in real}, margins)


def _build(groups: dict[str, list[int]], margins: list[tuple[int, int]]) -> Candidates:
    starts = np.cumsum([0, *map(len, groups.values())], dtype=np.intp)
    columns = np.array([j for group in groups.values() for j in group], np.intp)
    return Candidates(tuple(groups), starts, columns, np.array(margins, np.intp).reshape(-1, 2))
