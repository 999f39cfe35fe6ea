"""Consecutive rows that belong to one cell, and arithmetic on all such runs at once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.analysis.linearized import Floats, Integers

CACHED_ROWS = 1 << 17  # a few arrays of this length stay in the cache
_LONG_RUN = 2000  # rows that take longer to convert to floats than a Python call does
_QUICK_SUM = 100  # rows that take less time to add than NumPy takes to start on them
_UNTHREADED_DOT = 8192  # OpenBLAS spreads a product of over 10,000 rows over threads, which would not pay


@dataclass(frozen=True)
class Runs:
    """Run i is rows `offsets[i]:offsets[i + 1]`, of cell `cells[i]`. No run is empty."""

    cells: Integers
    offsets: Integers

    @classmethod
    def without_empty(cls, cells: Integers, offsets: Integers) -> Runs:
        if (filled := offsets[1:] > offsets[:-1]).all():
            return cls(cells, offsets)
        return cls(cells[filled], np.append(offsets[:-1][filled], offsets[-1]))

    @classmethod
    def of_lengths(cls, cells: Integers, lengths: Integers) -> Runs:
        return cls.without_empty(cells, np.append(0, np.cumsum(lengths)))

    @property
    def starts(self) -> Integers:
        return self.offsets[:-1]

    @property
    def size(self) -> int:
        return int(self.offsets[-1])

    @cached_property
    def lengths(self) -> Integers:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def _common_length(self) -> int:
        """0 if the runs differ."""
        return int(self.lengths[0]) if len(self.cells) and is_constant(self.lengths) else 0

    @cached_property
    def places(self) -> slice | Integers:
        """`cells` as an index: a slice, which copies nothing, if they are consecutive."""
        consecutive = len(self.cells) == 1 or (len(self.cells) > 1 and (np.diff(self.cells) == 1).all())
        return slice(self.cells[0], self.cells[-1] + 1) if consecutive else self.cells

    def slices(self) -> Iterator[slice]:
        return map(slice, self.starts.tolist(), self.offsets[1:].tolist())

    def sum(self, values: NDArray[Any]) -> Floats:
        if values.dtype == bool and len(self.cells) * _LONG_RUN < len(values):
            return np.array([np.count_nonzero(values[rows]) for rows in self.slices()], dtype=float)
        if 0 < self._common_length < _QUICK_SUM:
            return values.reshape(-1, self._common_length) @ np.ones(self._common_length)
        return np.add.reduceat(values, self.starts, dtype=float)

    def dot(self, a: NDArray[Any], b: NDArray[Any]) -> Floats:
        """`sum(a * b)`; in long runs of one length, without storing the products."""
        if self._common_length < _QUICK_SUM:
            return self.sum(a * b)
        count, (tiles, rest) = len(self.cells), divmod(self._common_length, _UNTHREADED_DOT)
        a, b, shape = a.reshape(count, -1), b.reshape(count, -1), (count, tiles, _UNTHREADED_DOT)
        tiled = np.vecdot(a[:, rest:].reshape(shape), b[:, rest:].reshape(shape), dtype=float)
        return tiled.sum(axis=1) + np.vecdot(a[:, :rest], b[:, :rest], dtype=float)

    def add_to(self, by_cell: Floats, by_run: Floats) -> None:
        if isinstance(self.places, slice):
            by_cell[self.places] += by_run
        else:
            np.add.at(by_cell, self.cells, by_run)

    def mean(self, values: NDArray[Any]) -> Floats:
        return self.sum(values) / self.lengths

    def spread(self, per_run: NDArray[Any]) -> NDArray[Any]:
        """Each run's value on each of its rows."""
        return per_run.repeat(self._common_length or self.lengths)

    def only(self, kept: Integers) -> Runs:
        """Of the rows `kept`, in ascending order."""
        return Runs.without_empty(self.cells, kept.searchsorted(self.offsets))

    def pieces(self, cut: bool = True) -> Iterator[tuple[slice, Runs]]:
        """As many whole runs as fit in the cache. A longer run is `cut` evenly, or else stands alone."""
        for some in _portions(self.offsets, CACHED_ROWS):
            cells, offsets = self.cells[some], self.offsets[some.start : some.stop + 1]
            start, stop = int(offsets[0]), int(offsets[-1])
            if not cut or stop - start <= CACHED_ROWS:
                yield slice(start, stop), Runs(cells, offsets - start)
                continue
            count = math.ceil((stop - start) / CACHED_ROWS)
            for first, last in pairwise(start + (stop - start) * i // count for i in range(count + 1)):
                yield slice(first, last), Runs(cells, np.array([0, last - first]))


def portions(sizes: Integers, limit: int) -> Iterator[slice]:
    """Consecutive items whose sizes add up to at most `limit`, or a single larger item."""
    return _portions(np.append(0, np.cumsum(sizes)), limit)


def _portions(offsets: Integers, limit: int) -> Iterator[slice]:
    start = 0
    while start < len(offsets) - 1:
        stop = max(int(offsets.searchsorted(offsets[start] + limit, "right")) - 1, start + 1)
        yield slice(start, stop)
        start = stop


def is_constant(values: NDArray[Any]) -> bool:
    return len(values) == 1 or bool(values[0] == values[-1] and (values == values[0]).all())


def change_points(keys: Sequence[NDArray[Any]]) -> Integers:
    """Where each stretch of equal keys starts, and the end of the last."""
    changed = np.zeros(len(keys[0]) + 1, bool)
    changed[[0, -1]] = True
    for key in keys:
        changed[1:-1] |= key[1:] != key[:-1]
    return changed.nonzero()[0]


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """`range(start, start + length)` for each pair, joined."""
    ends = np.cumsum(lengths)
    return np.arange(lengths.sum()) + np.repeat(starts - (ends - lengths), lengths)
