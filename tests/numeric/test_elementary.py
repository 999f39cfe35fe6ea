import math

import mpmath
import numpy as np
import pytest
from numba import njit

from mcstudy.numeric.elementary import exp, expm1, log, log1p, log_positive

RNG = np.random.default_rng(0)
TINY = RNG.choice([-1, 1], 500) * 10 ** RNG.uniform(-300, 0, 500)
NEAR_ONE = np.r_[RNG.uniform(0.5, 2, 3000), 1 + RNG.normal(0, 1e-9, 200)]


def worst_ulps(function, exact, points):
    with mpmath.workprec(100):
        wanted = [exact(mpmath.mpf(x)) for x in points]
        return max(
            abs(function(x) - want) / math.ulp(float(want)) for x, want in zip(points, wanted, strict=True)
        )


@pytest.mark.parametrize(
    ("function", "exact", "points", "bound"),
    [
        (exp, mpmath.exp, np.r_[RNG.uniform(-708, 709.78, 3000), RNG.normal(size=2000), TINY], 1),
        (log, mpmath.log, np.r_[10 ** RNG.uniform(-323, 308, 2000), NEAR_ONE], 3),
        (log_positive, mpmath.log, np.r_[10 ** RNG.uniform(-307, 308, 2000), NEAR_ONE], 3),
        (expm1, mpmath.expm1, np.r_[RNG.uniform(-1, 1, 3000), RNG.uniform(-700, 700, 500), TINY], 4),
        (log1p, mpmath.log1p, np.r_[NEAR_ONE - 1, 10 ** RNG.uniform(0, 300, 500), TINY], 4),
    ],
    ids=["exp", "log", "log_positive", "expm1", "log1p"],
)
def test_error_bound(function, exact, points, bound):
    assert worst_ulps(function, exact, points) <= bound


def test_special_values():
    inf, nan = math.inf, math.nan
    got = [exp(x) for x in (0.0, -708.2, -1e300, -inf, 709.79, 710.2, 1e300, inf, nan)]
    np.testing.assert_array_equal(got, [1, 0, 0, 0, inf, inf, inf, inf, nan])
    got = [log(x) for x in (1.0, 0.0, -0.0, inf, -1e-320, -1.0, -inf, nan)]
    np.testing.assert_array_equal(got, [0, -inf, -inf, inf, nan, nan, nan, nan])


def test_a_vectorized_caller_that_reorders_sums_gets_the_same_bits():
    @njit(fastmath={"contract", "reassoc"})
    def apply(x, exps, logs):
        for i in range(len(x)):
            exps[i], logs[i] = exp(x[i]), log(x[i])

    x = RNG.uniform(0, 700, 301)
    exps, logs = np.empty((2, 301))
    apply(x, exps, logs)
    assert exps.tolist() == [exp(each) for each in x]
    assert logs.tolist() == [log(each) for each in x]
