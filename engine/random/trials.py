"""Draws that take a counter each, and one attempt at those that need rejection: NaN means "try again".

A parameter is one number or an array. Arrays are flat and padded to whole steps, so that every draw takes
the same path through the code. A counter holds the element in its low half and the replication in its high.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from mcstudy.numeric.elementary import expm1, log1p, log_positive, polynomial
from mcstudy.numeric.interleaving import STEP, interleaved
from mcstudy.numeric.jit import inline, kernel
from mcstudy.random.counter import HALF, LOW, philox, to_circle, to_normals, to_uniform
from mcstudy.random.pairs import locate

# Counts with a smaller mean are drawn by inversion.
LARGE_MEAN = 20.0
# log Γ(x) less Stirling's formula, times x, in powers of 1 / x²
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680)


@intrinsic
def of_draw(_: Any, parameter: Any, i: Any) -> Any:
    """Draw i's value of a parameter. Work on one that all draws share is lifted out of the loop."""
    if not isinstance(parameter, types.Array):
        return parameter(parameter, i), lambda _, __, ___, args: args[0]

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(
            builder.gep(context.make_array(parameter)(context, builder, args[0]).data, [args[1]])
        )

    return types.float64(parameter, types.intp), emit


@kernel
def failures(draws: Any) -> Any:
    """The places of the NaNs, with the last repeated to fill a step."""
    places, count = np.empty(len(draws) + STEP, np.int64), 0
    for i in range(len(draws)):
        places[np.uint64(count)] = i
        count += math.isnan(draws[i])
    while count % STEP:
        places[count] = places[count - 1]
        count += 1
    return places[:count]


@kernel
def fill_counters(out: Any, first: int, per_row: int) -> None:
    for i in range(len(out)):
        element, replication = locate(i, first, per_row)
        out[i] = (element & LOW) | (replication << HALF)


@inline
def _bits(counter: Any, key: int, call: int, attempt: int) -> tuple[Any, Any]:
    return philox(key, counter, call, counter >> HALF, attempt)


@interleaved
def _student_t(i: int, out: Any, counters: Any, key: int, call: int, df: Any) -> None:
    first, second = _bits(counters[i], key, call, 0)
    nu = of_draw(df, i)
    radius = math.sqrt(nu * expm1(-2.0 * log_positive(to_uniform(first)) / nu))
    out[i] = to_circle(radius, second)[0]


@kernel
def student_t(out: Any, counters: Any, key: int, call: int, df: Any) -> None:
    """Bailey (1994): one coordinate of a bivariate t, whose radius has a closed-form inverse."""
    _student_t(len(out), (out, counters, key, call, df))


@interleaved
def _gamma(i: int, out: Any, counters: Any, key: int, call: int, attempt: int, shape: Any) -> None:
    first, second = _bits(counters[i], key, call, 2 * attempt)
    z = to_normals(first, second)[0]
    u = to_uniform(_bits(counters[i], key, call, 2 * attempt + 1)[0])
    d = of_draw(shape, i) - 1 / 3
    x = z / (3.0 * math.sqrt(d))
    # 1 − v + log v for v = (1 + x)³, arranged so that a large shape loses no digits.
    log_ratio = 0.5 * z * z + d * (3.0 * (log1p(x) - x) - x * x * (3.0 + x))
    out[i] = d * (1.0 + x) ** 3 if (x > -1.0) & (log_positive(u) < log_ratio) else math.nan


@kernel
def try_gamma(out: Any, counters: Any, key: int, call: int, attempt: int, shape: Any) -> None:
    """Marsaglia and Tsang (2000), for shape ≥ 1."""
    _gamma(len(out), (out, counters, key, call, attempt, shape))


@inline
def _log_poisson(mean: float, excess: float) -> float:
    """log P(mean + excess), less terms in the mean alone, by Stirling's series for Γ(k + 1).

    The series is off by 3e-4 at k = 0 and 1e-6 at k = 1, counts that a large mean all but never gives.
    """
    inverse = 1.0 / (mean + excess + 1.0)
    series = inverse * polynomial(_STIRLING, inverse * inverse)
    return excess - (mean + excess + 0.5) * log1p((excess + 1.0) / mean) - series


@inline
def count_candidate(u: float, mean: float, chance: float | None) -> tuple[float, float]:
    """Hörmann's (1993) BTRS: the count for u in (−½, ½), and the log chance of keeping it.

    A binomial probability is proportional to the product of Poisson probabilities of its successes and
    of its failures. The Poisson, for which `chance` is None, has the first factor alone.
    """
    p = 0.0 if chance is None else chance
    sd = math.sqrt(mean * (1.0 - p))
    b = 1.15 + 2.53 * sd
    a = -0.0873 + 0.0248 * b + 0.01 * p
    steepness = 1.0 / (0.5 - abs(u))
    whole, mode = np.floor(mean), np.floor(mean + p)
    k = whole + np.floor((2.0 * a * steepness + b) * u + (mean - whole + 0.5))
    log_ratio, possible = _log_poisson(mean, k - mean) - _log_poisson(mean, mode - mean), k >= 0.0
    if chance is not None:
        others = mean * (1.0 - p) / p
        log_ratio += _log_poisson(others, mean - k) - _log_poisson(others, mean - mode)
        possible &= k - mean < others + 0.5
    log_hat = log_positive((2.83 + 5.1 / b) * sd / (a * steepness * steepness + b))
    return k, log_ratio - log_hat if possible else -math.inf


@interleaved
def _count(i: int, out: Any, counters: Any, key: int, call: int, attempt: int, mean: Any, p: Any) -> None:
    first, second = _bits(counters[i], key, call, attempt)
    k, log_chance = count_candidate(to_uniform(first) - 0.5, of_draw(mean, i), of_draw(p, i))
    out[i] = k if log_positive(to_uniform(second)) < log_chance else math.nan


@kernel
def try_count(out: Any, counters: Any, key: int, call: int, attempt: int, mean: Any, p: Any) -> None:
    """A binomial with p ≤ ½, or a Poisson if p is None, for a mean of at least LARGE_MEAN."""
    _count(len(out), (out, counters, key, call, attempt, mean, p))
