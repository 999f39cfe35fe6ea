"""The mean of y at each value of a discrete x."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcstudy.numeric.elementary import as_bits
from mcstudy.numeric.jit import kernel, leaf, leaf_inline
from mcstudy.numeric.lanes import LANES, aligned_zeros, if_greater, load, splat, store
from mcstudy.numeric.threads import in_threads
from mcstudy.stats.arrays import Floats, as_floats, check_alignment, require
from mcstudy.stats.smoothing.sample import BAD_VALUES, OK, as_sample
from mcstudy.stats.smoothing.scans import Data, count_below, data_set, is_valid, weight_of

_COLUMNS = np.eye(LANES)
_HASH_BITS, _GOLDEN_RATIO = 12, np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class StratumMeans:
    """Each field but `status` has a last axis over the `strata`.

    `count` is the number of positive weights, and `share` the fraction of all observations, whatever
    their weight. `mean` is NaN where the count is 0, and `se` where it is under 2.
    """

    strata: NDArray[Any]
    mean: Floats
    se: Floats
    count: Floats
    share: Floats
    status: Any

    @property
    def standardized(self) -> Any:
        """Σ share · mean: the mean of y over the sample's own distribution of x."""
        return np.where(self.share == 0, 0.0, self.share * self.mean).sum(axis=-1)

    def predict(self, at: ArrayLike) -> Any:
        """The mean of the stratum that each value of `at` names; all data sets share `at`."""
        if not self.strata.size:
            return np.empty(self.mean.shape[:-1] + np.shape(at))
        return self.mean[..., _positions("at", at, self.strata[(0,) * (self.strata.ndim - 1)])][()]


def stratum_means(
    x: ArrayLike, y: ArrayLike, strata: ArrayLike | None = None, weights: ArrayLike | None = None
) -> StratumMeans:
    """The weighted mean of y within each stratum, with its standard error. x holds numbers or text.

    `strata` lists the possible values of x. It defaults to those that occur, and so must be given when
    x is a block, whose rows need not hold the same ones.

    >>> stratum_means([0, 1, 1, 2], [5, 1, 2, 7]).mean
    array([5. , 1.5, 7. ])
    """
    check_alignment(x, y=y, weights=weights)
    if not hasattr(getattr(x, "dtype", None), "kind"):  # a pandas column keeps its own, faster, type
        x = np.asarray(x)
    if strata is None and np.ndim(x) > 1:
        raise ValueError("strata must be given when x is a block: list the values that x can take")
    given = None if strata is None else _checked(strata)
    if _are_names(x, given):
        values, labels = _coded(x, given)
        codes = np.arange(float(len(labels)))
    else:
        values = as_floats("x", x)
        found = np.unique(_unrepeated(values.ravel())) if given is None else as_floats("strata", given)
        labels = codes = np.array(found)

    sample, order = as_sample(values, y, weights), codes.argsort()
    out, status = np.empty((sample.rows, 4, len(labels))), np.empty(sample.rows, np.int8)
    work = partial(_strata_rows, sample.arrays, codes[order], order, out, status)
    in_threads(work, sample.rows, 4.0 * sample.n)
    if not sample.leading and status[0] != OK:
        sample.reject_bad_values()
        _positions("x", values, labels)
    mean, se, count, share = (sample.shaped(out[:, i], len(labels)) for i in range(4))
    return StratumMeans(np.broadcast_to(labels, mean.shape), mean, se, count, share, sample.shaped(status))


def _checked(strata: ArrayLike) -> NDArray[Any]:
    labels = np.array(strata)
    if labels.ndim != 1 or not 0 < len(labels) == len(set(labels[labels == labels].tolist())):
        raise ValueError(f"strata must be a list of distinct values, not {strata!r}")
    return labels


def _are_names(x: Any, strata: NDArray[Any] | None) -> bool:
    """Whether x may be text, or holds identifiers so long that floats would confuse them."""
    if x.dtype.kind not in "iu" or not x.size:
        return x.dtype.kind in "USOT"
    labels = x if strata is None else strata
    return labels.dtype.kind in "iu" and not -(2**53) <= labels.min() <= labels.max() <= 2**53


def _coded(x: Any, strata: NDArray[Any] | None) -> tuple[Floats, NDArray[Any]]:
    """Each x's place among the strata, and those strata. Only the distinct values are compared."""
    import pandas as pd

    seen, found = pd.factorize(x.ravel() if isinstance(x, np.ndarray) else x, use_na_sentinel=False)
    distinct = np.asarray(found)
    is_text = np.array([isinstance(value, (str, bytes)) for value in distinct])
    if strata is None:
        alike = is_text if is_text.any() else ~pd.isna(distinct)
        if not alike.all():
            require("x", np.asarray(x), alike[seen], "all text or all numbers")
        order = distinct.argsort()
        strata, places = distinct[order], order.argsort()
    else:
        places = pd.Index(strata).get_indexer(distinct)
    if x.ndim == 1 and (places < 0).any():
        require("x", np.asarray(x), places[seen] >= 0, "among the strata")
    return places.astype(float).take(seen).reshape(x.shape), strata


@kernel
def _unrepeated(x: Floats) -> Floats:
    """x less most of its repeats, which leaves little to sort: a small hash table notes the latest values."""
    latest, kept, count = np.full(2**_HASH_BITS, math.nan), np.empty(len(x)), 0
    for value in x:
        slot = (np.uint64(as_bits(value)) * _GOLDEN_RATIO) >> np.uint64(64 - _HASH_BITS)
        if latest[slot] != value:
            latest[slot] = kept[count] = value
            count += 1
    return kept[:count]


def _positions(name: str, values: ArrayLike, labels: NDArray[Any]) -> NDArray[np.intp]:
    array, order = np.asarray(values), labels.argsort()
    places = order[np.searchsorted(labels, array, sorter=order).clip(max=len(labels) - 1)]
    require(name, array, np.asarray(labels[places] == array), "among the strata")
    return places


@leaf_inline
def _stratum(strata: Floats, value: float) -> int:
    """The index of `value` in sorted `strata`, or −1."""
    place = count_below(strata, value)
    return place if place < len(strata) and strata[place] == value else -1


@leaf
def _screened(x: Floats, y: Floats, weights: Floats, strata: Floats) -> tuple[bool, bool]:
    """Whether all values are valid, and whether x − strata[0] is the index of every x, without a search."""
    first, last, bad, strays = strata[0], strata[-1], 0, 0
    for s in range(len(strata)):
        strays |= (strata[s] - first != s) | (strata[s] != np.floor(strata[s]))
    for i in range(len(x)):
        bad |= not is_valid(x[i], y[i], weight_of(weights, i))
        strays |= (x[i] < first) | (x[i] > last) | (x[i] != np.floor(x[i]))
    return not bad, not strays


@leaf
def stratum_sums(x: Floats, y: Floats, weights: Floats, strata: Floats, levels: Floats, sums: Floats) -> bool:
    """Fill a level and a row of `sums` for each of the sorted `strata`; False for a bad value or unknown x.

    The level is the first y that counts: sums about it keep their digits when y has a large offset. A row
    has 8 columns, and starts: observations, positive weights, Σw, Σw(y − level) and Σw(y − level)².
    """
    for s in range(len(strata)):
        levels[s] = math.nan
        store(sums, (s, 0), splat(0.0))
    valid, direct = _screened(x, y, weights, strata)
    # A row is updated as one vector: five separate sums would each wait on memory.
    seen, counted = load(_COLUMNS, (0, 0)), load(_COLUMNS, (1, 0))
    mass, linear, square = load(_COLUMNS, (2, 0)), load(_COLUMNS, (3, 0)), load(_COLUMNS, (4, 0))
    first = strata[0]
    for i in range(len(x) if valid else 0):
        s, weight = int(x[i] - first) if direct else _stratum(strata, x[i]), weight_of(weights, i)
        if s < 0:
            return False
        own = np.uint64(s)  # an unsigned index needs no test for counting from the end
        if math.isnan(levels[own]):
            levels[own] = y[i] if weight > 0.0 else math.nan
        deviation = y[i] - levels[own]
        powers = mass + deviation * (linear + deviation * square)
        if len(weights):
            terms = if_greater(splat(weight), 0.0, seen + counted + weight * powers, seen)
        else:
            terms = seen + counted + powers
        store(sums, (own, 0), load(sums, (own, 0)) + terms)
    return valid


@kernel
def _strata_rows(
    block: Data, strata: Floats, places: Any, out: Floats, status: Any, start: int, stop: int
) -> None:
    levels, sums = np.empty(len(strata)), aligned_zeros((len(strata), LANES))
    for r in range(start, stop):
        valid = stratum_sums(*data_set(block, r), strata, levels, sums)
        status[r], spoiler = (OK, 0.0) if valid else (BAD_VALUES, math.nan)
        for s, place in enumerate(places):
            count, mass, shift = sums[s, 1], sums[s, 2], sums[s, 3] / sums[s, 2]
            squares = max(sums[s, 4] - shift * sums[s, 3], 0.0)
            out[r, 0, place] = spoiler + levels[s] + shift
            out[r, 1, place] = spoiler + (
                math.sqrt(squares / ((count - 1) * mass)) if count > 1 else math.nan
            )
            out[r, 2, place] = spoiler + count
            out[r, 3, place] = spoiler + sums[s, 0] / block[0].shape[1]
