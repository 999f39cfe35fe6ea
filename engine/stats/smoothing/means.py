"""Kernel-weighted means at one point, for many bandwidths, from one pass over unsorted data."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.elementary import as_bits, as_float, exp
from mcstudy.numeric.jit import inline, leaf, leaf_inline, leaf_reduction
from mcstudy.numeric.lanes import LANES, if_greater, load, load_first, splat, store, to_cache_line, total
from mcstudy.stats.arrays import Floats
from mcstudy.stats.smoothing.shapes import GAUSSIAN, UNIFORM

Mask = NDArray[np.bool_]
_Data = tuple[Floats, Floats, Floats, Mask]

# Bandwidths that share a pass. Each has sums of its own, so company changes no bit.
_GROUP = 64
# Observations that stay in registers for all those bandwidths, or for the Gaussian in the first-level cache.
_TILE, _CHUNK = 4 * LANES, 512
_SQUARE, _WEIGHT, _WEIGHTED_Y, _MASS = (part * (_CHUNK + 4 * LANES) for part in range(4))
# The length of `kernel_means`' work array.
WORK = _MASS + _GROUP + LANES
_ONES = np.ones(LANES)


@leaf_inline
def _observations(data: _Data, at: float, start: int, count: int) -> tuple[Any, Any, Any, Any]:
    """Lanes of squared distance, weight, weight · y, and a check that is 0 unless a value is bad."""
    x, y, weights, keep = data
    check = splat(0.0)
    if len(weights):
        weight = load_first(weights, start, count)
        check = if_greater(0.0, weight, weight, 0.0)
    else:
        weight = load_first(keep, start, count) if len(keep) else load_first(_ONES, 0, count)
    distance, weighted_y = load_first(x, start, count) - at, weight * load_first(y, start, count)
    return distance * distance, weight, weighted_y, check + (distance + weighted_y) * 0.0


@inline
def _add(sums: Any, uniform: bool, limit: float, observations: Any) -> Any:
    """Squaring keeps distinct floats distinct, so `square < limit` is exactly |x − at| < h."""
    (response, mass), (square, weight, weighted_y, _) = sums, observations
    if uniform:
        response = if_greater(limit, square, response + weighted_y, response)
        return response, if_greater(limit, square, mass + weight, mass)
    k = limit - square
    k = if_greater(k, 0.0, k, 0.0)
    return response + k * weighted_y, mass + k * weight


@leaf_inline
def _half_tile(data: _Data, at: float, start: int, count: int) -> tuple[Any, Any]:
    return _observations(data, at, start, count), _observations(data, at, start + LANES, count - LANES)


@leaf_inline
def _add_tile(tile: Any, uniform: bool, limits: Floats, sums: Floats) -> Any:
    """Add a tuple of `_observations` to each bandwidth's two vectors of sums; returns their check."""
    for b in range(len(limits)):
        own = load(sums, (2 * LANES * b,)), load(sums, (2 * LANES * b + LANES,))
        for observations in tile:
            own = _add(own, uniform, limits[b], observations)
        store(sums, (2 * LANES * b,), own[0])
        store(sums, (2 * LANES * b + LANES,), own[1])
    check = tile[0][3]
    for observations in tile[1:]:
        check += observations[3]
    return check


@leaf_inline
def _window_means(data: _Data, at: float, h: Floats, uniform: bool, work: Floats, out: Floats) -> bool:
    n, check, limits = len(data[0]), splat(0.0), work[_MASS : _MASS + len(h)]
    for b in range(len(h)):
        limits[b] = h[b] * h[b]
        store(work, (2 * LANES * b,), splat(0.0))
        store(work, (2 * LANES * b + LANES,), splat(0.0))
    for start in range(0, n - n % _TILE, _TILE):
        tile = _half_tile(data, at, start, _TILE) + _half_tile(data, at, start + _TILE // 2, _TILE)
        check += _add_tile(tile, uniform, limits, work)
    for start in range(n - n % _TILE, n, _TILE // 2):
        check += _add_tile(_half_tile(data, at, start, n - start), uniform, limits, work)
    for b in range(len(h)):
        out[b] = total(load(work, (2 * LANES * b,))) / total(load(work, (2 * LANES * b + LANES,)))
    return total(check) == 0.0


@inline
def _bell_ratio(square: float, reference: float, rate: float) -> float:
    return exp((reference - square) * rate)


@leaf_reduction
def _add_bells(work: Floats, count: int, h: Floats, previous: float, out: Floats, mass: Floats) -> float:
    """Add a chunk with Gaussian weights relative to the nearest point's, which cannot all underflow.

    Takes and returns the smallest squared distance so far.
    """
    closest = as_bits(previous)  # non-negative floats sort as their bits, whose minimum vectorizes
    padded = (count + LANES - 1) & -LANES
    for i in range(padded):
        closest = min(closest, as_bits(work[_SQUARE + i]))
    nearest = as_float(closest)
    for b in range(len(h) if nearest < math.inf else 0):
        rate, response, weight = 0.5 / h[b] ** 2, 0.0, 0.0
        for i in range(padded):
            k = _bell_ratio(work[_SQUARE + i], nearest, rate)
            response += k * work[_WEIGHTED_Y + i]
            weight += k * work[_WEIGHT + i]
        rescale = _bell_ratio(previous, nearest, rate) if nearest < previous < math.inf else 1.0
        out[b], mass[b] = out[b] * rescale + response, mass[b] * rescale + weight
    return nearest


@leaf_inline
def _bell_means(data: _Data, at: float, h: Floats, work: Floats, out: Floats) -> bool:
    n, check, mass, nearest = len(data[0]), splat(0.0), work[_MASS:], math.inf
    for b in range(len(h)):
        out[b] = mass[b] = 0.0
    for start in range(0, n, _CHUNK):
        count = min(n - start, _CHUNK)
        for i in range(0, count, LANES):
            square, weight, weighted_y, fault = _observations(data, at, start + i, count - i)
            store(work, (_SQUARE + i,), if_greater(weight, 0.0, square, math.inf))
            store(work, (_WEIGHT + i,), weight)
            store(work, (_WEIGHTED_Y + i,), weighted_y)
            check += fault
        nearest = _add_bells(work, count, h, nearest, out, mass)
    for b in range(len(h)):
        out[b] /= mass[b]
    return total(check) == 0.0


@leaf
def kernel_means(
    x: Floats,
    y: Floats,
    weights: Floats,
    keep: Mask,
    at: float,
    bandwidths: Floats,
    shape: int,
    work: Floats,
    out: Floats,
) -> bool:
    """Nadaraya–Watson estimates at `at`, one for each bandwidth; False if the data hold a bad value.

    `keep` stands for weights of 0 and 1. Leave it or `weights` empty, or both.
    """
    data, work, valid = (x, y, weights, keep), work[to_cache_line(work) :], True
    for b in range(0, len(bandwidths), _GROUP):
        h = bandwidths[b : b + _GROUP]
        if shape == GAUSSIAN:
            valid &= _bell_means(data, at, h, work, out[b:])
        else:
            valid &= _window_means(data, at, h, shape == UNIFORM, work, out[b:])
    return valid
