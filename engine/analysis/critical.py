"""Critical values of two-sided t intervals, for many rows at once."""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from mcstudy.analysis.linearized import Floats
from mcstudy.analysis.runs import change_points

_FEW_VALUES = 256
_LEAST_INTERPOLATED_DF = 2.0
_DEGREE = 26


def critical_values(df: Floats | None, level: float) -> Floats | float:
    """Normal where `df` is missing."""
    tail = (1 - level) / 2
    if df is None:
        return -NormalDist().inv_cdf(tail)
    from scipy.special import stdtrit

    df = np.where(np.isnan(df), np.inf, df)
    if not df.ndim:
        return -stdtrit(df, tail)
    offsets = change_points([df])
    df = df[offsets[:-1]]
    if len(df) <= _FEW_VALUES:
        return -stdtrit(df, tail).repeat(np.diff(offsets))
    critical = np.exp(_log_critical(tail)(1 / np.maximum(df, _LEAST_INTERPOLATED_DF)))
    small = df < _LEAST_INTERPOLATED_DF
    critical[small] = -stdtrit(df[small], tail)
    return critical.repeat(np.diff(offsets))


@lru_cache(8)
def _log_critical(tail: float) -> "np.polynomial.Chebyshev":
    """In 1/df, to a relative error under 1e-12. SciPy's quantile would cost more than the whole summary."""
    from scipy.special import stdtrit

    domain = [0, 1 / _LEAST_INTERPOLATED_DF]
    return np.polynomial.Chebyshev.interpolate(lambda u: np.log(-stdtrit(1 / u, tail)), _DEGREE, domain)
