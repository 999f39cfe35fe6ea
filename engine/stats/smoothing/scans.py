"""Short passes over one data set that the smoothers' kernels share."""

import math

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.elementary import as_bits, as_float
from mcstudy.numeric.jit import inline, leaf, leaf_inline
from mcstudy.stats.arrays import Floats, row

Indices = NDArray[np.int64]
# x, y and weights: of one data set, or with a leading axis of a block.
Data = tuple[Floats, Floats, Floats]


@inline
def is_valid(x: float, y: float, weight: float) -> bool:
    return (abs(x) < math.inf) & (abs(y) < math.inf) & (weight >= 0.0) & (weight < math.inf)


@leaf_inline
def weight_of(weights: Floats, i: int) -> float:
    return weights[i] if len(weights) else 1.0


@leaf
def gather(x: Floats, y: Floats, weights: Floats, order: Indices, data: Floats) -> int:
    """Copy the observations with positive weight, in `order`, to the rows x, y and weight of `data`.

    Returns their number, or −1 if any value is bad.
    """
    count, valid = 0, True
    for i in order:
        weight = weight_of(weights, i)
        valid &= is_valid(x[i], y[i], weight)
        data[0, count], data[1, count], data[2, count] = x[i], y[i], weight
        count += weight > 0.0
    return count if valid else -1


@inline
def data_set(block: Data, r: int) -> Data:
    return row(block[0], r), row(block[1], r), row(block[2], r)


@inline
def columns(data: Floats, start: int, stop: int) -> Data:
    """Some observations of an array with the rows x, y and weight."""
    return data[0, start:stop], data[1, start:stop], data[2, start:stop]


@inline
def gather_row(block: Data, order: Indices, r: int, data: Floats) -> tuple[bool, int]:
    """`gather` for a row of a block: whether it is valid, and how many observations count."""
    count = gather(*data_set(block, r), row(order, r), data)
    return count >= 0, max(count, 0)


@leaf
def merge_ties(data: Floats, count: int) -> int:
    """Replace each run of equal x in sorted `data` by its mean y and total weight; returns the new count."""
    x, y, weights = data[0], data[1], data[2]
    merged = i = 0
    while i < count:
        first, weight, excess = i, weights[i], 0.0
        i += 1
        while i < count and x[i] == x[first]:
            weight += weights[i]
            excess += weights[i] * (y[i] - y[first])
            i += 1
        mean = y[first] + excess / weight if i > first + 1 else y[first]
        x[merged], y[merged], weights[merged] = x[first], mean, weight
        merged += 1
    return merged


@leaf
def count_below(values: Floats, limit: float) -> int:
    """How many of the sorted `values` are below `limit`."""
    low, size = 0, len(values)
    while size > 1:
        half = size >> 1
        low += half if values[low + half - 1] < limit else 0
        size -= half
    return low + (size == 1 and values[low] < limit)


@leaf
def common_level(y: Floats) -> float:
    """The number nearest to zero in the range of y: less it, a large offset is gone and no y is larger."""
    lowest, highest = math.inf, -math.inf
    for value in y:
        lowest, highest = min(lowest, value), max(highest, value)
        if lowest <= 0.0 <= highest:
            break
    return min(max(0.0, lowest), highest)


@leaf
def quantile(values: Floats, probability: float) -> float:
    """R's default (type 7) quantile of sorted values."""
    position = (len(values) - 1) * probability
    below = int(position)
    return values[below] + (position - below) * (values[min(below + 1, len(values) - 1)] - values[below])


@inline
def ordered(bits: int) -> int:
    """Floats sort as these integers, whose extremes vectorize. The map is its own inverse."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


@leaf
def extent(x: Floats, y: Floats, weights: Floats) -> tuple[bool, float, float]:
    """Whether all values are valid, and the least and greatest x with positive weight."""
    top, bottom = ordered(as_bits(math.inf)), ordered(as_bits(-math.inf))
    bad, low, high = 0, top, bottom
    for i in range(len(x)):
        weight, key = weight_of(weights, i), ordered(as_bits(x[i]))
        bad |= not is_valid(x[i], y[i], weight)
        low, high = min(low, key if weight > 0.0 else top), max(high, key if weight > 0.0 else bottom)
    return not bad, as_float(ordered(low)), as_float(ordered(high))
