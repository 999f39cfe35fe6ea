"""How strongly the data speak for a term, by each criterion, in compiled code."""

import math

import llvmlite.binding
from numba import types
from numba.extending import get_cython_function_address
from scipy.special import cython_special

from mcstudy.numeric.jit import leaf

CRITERIA = ("F", "LRT", "Wald", "AIC", "BIC")
F, LRT, WALD, AIC, BIC = range(5)


def _from_scipy(name: str, arguments: int) -> types.ExternalFunction:
    """SciPy's double-precision function as a named symbol: a kernel holding its address is not cached."""
    exports = cython_special.__pyx_capi__
    variant = next(key for key in exports if key.endswith(name) and "double (" in repr(exports[key]))
    llvmlite.binding.add_symbol(
        f"mcstudy_{name}", get_cython_function_address(cython_special.__name__, variant)
    )
    return types.ExternalFunction(f"mcstudy_{name}", types.float64(*[types.float64] * arguments, types.intc))


_f_tail, _chi_square_tail = _from_scipy("fdtrc", 3), _from_scipy("chdtrc", 2)


@leaf
def statistic(criterion: int, gain: float, rss: float, df: int, df_resid: int, n: int) -> float:
    """For a term of `df` that takes `gain` off the sum of squares, leaving `rss` on `df_resid`."""
    if criterion in (F, WALD):
        return gain / rss * df_resid / (max(df, 1) if criterion == F else 1)
    return n * math.log1p(gain / rss)


@leaf
def surely_lacks(
    needed: float, criterion: int, gain: float, rss: float, df: int, df_resid: int, n: int
) -> bool:
    """Whether a test's `evidence` is under `needed` even by the normal tail, which is quick to compute.

    No tail of χ² or, on one df, of F is lighter than that.
    """
    if criterion >= AIC or (criterion == F and df > 1):
        return False
    return math.erfc(math.sqrt(statistic(criterion, gain, rss, df, df_resid, n) / 2)) > math.exp(-needed)


@leaf
def evidence(criterion: int, gain: float, rss: float, df: int, df_resid: int, n: int) -> float:
    """Minus the log of the term's p-value, or the fall in AIC or BIC that it brings."""
    if df == 0:
        return 0.0
    value, half = statistic(criterion, gain, rss, df, df_resid, n), df / 2
    if criterion >= AIC:
        return value - df * (2.0 if criterion == AIC else math.log(n))
    p = _f_tail(df, df_resid, value, 0) if criterion == F else _chi_square_tail(df, value, 0)
    if p > 1e-300:
        return -math.log(p)
    # In a large sample many p-values underflow. The tail's leading term still ranks them.
    if criterion != F:
        return value / 2 - (half - 1) * math.log(value / 2) + math.lgamma(half)
    a = df_resid / 2
    log_beta = math.lgamma(a + 1) + math.lgamma(half) - math.lgamma(a + half)
    return a * math.log1p(gain / rss) + (half - 1) * math.log1p(rss / gain) + log_beta
