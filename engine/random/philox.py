"""Kernels that fill an array from a key, for compiled code that draws for itself.

They take any 64-bit `key`, a `stream` number below 2³² (a resample's, say) and a contiguous 1-D `out`.
Give each stream one purpose: different kernels on one stream share their bits.
"""

from typing import Any

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from mcstudy.numeric.interleaving import interleaved
from mcstudy.numeric.jit import kernel
from mcstudy.random.counter import HALF, LOW, philox, to_integer, to_normals, to_uniform
from mcstudy.random.pairs import bit_pairs, normal_pairs, uniform_pairs, whole_steps
from mcstudy.random.selection import shuffle_into

__all__ = [
    "fill_integers",
    "fill_normal",
    "fill_permutation",
    "fill_uniform",
    "integer_below",
    "philox",
    "to_normals",
    "to_uniform",
]


@kernel
def fill_uniform(key: Any, stream: int, out: NDArray[np.float64]) -> None:
    """Uniforms on (0, 1)."""
    uniform_pairs(len(out) // 2, (out, (key, stream, 0), None, 0.0, 1.0))
    if len(out) % 2:
        out[-1] = to_uniform(philox(key, len(out) // 2, stream, 0, 0)[0])


@kernel
def fill_normal(key: Any, stream: int, out: NDArray[np.float64]) -> None:
    """Standard normals."""
    normal_pairs(len(out) // 2, (out, (key, stream, 0), None, 0.0, 1.0))
    if len(out) % 2:
        first, second = philox(key, len(out) // 2, stream, 0, 0)
        out[-1] = to_normals(first, second)[0]


@kernel
def integer_below(key: Any, stream: int, element: int, bound: int) -> int:
    """One unbiased integer in [0, bound), for any positive bound."""
    return int64(to_integer(philox(key, element, stream, 0, 1)[0], bound, key, element, stream, 0))


@interleaved
def _integer_quads(i: int, out: Any, key: Any, stream: int, bound: int, threshold: Any) -> None:
    """Lemire's method on 32-bit words. A word that would bias the result leaves `bound` as a mark."""
    first, second = philox(key, i, stream, 0, 0)
    words = (first, first >> HALF, second, second >> HALF)
    for j in range(4):
        product = (words[j] & LOW) * (uint64(bound) & LOW)
        out[4 * i + j] = bound if product & LOW < threshold else int64(product >> HALF)


@kernel
def fill_integers(key: Any, stream: int, bound: int, out: NDArray[Any]) -> None:
    """Unbiased integers in [0, bound), for 0 < bound < 2³². `out` must be able to hold `bound` itself."""
    quads = len(out) // 4
    _integer_quads(quads, (out, key, stream, bound, uint64(2**32 % bound)))
    for i in range(4 * quads, len(out)):
        out[i] = integer_below(key, stream, i, bound)
    # Marks are rare, so a vectorized scan decides which stretches need a closer look.
    for start in range(0, len(out), 512):
        stretch, marked = out[start : start + 512], False
        for i in range(len(stretch)):
            marked |= stretch[i] == out.dtype.type(bound)
        if marked:
            for i in range(len(stretch)):
                if stretch[i] == bound:
                    stretch[i] = integer_below(key, stream, start + i, bound)


@kernel
def fill_permutation(key: Any, stream: int, out: NDArray[Any]) -> None:
    """A uniformly random order of 0 … len(out) − 1."""
    bits = np.empty(2 * whole_steps(len(out)), np.uint64)
    bit_pairs(whole_steps(len(out)), (bits, (key, stream, 0), None))
    shuffle_into(out, bits, key, stream, 0)
