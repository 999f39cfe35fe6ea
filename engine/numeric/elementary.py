"""`exp` and `log` without branches or library calls, so that a loop over them vectorizes.

They are for compiled code. Coefficients are Chebyshev fits (`mpmath.chebyfit`), lowest power first.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mcstudy.numeric.jit import inline

_LN2, _LN2_ERROR = math.log(2), 2.3190468138462996e-17
# Adding 1.5 · 2⁵² rounds to an integer k, and the last bits then hold the exponent field of 2^(k − 1).
_ROUNDER = 1.5 * 2.0**52 + 1022
_ONE_BITS = int(np.float64(1).view(np.int64))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))

# (exp(r) − 1) / r and 2 exp(r), for |r| ≤ log(2) / 2
_EXPM1 = (
    1.0,
    0.5000000000000001,
    0.16666666666666669,
    0.04166666666662413,
    0.008333333333330062,
    0.0013888888917213717,
    0.00019841269863053618,
    2.4801521295954376e-05,
    2.7557268459997064e-06,
    2.7620088445409746e-07,
    2.510038549551032e-08,
)
_TWICE_EXP = tuple(2 * coefficient for coefficient in (1.0, *_EXPM1))
# 2 atanh(s) / s in powers of s², for |s| ≤ 3 − 2√2
_TWICE_ATANH = (
    2.0,
    0.666666666666667,
    0.39999999999899505,
    0.28571428625975487,
    0.2222221113479508,
    0.18182889125261723,
    0.15331721600556042,
    0.14616449685043406,
)


@intrinsic
def as_float(_: Any, bits: Any) -> Any:
    """The float64 that has these 64 bits."""
    return types.float64(bits), lambda _, builder, __, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def as_bits(_: Any, value: Any) -> Any:
    """The bits of a float64, as an int64."""
    return types.int64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], ir.IntType(64))


def _emit_multiply_add(builder: Any, *operands: Any) -> Any:
    double = ir.DoubleType()
    function = builder.module.declare_intrinsic(
        "llvm.fmuladd", [double], ir.FunctionType(double, [double] * 3)
    )
    return builder.call(function, operands)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c, fused wherever the processor can, whatever the code around it."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda _, builder, __, args: _emit_multiply_add(builder, *args)


@intrinsic
def polynomial(_: Any, coefficients: Any, x: Any) -> Any:
    """Horner's rule, unrolled, for a tuple of coefficients with the lowest power first."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        total = builder.extract_value(args[0], len(coefficients) - 1)
        for power in reversed(range(len(coefficients) - 1)):
            total = _emit_multiply_add(builder, total, args[1], builder.extract_value(args[0], power))
        return total

    return types.float64(types.UniTuple(types.float64, len(coefficients)), types.float64), emit


@inline
def exp(x: float) -> float:
    """Within 1 ulp for x ≥ −708, and 0 below −708.1. Overflow gives infinity and NaN gives NaN."""
    # At these limits the power of two below is exactly 0 or infinity.
    x = -708.4 if x < -708.4 else x
    x = 710.4 if x > 710.4 else x
    rounded = multiply_add(x, 1 / _LN2, _ROUNDER)
    k = rounded - _ROUNDER
    remainder = multiply_add(k, -_LN2_ERROR, multiply_add(k, -_LN2, x))
    return polynomial(_TWICE_EXP, remainder) * as_float(as_bits(rounded) << 52)


@inline
def expm1(x: float) -> float:
    """exp(x) − 1, within 4 ulp."""
    near_zero, elsewhere = x * polynomial(_EXPM1, x), exp(x) - 1.0
    return near_zero if abs(x) < _LN2 / 2 else elsewhere


@inline
def log_positive(x: float) -> float:
    """`log` at less cost, for finite x ≥ 2⁻¹⁰²² only."""
    bits = as_bits(x) + (_ONE_BITS - _SQRT_HALF_BITS)
    # The exponent field becomes a float through its bits: only AVX-512 converts 64-bit integers.
    power = as_float(((bits >> 52) & 0xFFF) | as_bits(2.0**52)) - (2.0**52 + 1023)
    mantissa = as_float((bits & (2**52 - 1)) + _SQRT_HALF_BITS)  # in [√½, √2)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    return multiply_add(power, _LN2, s * polynomial(_TWICE_ATANH, s * s))


@inline
def log(x: float) -> float:
    """Within 3 ulp. 0 gives −infinity, infinity gives itself, and NaN or a negative number gives NaN."""
    subnormal = x < 2.0**-1022
    value = log_positive(x * (2.0**54 if subnormal else 1.0)) - (54 * _LN2 if subnormal else 0.0)
    value = value if x < math.inf else x
    value = -math.inf if x == 0.0 else value
    return math.nan if x < 0.0 else value


@inline
def log1p(x: float) -> float:
    """log(1 + x), within 4 ulp, for finite x > −1 only."""
    total = 1.0 + x
    return log_positive(total) + (x - (total - 1.0)) / total
