"""The significance search's settings, which `sur` and `sur_search` share."""

import functools
from numbers import Real

import numpy as np

from mcstudy.stats.arrays import Floats
from mcstudy.stats.options import whole_number


def search_rounds(significance: float | None, rounds: int) -> int:
    """The most rounds to run: 0 without a level."""
    rounds = whole_number("rounds", rounds, 0)
    if significance is None:
        return 0
    if not (isinstance(significance, Real) and 0 < significance < 1):
        raise ValueError(f"significance must be a p-value between 0 and 1, or None, not {significance!r}")
    return rounds


@functools.lru_cache(maxsize=1024)
def critical_t(significance: float | None, df: int) -> float:
    """A two-sided p-value is above `significance` exactly when |t| is below this."""
    if significance is None:
        return 0.0
    from scipy.special import stdtrit

    return float(-stdtrit(df, significance / 2))


@functools.lru_cache(maxsize=64)
def critical_by_count(significance: float | None, n: int, most: int, geomean: bool) -> Floats:
    """`critical_t` for an equation with 0 to `most` free coefficients."""
    return np.array([critical_t(significance, n - k * geomean) for k in range(most + 1)])
