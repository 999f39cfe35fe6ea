"""Consecutive rows that belong to one cell, and arithmetic on all such runs at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.analysis.linearized import Floats, Integers

_LONG_RUN = 2000  # rows that take longer to convert to floats than a Python call does


@dataclass(frozen=True)
class Runs:
    """Run i is rows `offsets[i]:offsets[i + 1]`, of cell `cells[i]`. No run is empty."""

    cells: Integers
    offsets: Integers

    @classmethod
    def without_empty(cls, cells: Integers, offsets: Integers) -> Runs:
        filled = offsets[1:] > offsets[:-1]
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

    def slices(self) -> Iterator[slice]:
        return map(slice, self.starts.tolist(), self.offsets[1:].tolist())

    def sum(self, values: NDArray[Any]) -> Floats:
        if values.dtype == bool and len(self.cells) * _LONG_RUN < len(values):
            return np.array([np.count_nonzero(values[rows]) for rows in self.slices()], dtype=float)
        return np.add.reduceat(values, self.starts, dtype=float)

    def mean(self, values: NDArray[Any]) -> Floats:
        return self.sum(values) / self.lengths

    def spread(self, per_run: NDArray[Any]) -> NDArray[Any]:
        """Each run's value on each of its rows."""
        return per_run.repeat(self.lengths)

    def without(self, dropped: NDArray[np.bool_]) -> Runs:
        return Runs.without_empty(self.cells, self.offsets - dropped.nonzero()[0].searchsorted(self.offsets))

    def pieces(self, size: int) -> Iterator[tuple[slice, Runs]]:
        """Consecutive pieces of at most `size` rows."""
        for start in range(0, self.size, size):
            stop = min(start + size, self.size)
            first, last = self.offsets.searchsorted(start, "right") - 1, self.offsets.searchsorted(stop)
            offsets = self.offsets[first : last + 1] - start
            offsets[0], offsets[-1] = 0, stop - start
            yield slice(start, stop), Runs(self.cells[first:last], offsets)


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
