"""The null hypotheses of permutation tests: each lists or draws its rearrangements, and applies them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mcstudy.stats.arrays import Floats
from mcstudy.stats.resampling.draws import Indices, Keys, gather, uniform_indices
from mcstudy.stats.resampling.moments import Variance, centred
from mcstudy.stats.resampling.sample import Arrays, Codes, Sample
from mcstudy.stats.resampling.shuffles import Shuffler
from mcstudy.stats.resampling.sums import Terms

_TOO_MANY = 64  # units beyond which rearrangements are not worth counting


class Rearrangements:
    """An arrangement is a vector of `length` integers. `statistic` names a built-in, or is None."""

    length: int
    total: float  # how many there are; infinite if they cannot be listed

    def observed(self) -> Indices:
        return np.arange(self.length, dtype=np.uint32)

    def every(self) -> Iterator[Any]:
        raise NotImplementedError

    def draw(self, keys: Keys, stream: int, count: int) -> Indices:
        raise NotImplementedError

    def apply(self, arrays: Arrays, arrangements: Indices) -> Arrays:
        """One data set's arrays under each arrangement."""
        raise NotImplementedError

    def built_in(self, arrays: Arrays) -> Any:
        """A function of (data sets, arrangements) that gives the built-in statistic."""
        raise NotImplementedError

    def t(self, arrays: Arrays) -> Floats:
        """Welch's statistic, or that of one sample."""
        origin = arrays[1][:, :1] if len(arrays) == 2 else 0
        means = [(array - origin).mean(axis=1) for array in arrays]
        variance = sum(Variance().direct(Sample((array,)))[:, 0] / array.shape[1] for array in arrays)
        return (means[0] - sum(means[1:])) / np.sqrt(variance)


class Independent(Rearrangements):
    """Groups from one distribution. An arrangement orders the pooled rows; a built-in needs only the
    rows that go to the first group."""

    def __init__(self, sizes: list[int], statistic: str | None, strata: Codes | None) -> None:
        n = sum(sizes)
        self.sizes, self.statistic, self.length = sizes, statistic, sizes[0] if statistic else n
        self.shuffler = Shuffler(n, strata, self.length)
        listable = strata is None and len(sizes) == 2 and min(sizes) < _TOO_MANY
        self.total = math.comb(n, sizes[0]) if listable else math.inf

    def every(self) -> Iterator[Any]:
        rows = range(sum(self.sizes))
        for first in itertools.combinations(rows, self.sizes[0]):
            yield first if self.statistic else (*first, *sorted(set(rows).difference(first)))

    def draw(self, keys: Keys, stream: int, count: int) -> Indices:
        return self.shuffler.draw(keys, stream, count)

    def apply(self, arrays: Arrays, arrangements: Indices) -> Arrays:
        pooled = np.concatenate(arrays)
        return tuple(
            pooled.take(rows, axis=0) for rows in np.split(arrangements, np.cumsum(self.sizes[:-1]), 1)
        )

    def built_in(self, arrays: Arrays) -> Any:
        (m, n), pooled = self.sizes, np.hstack(arrays)
        pooled -= np.partition(pooled, (m + n) // 2)[:, (m + n) // 2, None]
        powers = np.stack([pooled, pooled * pooled] if self.statistic == "t" else [pooled], axis=1)
        terms, totals = Terms(powers.mT), powers.sum(axis=2)[..., None]

        def difference(part: slice, arrangements: Indices) -> Floats:
            first = np.empty((len(arrangements), terms.width, arrangements.shape[1]))
            terms.add_into(part, arrangements, 0, first)
            second = totals[part] - first
            gap = first[:, 0] / m - second[:, 0] / n
            if self.statistic == "mean":
                return gap
            variance = _variance_of_mean(first[:, 0], first[:, 1], m)
            return gap / np.sqrt(variance + _variance_of_mean(second[:, 0], second[:, 1], n))

        return difference


class Paired(Rearrangements):
    """The two members of a pair are exchangeable, or one sample is symmetric about 0. A 1 swaps a pair."""

    def __init__(self, n: int, statistic: str | None) -> None:
        self.length, self.statistic, self.total = n, statistic, 2**n if n < _TOO_MANY else math.inf

    def observed(self) -> Indices:
        return np.zeros(self.length, np.uint32)

    def every(self) -> Iterator[Any]:
        return itertools.product((0, 1), repeat=self.length)

    def draw(self, keys: Keys, stream: int, count: int) -> Indices:
        return uniform_indices(keys, stream, count, self.length, 2)

    def apply(self, arrays: Arrays, arrangements: Indices) -> Arrays:
        first, second = arrays if len(arrays) == 2 else (arrays[0], -1.0 * arrays[0])
        both, rows = np.concatenate([first, second]), np.arange(self.length)
        sides = (arrangements, 1 - arrangements)[: len(arrays)]
        return tuple(both.take(rows + self.length * side, axis=0) for side in sides)

    def built_in(self, arrays: Arrays) -> Any:
        n, differences = self.length, _differences(arrays)
        total, squares = differences.sum(axis=1)[:, None], np.vecdot(differences, differences)[:, None]

        def mean(part: slice, arrangements: Indices) -> Floats:
            swapped = arrangements.view(np.int32).astype(float) @ differences[part, :, None]
            sums = total[part] - 2 * swapped[..., 0]
            return (
                sums
                / n
                / (1 if self.statistic == "mean" else np.sqrt(_variance_of_mean(sums, squares[part], n)))
            )

        return mean

    def t(self, arrays: Arrays) -> Floats:
        return super().t((_differences(arrays),))


class Association(Rearrangements):
    """The last array is independent of the others. An arrangement orders its rows."""

    def __init__(self, n: int, strata: Codes | None) -> None:
        self.length, self.shuffler = n, Shuffler(n, strata, n)
        self.total = math.factorial(n) if strata is None and n < _TOO_MANY else math.inf

    def every(self) -> Iterator[Any]:
        return itertools.permutations(range(self.length))

    def draw(self, keys: Keys, stream: int, count: int) -> Indices:
        return self.shuffler.draw(keys, stream, count)

    def apply(self, arrays: Arrays, arrangements: Indices) -> Arrays:
        fixed = (array[None].repeat(len(arrangements), axis=0) for array in arrays[:-1])
        return (*fixed, arrays[-1].take(arrangements, axis=0))

    def built_in(self, arrays: Arrays) -> Any:
        x, y = (each / np.sqrt(np.vecdot(each, each))[:, None] for each in map(centred, arrays))
        return lambda part, arrangements: (gather(y[part], arrangements) @ x[part, :, None])[..., 0]


def _differences(arrays: Arrays) -> Floats:
    return arrays[0] - arrays[1] if len(arrays) == 2 else arrays[0]


def _variance_of_mean(total: Floats, squares: Floats, n: int) -> Floats:
    """Exactly 0 below the rounding error of the sums, so that equal values give one and the same t."""
    spread = squares - total * total / n
    return np.where(spread > 1e-14 * squares, spread, 0) / (n * (n - 1))
