"""Means and variances of a few variables in every cell, gathered in one pass, with their Monte Carlo errors.

Each variable is centred on the first value seen in its cell. That value adds at least 1/n of its own
square to the variance, so the power sums lose at most a factor n of accuracy, whatever the offset.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np

from mcstudy.analysis.linearized import Floats, Integers, Linearized, independent_error
from mcstudy.analysis.runs import Runs, change_points, is_constant

Term = tuple[int, ...]  # a product of centred variables: (0, 0, 1) is x₀² x₁, and () is 1

SEED_STRIDE = 1 << 36  # added to replication and group numbers for each further seed
RESOLUTION = 1e-6  # errors that cancel to less than this share of their size leave only rounding
_STORED_GROUPS = 1 << 19
_FEWEST_POOLS = 32


def part_of(values: Floats, rows: Any) -> Floats:
    return values[rows] if values.ndim else values


def complete_rows(variables: Sequence[Floats], size: int) -> Integers | None:
    """The rows where no variable is NaN, or None if that is all of them."""
    gapped = [values for values in variables if has_nan(values)]
    if not gapped:
        return None
    known = np.ones(size, bool)
    for values in gapped:
        known &= ~np.isnan(values)
    return known.nonzero()[0]


def has_nan(values: Floats | float) -> bool:
    return math.isnan(np.minimum.reduce(values, axis=None))


class Moments:
    """Independent rows. A row counts if none of its variables is NaN."""

    def __init__(self, cells: int, squared: Sequence[bool]) -> None:
        self.cells = cells
        self.centres = np.zeros((len(squared), cells))
        self._seen = np.zeros(cells, bool)
        self.sums: dict[Term, Floats] = defaultdict(lambda: np.zeros(cells))
        self._means: dict[Term, Floats] = {}
        self._covariances: dict[tuple[Term, Term], Floats] = {}
        self._squared = squared

    @property
    def count(self) -> Floats:
        return self.sums[()]

    @property
    def units(self) -> Floats:
        """How many independent draws each cell has."""
        return self.count

    def add(self, variables: Sequence[Floats], runs: Runs, groups: Integers | None = None) -> None:
        """A variable with no axis is the same on every row, and costs next to nothing."""
        if (kept := complete_rows(variables, runs.size)) is not None:
            variables, runs = [part_of(values, kept) for values in variables], runs.only(kept)
            groups = None if groups is None else groups[kept]
        if runs.size:
            self._accumulate(self._terms(variables, runs), runs, groups)

    def _terms(self, variables: Sequence[Floats], runs: Runs) -> dict[Term, Floats]:
        """The centred variables and squares, without those that are zero throughout."""
        if not self._seen[runs.places].all():
            new = np.flatnonzero(~self._seen[runs.places])
            cells, starts = runs.cells[new], runs.starts[new]
            self._seen[runs.places] = True
            for centres, values in zip(self.centres, variables, strict=True):
                if values.dtype != bool:
                    first = part_of(values, starts)
                    centres[cells] = np.where(np.isfinite(first), first, 0.0)
        terms: dict[Term, Floats] = {}
        for i, values in enumerate(variables):
            by_run = self.centres[i][runs.places]
            centres = by_run[0] if is_constant(by_run) else runs.spread(by_run)
            if values.dtype == bool and values.ndim and not by_run.any():
                terms[i,] = values
            elif part_of(values, -1) != by_run[-1] or (values != centres).any():
                terms[i,] = np.subtract(values, centres, out=np.empty(runs.size))
            if self._squared[i] and (i,) in terms:
                terms[i, i] = terms[i,] * terms[i,]
        return terms

    def _accumulate(self, terms: dict[Term, Floats], runs: Runs, groups: Integers | None) -> None:
        totals = {(): runs.lengths.astype(float)} | {term: runs.sum(values) for term, values in terms.items()}
        for a, b in combinations_with_replacement(terms, 2):
            if (term := tuple(sorted(a + b))) not in totals:
                is_own_square = a == b and terms[a].dtype == bool
                totals[term] = totals[a] if is_own_square else runs.dot(terms[a], terms[b])
        for term, total in totals.items():
            runs.add_to(self.sums[term], total)

    def mean(self, term: Term) -> Floats:
        """Ask only once all rows are in."""
        if term not in self._means:
            self._means[term] = self.sums.get(term, 0.0) / self.count
        return self._means[term]

    def covariance(self, a: Term, b: Term) -> Floats:
        """Of independent rows, with divisor n."""
        if (pair := (min(a, b), max(a, b))) not in self._covariances:
            self._covariances[pair] = self.mean(tuple(sorted(a + b))) - self.mean(a) * self.mean(b)
        return self._covariances[pair]

    def variables(self) -> list[Variable]:
        return [Variable(self, i) for i in range(len(self.centres))]

    def mcse(self, estimate: Linearized, binomial: bool = False) -> Floats:
        """With `binomial`, a share of independent rows gets exactly √(p(1 − p)/n)."""
        slopes = {t: slope for t, slope in estimate.slopes.items() if isinstance(t, tuple) and t in self.sums}
        variance = np.maximum(self._sampling_variance(slopes, binomial), 0)
        for name, slope in estimate.slopes.items():
            if isinstance(name, str):
                variance += slope**2
        variance[self.units <= 1] = np.nan
        return np.sqrt(variance, out=variance)

    def _sampling_variance(self, slopes: Mapping[Term, Floats | float], binomial: bool) -> Floats:
        variance = sum((s * s * self.covariance(a, a) for a, s in slopes.items()), np.zeros(self.cells))
        if len(slopes) > 1:
            rounding = RESOLUTION**2 * variance
            for a, b in combinations(slopes, 2):
                variance += 2 * slopes[a] * slopes[b] * self.covariance(a, b)
            variance[variance < rounding] = 0
        return variance / (self.count if binomial else self.count - 1)


class GroupedMoments(Moments):
    """Rows that are independent only between groups.

    To bound memory, very many groups are pooled by their number's remainder. Pools of independent groups
    are independent too, so the Monte Carlo SE stays valid.
    """

    def __init__(self, cells: int, squared: Sequence[bool]) -> None:
        super().__init__(cells, squared)
        self._pools = max(_STORED_GROUPS // max(cells, 1), _FEWEST_POOLS)
        self._parts: list[tuple[Integers, dict[Term, Floats]]] = []
        self._unmerged = 0

    def _accumulate(self, terms: dict[Term, Floats], runs: Runs, groups: Integers | None) -> None:
        assert groups is not None
        cells = runs.spread(runs.cells)
        offsets = change_points([cells, groups])
        stretches = Runs(cells[offsets[:-1]], offsets)
        totals = {(): stretches.lengths.astype(float)} | {t: stretches.sum(v) for t, v in terms.items()}
        for term, total in totals.items():
            stretches.add_to(self.sums[term], total)
        seeds, numbers = np.divmod(groups[stretches.starts], SEED_STRIDE)
        pools = seeds * self._pools + numbers % self._pools
        self._parts.append((pools * self.cells + stretches.cells, totals))
        self._unmerged += len(stretches.cells)
        if self._unmerged > max(_STORED_GROUPS, len(self._parts[0][0])):
            self._merged()

    def _merged(self) -> tuple[Integers, dict[Term, Floats]]:
        """The cell of each group, and the group's sums."""
        if self._unmerged:
            keys, where = np.unique(np.concatenate([keys for keys, _ in self._parts]), return_inverse=True)
            totals: dict[Term, Floats] = {}
            for term in self.sums:
                pieces = [part.pop(term, np.zeros(len(own))) for own, part in self._parts]
                totals[term] = np.bincount(where, np.concatenate(pieces)).astype(float, copy=False)
            self._parts, self._unmerged = [(keys, totals)], 0
        if not self._parts:
            return np.zeros(0, np.int64), {(): np.zeros(0)}
        keys, totals = self._parts[0]
        return keys % self.cells, totals

    @property
    def units(self) -> Floats:
        return np.bincount(self._merged()[0], minlength=self.cells).astype(float)

    def _sampling_variance(self, slopes: Mapping[Term, Floats | float], binomial: bool) -> Floats:
        cells, totals = self._merged()
        influence = np.zeros(len(cells))
        for term, slope in slopes.items():
            residual = totals.get(term, 0.0) - totals[()] * self.mean(term)[cells]
            influence += np.broadcast_to(slope, self.cells)[cells] * residual
        units = self.units
        return np.bincount(cells, influence**2, self.cells) / self.count**2 * units / (units - 1)


def new_moments(cells: int, squared: Sequence[bool], grouped: bool) -> Moments:
    """`squared` says of each variable whether its variance or mean square will be asked for."""
    return (GroupedMoments if grouped else Moments)(cells, squared)


@dataclass(frozen=True)
class Variable:
    moments: Moments
    index: int

    @cached_property
    def mean(self) -> Linearized:
        x = (self.index,)
        return Linearized(self.moments.mean(x) + self.moments.centres[self.index], {x: 1.0})

    @cached_property
    def _scatter(self) -> Linearized:
        x = (self.index,)
        scatter = np.where(np.isinf(self.moments.mean(x + x)), np.inf, self.moments.covariance(x, x))
        return Linearized(scatter, {x + x: 1.0, x: -2 * self.moments.mean(x)})

    @cached_property
    def mean_square(self) -> Linearized:
        x, square = (self.index,), self._scatter.value + self.mean.value**2
        return Linearized(square, {x + x: 1.0, x: 2 * self.moments.centres[self.index]})

    @cached_property
    def variance(self) -> Linearized:
        """With divisor n − 1. Its exact variance exceeds the delta method's by 2σ⁴ / (n(n − 1))."""
        n = self.moments.count
        variance = self._scatter * (n / (n - 1))
        return variance + independent_error("centring", variance.value * np.sqrt(2 / (n * (n - 1))))

    @property
    def is_zero(self) -> bool:
        return (self.index,) not in self.moments.sums and not self.moments.centres[self.index].any()

    def correlation(self, other: Variable) -> Floats:
        """Of independent rows only."""
        covariance = self.moments.covariance((self.index,), (other.index,))
        return covariance / np.sqrt(self._scatter.value * other._scatter.value)
