"""The ways to divide rows into a training and a test set.

A round is an order of the rows, with some splits of it. A split is four bounds: it trains on positions
a … b − 1, which may wrap around, and tests on positions c … d − 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mcstudy.stats.resampling.draws import other_keys, uniform_indices
from mcstudy.stats.resampling.sample import Codes, Sample, count_of, in_groups, ranges
from mcstudy.stats.resampling.schemes import Pairs, Tile
from mcstudy.stats.resampling.shuffles import Shuffler

_WORTH_SORTING = 5000  # rows a fold; a table beyond the cache is read far faster in order


class Rounds(NamedTuple):
    order: Codes  # (data sets or 1, rounds, positions)
    bounds: Codes  # (data sets or 1, rounds, splits, 4)

    def rows(self, data_set: int, split: int) -> tuple[Codes, Codes]:
        """A split's training and test rows, each in the data's order. Splits count across rounds."""
        round_, within = divmod(split, self.bounds.shape[2])
        order, (a, b, c, d) = (
            self.order[data_set % len(self.order), round_],
            self.bounds[data_set % len(self.bounds), round_, within],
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
        return Rounds(self.order[None, None], self.bounds[None, None])


def resubstitution(sample: Sample) -> Splitter:
    return Fixed(np.arange(sample.n), np.array([[0, sample.n, 0, sample.n]]))


def leave_one_out(sample: Sample) -> Splitter:
    """A row or a cluster at a time."""
    if sample.units < 2:
        raise ValueError("cross-validation needs at least 2 folds, clusters or rows, but has 1")
    n = sample.n
    order, edges = (np.arange(n), np.arange(n + 1)) if sample.clusters is None else sample.cluster_rows
    return Fixed(order, _complements(edges[:-1], edges[1:], n))


def rolling(sample: Sample, initial: Any, horizon: Any, step: Any, window: Any) -> Splitter:
    """Train on the rows before an origin, or the last `window` of them, and test on the next `horizon`."""
    n = sample.n
    horizon = count_of("horizon", 1 if horizon is None else horizon, 1, n - 1)
    window = None if window is None else count_of("window", window, 1, n - horizon)
    initial = count_of("initial", (window or n // 2) if initial is None else initial, 1, n - horizon)
    origins = np.arange(initial, n - horizon + 1, count_of("step", horizon if step is None else step, 1))
    starts = np.maximum(origins - (window or n), 0)
    return Fixed(np.arange(n), np.stack([starts, origins, origins, origins + horizon], axis=1))


class Dealt(Splitter):
    """Units, shuffled within strata, are dealt to groups in turn, so each gets its share of every stratum.

    The unit in place i joins group `pattern[i]`. Each of the first `splits` groups is tested once.
    """

    def __init__(self, sample: Sample, pattern: Codes, splits: int, repeats: int) -> None:
        self.sample, self.splits, self.repeats = sample, splits, repeats
        self.places, edges = in_groups(pattern)
        self.edges = edges[: splits + 1]
        self.shuffler = Shuffler(sample.units, sample.unit_strata, sample.units)

    def rounds(self, tile: Tile) -> Rounds:
        sample = self.sample
        assert sample.keys is not None
        keys = sample.keys[tile.data_sets]
        shuffled = self.shuffler.draw(keys, tile.stream, tile.size)
        if sample.strata is None:
            units = shuffled.astype(np.intp)
        elif self.splits > 1:
            units = shuffled[..., self.shuffler.order[self.places]].astype(np.intp, order="C")
        else:  # a random start, or some small strata would never be tested
            start = uniform_indices(other_keys(keys, 1), tile.stream, tile.size, 1, sample.units)
            places = self.shuffler.order[(self.places + start) % sample.units]
            units = np.take_along_axis(shuffled, places, axis=2).astype(np.intp)
        if sample.clusters is None:
            if sample.n > _WORTH_SORTING * self.splits:
                for group in np.split(units, self.edges[1:], axis=2):
                    group.sort()
            bounds = _complements(self.edges[:-1], self.edges[1:], sample.n)
            return Rounds(units, np.tile(bounds, (1, tile.size, 1, 1)))
        order, starts = sample.cluster_rows
        sizes = np.diff(starts)[units]
        edges = np.cumsum(np.insert(sizes, 0, 0, axis=2), axis=2)[..., self.edges]
        rows = order[ranges(starts[units.ravel()], sizes.ravel())].reshape(*units.shape[:2], sample.n)
        return Rounds(rows, _complements(edges[..., :-1], edges[..., 1:], sample.n))


def v_fold(sample: Sample, folds: Any, repeats: int) -> Splitter:
    folds = count_of("folds", min(10, sample.units) if folds is None else folds, 2, sample.units)
    return Dealt(sample, np.arange(sample.units) % folds, folds, repeats)


def random_splits(sample: Sample, test_size: Any, repeats: int) -> Splitter:
    units, test_size = sample.units, 0.25 if test_size is None else test_size
    if isinstance(test_size, float | np.floating) and 0 < test_size < 1:
        test_size = min(max(round(test_size * units), 1), units - 1)
    tested = count_of("test_size, unless a share,", test_size, 1, units - 1)
    return Dealt(sample, 1 - np.diff(np.arange(units + 1) * tested // units), 1, repeats)


class OutOfBag(Splitter):
    """Train on a bootstrap resample, and test on the rows that it missed."""

    def __init__(self, sample: Sample, repeats: int) -> None:
        self.pairs, self.repeats = Pairs(sample, sample.keys, repeats), repeats

    def rounds(self, tile: Tile) -> Rounds:
        drawn = self.pairs.draw(tile).indices.astype(np.intp)
        count, repeats, n = drawn.shape
        seen = np.zeros(drawn.shape, bool)
        seen.reshape(-1)[drawn + n * np.arange(count * repeats).reshape(count, repeats, 1)] = True
        bounds = np.tile([0, n, n, 2 * n], (count, repeats, 1, 1))
        bounds[..., 0, 3] -= seen.sum(axis=2)
        return Rounds(np.concatenate([drawn, np.argsort(seen, kind="stable")], axis=2), bounds)


def _complements(starts: Codes, stops: Codes, n: int) -> Codes:
    return np.stack([stops, starts + n, starts, stops], axis=-1)
