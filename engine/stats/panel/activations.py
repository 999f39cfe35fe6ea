"""The activation functions and their derivatives."""

import math

import numpy as np

from mcstudy.numeric.elementary import as_bits, as_float, multiply_add, polynomial
from mcstudy.numeric.interleaving import interleaved
from mcstudy.numeric.jit import inline, leaf, leaf_inline
from mcstudy.stats.arrays import Floats

ACTIVATIONS = ("tanh", "logistic", "relu", "leaky_relu")
TANH, LOGISTIC, RELU, LEAKY_RELU = range(4)

_LEAK = 0.01
_LN2 = math.log(2)
_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it rounds to an integer k, and leaves the exponent field of 2ᵏ
# The Padé approximant of order (6, 6): exp(r) = (even + r · odd) / (even − r · odd), in powers of r²
_EVEN, _ODD = (665280.0, 75600.0, 840.0, 1.0), (332640.0, 10080.0, 42.0)


@inline
def logistic(x: float) -> float:
    """Within 3e-16. With exp(x) as a ratio, its division is the one that eˣ / (eˣ + 1) needs anyway."""
    x = -40.0 if x < -40.0 else x
    x = 40.0 if x > 40.0 else x
    rounded = multiply_add(x, 1 / _LN2, _ROUNDER)
    r = multiply_add(rounded - _ROUNDER, -_LN2, x)
    even, odd = polynomial(_EVEN, r * r), polynomial(_ODD, r * r)
    above = as_float(as_bits(rounded) << 52) * (even + r * odd)
    return above / (above + (even - r * odd))


@interleaved
def _sigmoids(i: int, values: Floats, gain: float, shift: float) -> None:
    values[np.uint64(i)] = gain * logistic(gain * values[np.uint64(i)]) - shift


@leaf
def activate(values: Floats, count: int, activation: int) -> None:
    """`values` is a layer's first node, and `count` runs on through the nodes after it."""
    if activation <= LOGISTIC:
        gain, shift = (2.0, 1.0) if activation == TANH else (1.0, 0.0)  # tanh x = 2 logistic(2x) − 1
        _sigmoids(count, (values, gain, shift))
    else:
        leak = 0.0 if activation == RELU else _LEAK
        for i in range(count):
            values[i] = values[i] if values[i] > 0 else leak * values[i]


@leaf_inline
def slope(z: float, activation: int) -> float:
    """The activation's derivative, from its value."""
    if activation <= LOGISTIC:
        return 1.0 - z * z if activation == TANH else z - z * z
    return 1.0 if z > 0 else 0.0 if activation == RELU else _LEAK
