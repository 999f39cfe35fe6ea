"""The significance search's settings, which `sur` and `sur_search` share."""

import functools
from numbers import Real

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
