"""The significance search's settings, which `sur` and `sur_search` share."""

import functools
from numbers import Integral, Real
from typing import Any


def require_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be an integer ≥ {least}, not {value!r}")
    return int(value)


def search_rounds(significance: float | None, rounds: int) -> int:
    """The most rounds to run: 0 without a level."""
    rounds = require_count("rounds", rounds, least=0)
    if significance is None:
        return 0
    if not (isinstance(significance, Real) and 0 < significance < 1):
        raise ValueError(f"significance must be a p-value between 0 and 1, or None, not {significance!r}")
    return min(rounds, 2**31)


@functools.lru_cache(maxsize=1024)
def critical_t(significance: float | None, df: int) -> float:
    """A two-sided p-value is above `significance` exactly when |t| is below this."""
    if significance is None:
        return 0.0
    from scipy.special import stdtrit

    return float(-stdtrit(df, significance / 2))
