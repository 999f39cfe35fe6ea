"""Philox4x32-10 (Salmon et al. 2011): from a key and a counter to bits, uniforms, normals and integers.

A draw is a function of its key and counter alone, so loops over draws vectorize and may be split freely.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.extending import intrinsic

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
def to_circle(radius: float, bits: Any) -> tuple[float, float]:
    """A uniform point on a circle: an angle on the right half, and a random sign."""
    radius = as_float(uint64(as_bits(radius)) ^ (bits & uint64(2**63)))
    t = _between_one_and_two(bits) - 1.5
    return radius * polynomial(_COS, t * t), radius * (t * polynomial(_SIN, t * t))


@inline
def to_normals(first: Any, second: Any) -> tuple[float, float]:
    """Two independent standard normals, by Box–Muller. They reach 8.57 standard deviations."""
    return to_circle(math.sqrt(-2.0 * log_positive(to_uniform(first))), second)


@intrinsic
def _high_product(_: Any, a: Any, b: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), emit


@kernel
def _redrawn(bits: Any, bound: Any, key: Any, element: int, call: int, replication: int) -> Any:
    attempt = 1
    while bits * bound < (uint64(0) - bound) % bound:
        attempt += 1
        bits = philox(key, element, call, replication, attempt)[0]
    return bits


@inline
def to_integer(bits: Any, bound: Any, key: Any, element: int, call: int, replication: int) -> Any:
    """An unbiased uint64 below `bound` (Lemire 2019). Bits that would bias it give way to attempts 2, 3, …"""
    if bits * uint64(bound) < uint64(bound):
        bits = _redrawn(bits, uint64(bound), key, element, call, replication)
    return _high_product(bits, uint64(bound))
