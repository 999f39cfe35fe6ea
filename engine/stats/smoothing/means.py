"""Kernel-weighted means at one point, for many bandwidths, from one pass over unsorted data."""

import math

import numpy as np
from numpy.typing import NDArray

from mcstudy.numeric.elementary import as_bits, as_float, exp
from mcstudy.numeric.jit import inline, reduction
from mcstudy.stats.arrays import Floats
from mcstudy.stats.smoothing.sample import is_valid
from mcstudy.stats.smoothing.shapes import EPANECHNIKOV, UNIFORM, epanechnikov, gaussian_exponent

Mask = NDArray[np.bool_]

# A chunk's distances, weights and weighted y stay in the first-level cache for all bandwidths.
_CHUNK = 1024
# Chunks are padded to whole unrolled vector loops, and start on a cache line.
_PADDING, _LINE = 32, 8


@inline
def workspace(bandwidths: int) -> Floats:
    """The `work` array of `kernel_means`."""
    memory = np.empty(3 * _CHUNK + bandwidths + _LINE)
    return memory[-(np.int64(memory.ctypes.data) >> 3) & (_LINE - 1) :]


@inline
def _distance(x: float, at: float, weight: float) -> float:
    return abs(x - at) if weight > 0.0 else math.inf


@reduction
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
    distance, w, wy, mass = work, work[_CHUNK:], work[2 * _CHUNK :], work[3 * _CHUNK :]
    for b in range(len(bandwidths)):
        out[b] = mass[b] = 0.0
    bad, nearest = 0, math.inf
    for start in range(0, len(x), _CHUNK):
        xs, ys = x[start : start + _CHUNK], y[start : start + _CHUNK]
        ws, kept = weights[start : start + _CHUNK], keep[start : start + _CHUNK]
        closest = as_bits(nearest)  # non-negative floats sort as their bits, whose minimum vectorizes
        for i in range(len(xs)):
            weight = ws[i] if len(ws) else (np.float64(kept[i]) if len(kept) else 1.0)
            bad |= not is_valid(xs[i], ys[i], weight)
            d = _distance(xs[i], at, weight)
            distance[i], w[i], wy[i] = d, weight, weight * ys[i]
            closest = min(closest, as_bits(d))
        padded = (len(xs) + _PADDING - 1) & -_PADDING
        for i in range(len(xs), padded):
            distance[i], w[i], wy[i] = math.inf, 0.0, 0.0
        previous, nearest = nearest, as_float(closest)
        if nearest == math.inf:
            continue
        for b in range(len(bandwidths)):
            h = bandwidths[b]
            total = weight = 0.0
            if shape == UNIFORM:
                for i in range(padded):
                    value, share = wy[i], w[i]
                    total += value if distance[i] < h else -0.0
                    weight += share if distance[i] < h else -0.0
            elif shape == EPANECHNIKOV:
                inverse_h = 1.0 / h
                for i in range(padded):
                    k = epanechnikov(distance[i], h, inverse_h)
                    total += k * wy[i]
                    weight += k * w[i]
            else:
                inverse_h = 1.0 / h
                for i in range(padded):
                    k = exp(gaussian_exponent(distance[i], nearest, inverse_h))
                    total += k * wy[i]
                    weight += k * w[i]
                rescale = exp(gaussian_exponent(previous, nearest, inverse_h))
                out[b] *= rescale
                mass[b] *= rescale
            out[b] += total
            mass[b] += weight
    for b in range(len(bandwidths)):
        out[b] /= mass[b]
    return not bad
