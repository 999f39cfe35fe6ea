"""Kernel-weighted means at one point, for many bandwidths, from one pass over unsorted data."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.elementary import as_bits, as_float, exp
from mcstudy.numeric.jit import inline, leaf, leaf_inline, leaf_reduction
from mcstudy.numeric.lanes import LANES, if_greater, load, splat, total
from mcstudy.stats.arrays import Floats
from mcstudy.stats.smoothing.shapes import GAUSSIAN, UNIFORM

Mask = NDArray[np.bool_]

# A chunk's squared distances, weights and weighted y stay in the first-level cache for all bandwidths.
_CHUNK = 1024
_SQUARE, _WEIGHT, _WEIGHTED_Y, _MASS = (part * (_CHUNK + 4 * LANES) for part in range(4))
# Bandwidths that share the loads of a chunk. Each has sums of its own, so company changes no bit.
_GROUP = 5
# The `work` array of `kernel_means` has this length, plus one for each bandwidth.
WORK = _MASS + LANES


@leaf_inline
def _place(work: Floats, i: int, x: float, y: float, weight: float, at: float) -> float:
    """Returns 0, or NaN if a value is not finite."""
    work[_SQUARE + i] = (x - at) * (x - at)
    work[_WEIGHT + i], work[_WEIGHTED_Y + i] = weight, weight * y
    return (x + weight * y) * 0.0


@leaf_reduction
def _load_chunk(x: Floats, y: Floats, weights: Floats, keep: Mask, at: float, work: Floats) -> bool:
    check = 0.0
    if len(weights):
        for i in range(len(x)):
            check += _place(work, i, x[i], y[i], weights[i], at) + min(weights[i], 0.0)
    else:
        for i in range(len(x)):
            check += _place(work, i, x[i], y[i], 1.0 if not len(keep) or keep[i] else 0.0, at)
    for i in range(LANES):
        _place(work, len(x) + i, math.inf, 0.0, 0.0, at)
    return check == 0.0


@inline
def _add(sums: Any, uniform: bool, limit: float, square: Any, w: Any, wy: Any) -> Any:
    """Squaring keeps distinct floats distinct, so `square < limit` is exactly |x − at| < h."""
    if uniform:
        return if_greater(limit, square, sums[0] + wy, sums[0]), if_greater(
            limit, square, sums[1] + w, sums[1]
        )
    k = limit - square
    k = if_greater(k, 0.0, k, 0.0)
    return sums[0] + k * wy, sums[1] + k * w


@leaf_inline
def _add_windows(work: Floats, count: int, h: Floats, uniform: bool, out: Floats, mass: Floats) -> None:
    """Add a chunk to the sums of the first `_GROUP` bandwidths."""
    last = len(h) - 1
    limits = (
        h[0] ** 2,
        h[min(1, last)] ** 2,
        h[min(2, last)] ** 2,
        h[min(3, last)] ** 2,
        h[min(4, last)] ** 2,
    )
    a = b = c = d = e = (splat(0.0), splat(0.0))
    for i in range(0, count, LANES):
        square, w, wy = load(work, (_SQUARE + i,)), load(work, (_WEIGHT + i,)), load(work, (_WEIGHTED_Y + i,))
        a = _add(a, uniform, limits[0], square, w, wy)
        b = _add(b, uniform, limits[1], square, w, wy)
        c = _add(c, uniform, limits[2], square, w, wy)
        d = _add(d, uniform, limits[3], square, w, wy)
        e = _add(e, uniform, limits[4], square, w, wy)
    totals = (total(a[0]), total(b[0]), total(c[0]), total(d[0]), total(e[0]))
    masses = (total(a[1]), total(b[1]), total(c[1]), total(d[1]), total(e[1]))
    for j in range(min(len(h), _GROUP)):
        out[j] += totals[j]
        mass[j] += masses[j]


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
        work[_SQUARE + i] = square = work[_SQUARE + i] if work[_WEIGHT + i] > 0.0 else math.inf
        closest = min(closest, as_bits(square))
    nearest = as_float(closest)
    for b in range(len(h) if nearest < math.inf else 0):
        rate, response, weight = 0.5 / h[b] ** 2, 0.0, 0.0
        for i in range(padded):
            k = _bell_ratio(work[_SQUARE + i], nearest, rate)
            response += k * work[_WEIGHTED_Y + i]
            weight += k * work[_WEIGHT + i]
        rescale = _bell_ratio(previous, nearest, rate)
        out[b], mass[b] = out[b] * rescale + response, mass[b] * rescale + weight
    return nearest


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
    work = work[-(np.int64(work.ctypes.data) >> 3) & (LANES - 1) :]  # start on a cache line
    mass, valid, nearest = work[_MASS:], True, math.inf
    for b in range(len(bandwidths)):
        out[b] = mass[b] = 0.0
    for start in range(0, len(x), _CHUNK):
        chunk, count = slice(start, start + _CHUNK), min(len(x) - start, _CHUNK)
        valid &= _load_chunk(x[chunk], y[chunk], weights[chunk], keep[chunk], at, work)
        if shape == GAUSSIAN:
            nearest = _add_bells(work, count, bandwidths, nearest, out, mass)
        else:
            for b in range(0, len(bandwidths), _GROUP):
                _add_windows(work, count, bandwidths[b:], shape == UNIFORM, out[b:], mass[b:])
    for b in range(len(bandwidths)):
        out[b] /= mass[b]
    return valid
