"""Philox4x32-10 (Salmon et al. 2011), and kernels that fill an array from one of a key's streams.

A draw is a function of its key and counter alone, so loops over draws vectorize and may be split freely.
The `fill_*` kernels take any 64-bit `key`, a `stream` number below 2³² (a resample's, say) and a
contiguous 1-D `out`. Each stream serves one purpose: different kernels on one stream share their bits.
"""

import math
from typing import Any

import numpy as np
from numba import int64, uint64
from numpy.typing import NDArray

from mcstudy.numeric.elementary import as_bits, as_float, log_positive, polynomial
from mcstudy.numeric.jit import inline, kernel

LOW, HALF = np.uint64(0xFFFFFFFF), np.uint64(32)
_ONE_BITS = np.float64(1).view(np.uint64)
# sin(πt) / t and cos(πt) in powers of t², for |t| ≤ ½
_SIN = (
    3.1415926535897927,
    -5.1677127800497855,
    2.5501640398618677,
    -0.599264528825224,
    0.08214587881631043,
    -0.0073703643265304155,
    0.0004659870158043378,
    -2.113362735205297e-05,
)
_COS = (
    1.0,
    -4.934802200544676,
    4.058712126416497,
    -1.335262768843447,
    0.23533063012953284,
    -0.025806888737002202,
    0.0019295562724817132,
    -0.00010456655338748738,
    4.149564353942586e-06,
)


@inline
def philox(key: Any, element: Any, call: Any, replication: Any, attempt: Any) -> tuple[Any, Any]:
    """128 random bits, as two uint64, for a 64-bit key and four 32-bit counter words.

    Words live in the low half of 64-bit lanes, where one SIMD instruction gives their full product.
    """
    a, b, c, d = uint64(element), uint64(call), uint64(replication), uint64(attempt)
    k0, k1 = uint64(key), uint64(key) >> HALF
    for _ in range(9):
        p, q = (a & LOW) * uint64(0xD2511F53), (c & LOW) * uint64(0xCD9E8D57)
        a, b, c, d = (q >> HALF) ^ b ^ k0, q, (p >> HALF) ^ d ^ k1, p
        k0, k1 = k0 + uint64(0x9E3779B9), k1 + uint64(0xBB67AE85)
    p, q = (a & LOW) * uint64(0xD2511F53), (c & LOW) * uint64(0xCD9E8D57)
    return q ^ ((b ^ k0) << HALF), p ^ ((d ^ k1) << HALF)


@inline
def _between_one_and_two(bits: Any) -> float:
    return as_float((bits & uint64(2**52 - 1)) | _ONE_BITS)


@inline
def to_uniform(bits: Any) -> float:
    """The midpoint of one of 2⁵² equal parts of (0, 1), so never 0 or 1."""
    return _between_one_and_two(bits) - (1 - 2.0**-53)


@inline
def to_normals(first: Any, second: Any) -> tuple[float, float]:
    """Two independent standard normals, by Box–Muller on a half circle and a random sign."""
    radius = math.sqrt(-2.0 * log_positive(to_uniform(first)))
    radius = as_float(uint64(as_bits(radius)) ^ (second & uint64(2**63)))
    t = _between_one_and_two(second) - 1.5
    return radius * polynomial(_COS, t * t), radius * (t * polynomial(_SIN, t * t))


@kernel
def fill_uniform(key: Any, stream: int, out: NDArray[np.float64]) -> None:
    """Uniforms on (0, 1)."""
    pairs = len(out) // 2
    for i in range(pairs):
        first, second = philox(key, i, stream, 0, 0)
        out[2 * i], out[2 * i + 1] = to_uniform(first), to_uniform(second)
    if len(out) % 2:
        out[-1] = to_uniform(philox(key, pairs, stream, 0, 0)[0])


@kernel
def fill_normal(key: Any, stream: int, out: NDArray[np.float64]) -> None:
    """Standard normals."""
    pairs = len(out) // 2
    for i in range(pairs):
        first, second = philox(key, i, stream, 0, 0)
        out[2 * i], out[2 * i + 1] = to_normals(first, second)
    if len(out) % 2:
        first, second = philox(key, pairs, stream, 0, 0)
        out[-1] = to_normals(first, second)[0]


@inline
def _scaled(word: Any, bound: Any) -> Any:
    """Lemire (2019): the high half is unbiased below `bound` if the low half is at least 2³² mod bound."""
    return (word & LOW) * (uint64(bound) & LOW)


@kernel
def integer_below(key: Any, stream: int, element: int, bound: int) -> int:
    """One unbiased integer in [0, bound), for bound < 2³², independent of the stream's `fill_*` draws."""
    attempt = 1
    while True:
        product = _scaled(philox(key, element, stream, 0, attempt)[0], bound)
        if product & LOW >= uint64(bound) or product & LOW >= uint64(2**32 % bound):
            return int64(product >> HALF)
        attempt += 1


@kernel
def fill_integers(key: Any, stream: int, bound: int, out: NDArray[Any]) -> None:
    """Unbiased integers in [0, bound), for 0 < bound < 2³². Long arrays fill fastest."""
    threshold, quads = uint64(2**32 % bound), len(out) // 4
    rejected = False
    for i in range(quads):
        first, second = philox(key, i, stream, 0, 0)
        words = (first, first >> HALF, second, second >> HALF)
        for j in range(4):
            product = _scaled(words[j], bound)
            biased = product & LOW < threshold
            out[4 * i + j] = bound if biased else int64(product >> HALF)
            rejected |= biased
    for i in range(4 * quads, len(out)):
        out[i] = integer_below(key, stream, i, bound)
    if rejected:
        for i in range(4 * quads):
            if out[i] == bound:
                out[i] = integer_below(key, stream, i, bound)


@kernel
def fill_permutation(key: Any, stream: int, out: NDArray[Any]) -> None:
    """A uniformly random order of 0 … len(out) − 1."""
    for i in range(len(out)):
        j = integer_below(key, stream, i, i + 1)
        out[i] = out[j]
        out[j] = i
