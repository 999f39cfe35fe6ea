"""The arguments that all smoothers share: (x, y, weights), points to predict at, and settings."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcstudy.numeric.elementary import as_bits, as_float
from mcstudy.numeric.jit import inline, leaf, leaf_inline
from mcstudy.stats.arrays import Floats, as_block, as_floats, require

Indices = NDArray[np.int64]

# The `status` of a result.
OK, BAD_VALUES, TOO_FEW_POINTS, COARSE_GRID, MISPLACED_KNOTS = range(5)

UNWEIGHTED = as_floats("weights", np.empty((1, 0)))


class Sample(NamedTuple):
    """Data sets as `as_block` gives them. Without weights, the row of weights is empty."""

    leading: tuple[int, ...]
    x: Floats
    y: Floats
    weights: Floats

    @property
    def rows(self) -> int:
        return math.prod(self.leading)

    @property
    def n(self) -> int:
        return self.x.shape[1]

    def shaped(self, values: NDArray[Any], *shape: int) -> Any:
        """A kernel's output with the caller's leading axes; a scalar if no axis is left."""
        return values.reshape(self.leading + shape)[()]

    def stable_order(self) -> Indices:
        """The order of x, with ties as they came. The much slower stable sort is used only for ties."""
        order = self.x.argsort()
        return self.x.argsort(kind="stable") if _has_ties(self.x, order) else order

    def reject_bad_values(self) -> None:
        """Name the value that a kernel refused. In a block, the row's NaN says enough."""
        if not self.leading:
            x, y, weights = self.x[0], self.y[0], self.weights[0]
            require("x", x, np.isfinite(x), "finite")
            require("y", y, np.isfinite(y), "finite")
            require("weights", weights, np.isfinite(weights) & (weights >= 0), "finite and not negative")

    def checked(self, status: NDArray[np.int8], need: str) -> Any:
        """`status` in the caller's shape. One data set that failed raises; `need` says what it must hold."""
        if not self.leading and status[0] != OK:
            self.reject_bad_values()
            raise ValueError(f"too few observations with positive weight: {need}")
        return self.shaped(status)


def as_sample(x: ArrayLike, y: ArrayLike, weights: ArrayLike | None) -> Sample:
    xs, ys = as_floats("x", x), as_floats("y", y)
    if weights is not None:
        leading, (xs, ys, ws) = as_block(x=(xs, 1), y=(ys, 1), weights=(weights, 1))
    elif xs.shape == ys.shape and xs.ndim and xs.size:  # nothing to broadcast, which saves microseconds
        n = xs.shape[-1]
        return Sample(xs.shape[:-1], xs.reshape(-1, n), ys.reshape(-1, n), UNWEIGHTED)
    else:
        (leading, (xs, ys)), ws = as_block(x=(xs, 1), y=(ys, 1)), UNWEIGHTED
    n = xs.shape[1]
    if ys.shape[1] != n:
        raise ValueError(f"x has {n} observations, but y has {ys.shape[1]}")
    if weights is not None and ws.shape[1] != n:
        raise ValueError(f"x has {n} observations, but weights has {ws.shape[1]}")
    if n == 0:
        raise ValueError("x has no observations")
    return Sample(leading, xs, ys, ws)


def as_setting(
    name: str, value: ArrayLike, leading: tuple[int, ...], per_row: bool
) -> tuple[tuple[int, ...], Floats]:
    """The shape of one data set's values, and the values as one shared row or a row for each."""
    array = as_floats(name, value)
    if not per_row:
        return array.shape, array.reshape(1, array.size)
    if array.shape[: len(leading)] != leading:
        raise ValueError(f"a per-row {name} must start with the axes {leading}, but has shape {array.shape}")
    shape = array.shape[len(leading) :]
    return shape, array.reshape(math.prod(leading), math.prod(shape))


def as_points(at: ArrayLike, leading: tuple[int, ...], per_row: bool) -> tuple[tuple[int, ...], Floats]:
    """`as_setting` for points to predict at. Those of one row of a block fail alone, as NaN."""
    shape, points = as_setting("at", at, leading, per_row)
    if not (per_row and leading):
        reject_bad_points(points, shape)
    return shape, points


def reject_bad_points(at: Floats, shape: tuple[int, ...]) -> None:
    require("at", at.reshape(shape), np.isfinite(at).reshape(shape), "finite")


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    if (type(value) is not int and not isinstance(value, Integral)) or not lowest <= value <= highest:
        raise ValueError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}")
    return int(value)


def number(name: str, value: Any, lowest: float, highest: float) -> float:
    if not isinstance(value, Real) or not lowest <= float(value) <= highest:
        raise ValueError(f"{name} must be a number from {lowest:g} to {highest:g}, not {value!r}")
    return float(value)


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
def _has_ties(x: Floats, order: Indices) -> bool:
    ties = False
    for r in range(len(x)):
        for i in range(1, x.shape[1]):
            ties |= x[r, order[r, i]] == x[r, order[r, i - 1]]
    return ties


@leaf
def quantile(values: Floats, probability: float) -> float:
    """R's default (type 7) quantile of sorted values."""
    position = (len(values) - 1) * probability
    below = int(position)
    return values[below] + (position - below) * (values[min(below + 1, len(values) - 1)] - values[below])


@inline
def _ordered(bits: int) -> int:
    """Floats sort as these integers, whose extremes vectorize. The map is its own inverse."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


@leaf
def extent(x: Floats, y: Floats, weights: Floats) -> tuple[bool, float, float]:
    """Whether all values are valid, and the least and greatest x with positive weight."""
    top, bottom = _ordered(as_bits(math.inf)), _ordered(as_bits(-math.inf))
    bad, low, high = 0, top, bottom
    for i in range(len(x)):
        weight, key = weight_of(weights, i), _ordered(as_bits(x[i]))
        bad |= not is_valid(x[i], y[i], weight)
        low, high = min(low, key if weight > 0.0 else top), max(high, key if weight > 0.0 else bottom)
    return not bad, as_float(_ordered(low)), as_float(_ordered(high))
