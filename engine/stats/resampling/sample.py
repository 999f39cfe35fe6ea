"""Data sets as the resampling code sees them, and the labels that group their rows."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from mcstudy.stats.resampling.whitening import Whitened

Codes = NDArray[np.intp]
Arrays = tuple[NDArray[Any], ...]

_SLAB_VALUES = 2**16


@dataclass  # not frozen, which would triple the time to make one
class Sample:
    """Data sets of equal size. Each array has shape (data sets, n, ...); codes have shape (n,)."""

    arrays: Arrays
    strata: Codes | None = None
    clusters: Codes | None = None
    keys: NDArray[np.uint64] | None = None  # for a statistic that draws for itself

    def __len__(self) -> int:
        return len(self.arrays[0])

    @property
    def n(self) -> int:
        return self.arrays[0].shape[1]

    @property
    def units(self) -> int:
        """How many things are resampled: clusters if there are any, else rows."""
        return self.n if self.clusters is None else self._cluster_count

    @cached_property
    def _cluster_count(self) -> int:
        assert self.clusters is not None
        return int(self.clusters.max()) + 1

    @property
    def unit_strata(self) -> Codes | None:
        return self.strata if self.strata is None or self.clusters is None else self._cluster_strata

    @cached_property
    def _cluster_strata(self) -> Codes:
        assert self.strata is not None
        strata = np.empty(self.units, np.intp)
        strata[self.clusters] = self.strata
        if (split := np.flatnonzero(strata[self.clusters] != self.strata)).size:
            raise ValueError(f"each cluster must lie in one stratum, but that of row {split[0]} does not")
        return strata

    @cached_property
    def unit_rows(self) -> tuple[Codes, Codes]:
        """The rows in order of unit, and where each unit starts and the last one ends."""
        if self.clusters is None:
            return np.arange(self.n), np.arange(self.n + 1)
        return in_groups(self.clusters)

    @cached_property
    def fit(self) -> Whitened:
        """The least-squares fit of arrays (X, y) or (X, y, weights)."""
        from mcstudy.stats.resampling.whitening import whiten

        return whiten(*self.arrays)

    def require_choice(self) -> None:
        """Raise if every resample would be the data themselves."""
        if self.units == (1 if self.unit_strata is None else self.unit_strata.max() + 1):
            unit = "row" if self.clusters is None else "cluster"
            place = "the data hold" if self.strata is None else "each stratum holds"
            raise ValueError(f"there is nothing to resample: {place} only one {unit}")

    def by_unit(self, values: NDArray[Any]) -> NDArray[Any]:
        """Add up each cluster's rows, which lie along axis 1."""
        if self.clusters is None:
            return values
        order, edges = self.unit_rows
        return np.add.reduceat(values.take(order, axis=1), edges[:-1], axis=1)

    def take(self, data_set: int, rows: NDArray[Any]) -> Arrays:
        return tuple(array[data_set].take(rows, axis=0) for array in self.arrays)


class Block(NamedTuple):
    """A call's data: arrays of shape (data sets or 1, n, ...), and the leading shape of the results."""

    leading: tuple[int, ...]
    arrays: Arrays
    weighted: bool = False  # whether the third array holds regression weights

    @property
    def n(self) -> int:
        return self.arrays[0].shape[1]

    def samples(
        self, strata: Any = None, clusters: Any = None, keys: Any = None, copy: bool = True
    ) -> Iterator[tuple[slice, Sample]]:
        """Copies of the data sets, a few at a time, less any rows of weight zero.

        Without `copy`, a block that needs no rearranging comes as it is.
        """
        count = math.prod(self.leading)
        plain = strata is None and clusters is None and not self.weighted
        if plain and not copy and count and set(map(len, self.arrays)) == {count}:
            yield slice(0, count), Sample(self.arrays, None, None, keys)
            return
        labels = [self.codes("strata", strata), self.codes("clusters", clusters)]
        deleting = self.weighted and not self.arrays[2].all()
        alone = deleting or any(codes is not None and len(codes) > 1 for codes in labels)
        step = (
            1 if alone else max(1, _SLAB_VALUES // sum(math.prod(array.shape[1:]) for array in self.arrays))
        )
        for start in range(0, count, step):
            part = slice(start, min(start + step, count))
            arrays = tuple(
                array[part].copy() if len(array) > 1 else array.repeat(part.stop - start, axis=0)
                for array in self.arrays
            )
            own = [None if codes is None else codes[start % len(codes)] for codes in labels]
            if deleting and (kept := arrays[2][0] != 0).any():
                arrays = tuple(array.compress(kept, axis=1) for array in arrays)
                own = [None if codes is None else codes[kept] for codes in own]
            if alone:
                own = [None if codes is None else label_codes("labels", codes) for codes in own]
            yield part, Sample(arrays, own[0], own[1], None if keys is None else keys[part])

    def codes(self, name: str, labels: Any) -> Codes | None:
        if labels is None:
            return None
        codes = label_codes(name, labels)
        if codes.shape not in ((self.n,), (*self.leading, self.n)):
            raise ValueError(
                f"{name} needs a label for each of the {self.n} rows, but has shape {codes.shape}"
            )
        return codes.reshape(-1, self.n)


def label_codes(name: str, labels: Any) -> Codes:
    """0, 1, … in the sorted order of the labels."""
    values = np.asarray(labels)
    if values.dtype.kind == "O":
        import pandas as pd

        codes = pd.factorize(values.ravel(), sort=True)[0]
        missing = codes < 0
    else:
        codes = np.unique(values.ravel(), return_inverse=True)[1]
        missing = (values != values).ravel()
    if missing.any():
        first = int(missing.argmax())
        raise ValueError(f"{name} must have no missing labels, but {name}[{first}] is {values.flat[first]}")
    return codes.reshape(values.shape)


def in_groups(codes: Codes) -> tuple[Codes, Codes]:
    """Positions in order of code, and where each code starts and the last one ends."""
    return np.argsort(codes, kind="stable"), np.append(0, np.bincount(codes).cumsum())


def ranges(starts: Codes, sizes: Codes) -> Codes:
    """arange(start, start + size) for each start and size, joined."""
    return np.arange(sizes.sum()) + np.repeat(starts - (sizes.cumsum() - sizes), sizes)
