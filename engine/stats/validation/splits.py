"""The ways to divide rows into a training and a test set.

A round is an order of the rows, with some splits of it. A split is four bounds: it trains on positions
a … b − 1, which may wrap around, and tests on positions c … d − 1.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mcstudy.numeric.jit import kernel
from mcstudy.stats.options import whole_number
from mcstudy.stats.resampling.draws import Indices, other_keys, uniform_indices
from mcstudy.stats.resampling.sample import Codes, Sample, ranges
from mcstudy.stats.resampling.schemes import Pairs, Tile
from mcstudy.stats.resampling.shuffles import Shuffler

_WORTH_SORTING = 50_000  # rows; a table beyond the cache is read far faster in order


class Rounds(NamedTuple):
    order: Indices  # (data sets or 1, rounds, positions)
    bounds: Codes | None  # (data sets or 1, rounds or 1, splits, 4); None if split i leaves out row i

    @property
    def total(self) -> int:
        return self.order.shape[2] if self.bounds is None else self.order.shape[1] * self.bounds.shape[2]

    def rows(self, data_set: int, split: int) -> tuple[Any, Any]:
        """A split's training and test rows, each in the data's order. Splits count across rounds."""
        if self.bounds is None:
            return np.delete(self.order[0, 0], split), self.order[0, 0, split : split + 1]
        round_, within = divmod(split, self.bounds.shape[2])
        order, (a, b, c, d) = (
            self.order[data_set % len(self.order), round_],
            self.bounds[data_set % len(self.bounds), round_ % self.bounds.shape[1], within],
        )
        return np.sort(np.concatenate([order[a:b], order[: max(b - len(order), 0)]])), np.sort(order[c:d])


class Splitter:
    """`repeats` rounds of `splits` splits each, for the data sets of one `Sample`."""

    repeats = 1
    splits = 1

    def rounds(self, tile: Tile) -> Rounds:
        raise NotImplementedError


@dataclass
class Fixed(Splitter):
    """One round that every data set shares."""

    order: Codes
    bounds: Codes

    def __post_init__(self) -> None:
        self.splits = len(self.bounds)

    def rounds(self, tile: Tile) -> Rounds:
        return Rounds(self.order[None, None].astype(np.uint32), self.bounds[None, None])


class RowByRow(Splitter):
    """Split i leaves out row i. Its bounds follow from that, so they need no table."""

    def __init__(self, n: int) -> None:
        self.splits = n

    def rounds(self, tile: Tile) -> Rounds:
        return Rounds(np.arange(self.splits, dtype=np.uint32)[None, None], None)


def resubstitution(sample: Sample) -> Splitter:
    return Fixed(np.arange(sample.n), np.array([[0, sample.n, 0, sample.n]]))


def leave_one_out(sample: Sample) -> Splitter:
    """A row or a cluster at a time."""
    if sample.clusters is None:
        return RowByRow(sample.n)
    order, edges = sample.unit_rows
    return Fixed(order, _complements(edges[:-1], edges[1:], sample.n))


def rolling(
    sample: Sample, initial: Any = None, horizon: Any = 1, step: Any = None, window: Any = None
) -> Splitter:
    """Train on the rows before an origin, or the last `window` of them, and test on the next `horizon`."""
    n = sample.n
    horizon = whole_number("horizon", horizon, 1, n - 1)
    window = None if window is None else whole_number("window", window, 1, n - horizon)
    initial = whole_number("initial", (window or n // 2) if initial is None else initial, 1, n - horizon)
    origins = np.arange(initial, n - horizon + 1, whole_number("step", horizon if step is None else step, 1))
    starts = np.maximum(origins - (window or n), 0)
    return Fixed(np.arange(n), _bounds(starts, origins, origins, origins + horizon))


class Dealt(Splitter):
    """Units, shuffled within strata, are dealt to groups in turn, so each gets its share of every stratum.

    `splits` groups, which hold `tested` units between them, are each tested once.
    """

    def __init__(self, sample: Sample, tested: int, splits: int, repeats: int) -> None:
        self.sample, self.tested, self.splits, self.repeats = sample, tested, splits, repeats
        self.units = units = sample.units
        self.shuffler = Shuffler(units, sample.unit_strata, units)

    def rounds(self, tile: Tile) -> Rounds:
        sample = self.sample
        assert sample.keys is not None
        keys = sample.keys[tile.data_sets]
        shuffled = self.shuffler.draw(keys, tile.stream, tile.size)
        ends, bounds = _even_groups(self.tested, self.splits, self.units)
        units = shuffled if sample.strata is None else self._deal(shuffled, keys, tile)
        if sample.clusters is None:
            if self.units > _WORTH_SORTING and self.splits < 256:
                _sort_groups(units, ends)
            return Rounds(units, bounds)
        order, starts = sample.unit_rows
        sizes = np.diff(starts)[units]
        edges = np.cumsum(np.insert(sizes, 0, 0, axis=2), axis=2)[..., ends]
        rows = order[ranges(starts[units.ravel()], sizes.ravel())].reshape(*units.shape[:2], sample.n)
        return Rounds(rows.astype(np.uint32), _complements(edges[..., :-1], edges[..., 1:], sample.n))

    def _deal(self, shuffled: Indices, keys: Any, tile: Tile) -> Indices:
        assert self.shuffler.within is not None
        units, by_stratum = self.units, self.shuffler.within[0]
        if self.splits > 1:
            places = np.argsort(np.arange(units) % self.splits, kind="stable")
            return shuffled.take(by_stratum[places], axis=2)
        places = np.argsort(-np.diff(np.arange(units + 1) * self.tested // units), kind="stable")
        # A random start, or some small strata would never be tested.
        start = uniform_indices(other_keys(keys, 1), tile.stream, tile.size, 1, units)
        return np.ascontiguousarray(
            np.take_along_axis(shuffled, by_stratum[(places + start) % units], axis=2)
        )


@kernel
def _sort_groups(orders: Indices, ends: Codes) -> None:
    """Put each group's rows, and those after the last group, in the data's order. For up to 255 groups."""
    n = orders.shape[2]
    groups, places = np.empty(n, np.uint8), np.empty(len(ends), np.uintp)
    for r, k in np.ndindex(orders.shape[:2]):
        order = orders[r, k]
        for group in range(len(ends)):
            places[group] = ends[group]
            for i in order[ends[group] : ends[group + 1] if group + 1 < len(ends) else n]:
                groups[i] = group
        for i in range(n):
            order[places[groups[i]]] = i
            places[groups[i]] += np.uintp(1)


@lru_cache(maxsize=8)
def _even_groups(tested: int, groups: int, n: int) -> tuple[Codes, Codes]:
    """The edges of groups that share `tested` of n places, larger groups first, and their bounds."""
    each = np.arange(groups + 1)
    edges = each * (tested // groups) + np.minimum(each, tested % groups)
    return edges, _complements(edges[:-1], edges[1:], n)[None, None]


def v_fold(sample: Sample, folds: Any, repeats: int) -> Splitter:
    units = sample.units
    folds = min(10, units) if folds is None else whole_number("folds", folds, 2, units)
    return Dealt(sample, units, folds, repeats)


def random_splits(sample: Sample, test_size: Any, repeats: int) -> Splitter:
    units, test_size = sample.units, 0.25 if test_size is None else test_size
    if isinstance(test_size, float | np.floating) and 0 < test_size < 1:
        test_size = min(max(round(test_size * units), 1), units - 1)
    tested = whole_number("test_size, unless a share,", test_size, 1, units - 1)
    return Dealt(sample, tested, 1, repeats)


class OutOfBag(Splitter):
    """Train on a bootstrap resample of rows or clusters, and test on the rows that it missed."""

    def __init__(self, sample: Sample, repeats: int) -> None:
        sample.require_choice()
        self.pairs, self.repeats = Pairs(sample, sample.keys, repeats), repeats
        self.rows, self.edges = sample.unit_rows

    def rounds(self, tile: Tile) -> Rounds:
        drawn, n = self.pairs.draw(tile).indices, len(self.rows)
        longest = n if drawn.shape[2] == n else np.diff(self.edges)[drawn].sum(axis=2).max()
        order = np.empty((*drawn.shape[:2], longest + n), np.uint32)
        bounds = np.empty((*drawn.shape[:2], 1, 4), np.intp)
        _lay_out_bags(drawn, self.rows, self.edges, order, bounds)
        return Rounds(order, bounds)


@kernel
def _lay_out_bags(drawn: Indices, rows: Codes, edges: Codes, order: Indices, bounds: Codes) -> None:
    """Each order gets the rows of the drawn units, and then those of the rest."""
    missed = np.empty(len(rows), np.bool_)
    for r, b in np.ndindex(drawn.shape[:2]):
        own, end = order[r, b], np.uintp(0)
        missed.fill(True)
        for unit in drawn[r, b]:
            for k in range(np.uintp(edges[unit]), np.uintp(edges[unit + np.uint32(1)])):
                own[end], missed[np.uintp(rows[k])], end = rows[k], False, end + np.uintp(1)
        bounds[r, b, 0, 0], bounds[r, b, 0, 1], bounds[r, b, 0, 2] = 0, end, end
        for i in range(len(rows)):
            own[end], end = i, end + np.uintp(missed[i])  # a branch would be mispredicted
        bounds[r, b, 0, 3] = end


# Each makes a splitter from a sample, the number of repeats and the options that were given.
SCHEMES: dict[str, Callable[[Sample, int, dict[str, Any]], Splitter]] = {
    "vfold": lambda sample, repeats, given: v_fold(sample, given.get("folds"), repeats),
    "loo": lambda sample, *_: leave_one_out(sample),
    "resubstitution": lambda sample, *_: resubstitution(sample),
    "split": lambda sample, repeats, given: random_splits(sample, given.get("test_size"), repeats),
    "bootstrap": lambda sample, repeats, _: OutOfBag(sample, repeats),
    "rolling": lambda sample, _, given: rolling(sample, **given),
}


def _complements(starts: Codes, stops: Codes, n: int) -> Codes:
    return _bounds(stops, starts + n, starts, stops)


def _bounds(*four: Codes) -> Codes:
    bounds = np.empty((*four[0].shape, 4), np.intp)
    bounds[..., 0], bounds[..., 1], bounds[..., 2], bounds[..., 3] = four
    return bounds
