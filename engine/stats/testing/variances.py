"""The F test for the ratio of two variances."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtr, fdtri

from mcstudy.numeric.jit import leaf, leaf_inline
from mcstudy.stats.arrays import Floats, one_of
from mcstudy.stats.testing.samples import (
    ALTERNATIVES,
    Moments,
    once_if_shared,
    refuse,
    status_of,
    stored,
    summarized,
    tail_area,
)
from mcstudy.stats.testing.status import OK

# Above these the upper tail is wanted. It is taken as the lower tail of 1 / F, never as a difference from 1.
_TURNING_POINTS = {"two-sided": 1.0, "less": math.inf, "greater": -math.inf}


@dataclass(frozen=True)
class VarianceTest:
    """`estimate` is the first variance over the second; `df1` and `df2` are theirs."""

    estimate: Any
    statistic: Any
    df1: Any
    df2: Any
    p_value: Any
    status: Any
    alternative: str

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Lower and upper confidence limits; one is 0 or infinite if the test is one-sided."""
        area = tail_area(level, self.alternative)

        def quantile(above: Any, below: Any) -> Any:
            return fdtri(above, below, area)

        lower = 0.0 if self.alternative == "less" else once_if_shared(quantile, self.df2, self.df1)
        if self.alternative == "greater":
            return self.estimate * lower, self.estimate + math.inf
        return self.estimate * lower, self.estimate / once_if_shared(quantile, self.df1, self.df2)


def variance_test(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    group: ArrayLike | None = None,
    ratio: float = 1.0,
    alternative: str = "two-sided",
) -> VarianceTest:
    """Test that the variance of x over that of y is `ratio`, for normal data. `group` is as in `t_test`."""
    one_of("alternative", alternative, ALTERNATIVES)
    if (type(ratio) is not float and np.ndim(ratio)) or not 0 < ratio < math.inf:
        raise ValueError(f"ratio must be one positive, finite number, not {ratio!r}")
    if y is None and group is None:
        raise ValueError("a test of two variances needs y or group")
    leading, tables = summarized(x, y, group)
    rows = math.prod(leading)
    out, status = np.empty((7, rows)), np.empty(rows, np.int8)
    _ratio_rows(tables[0], tables[1], float(ratio), _TURNING_POINTS[alternative], out, status)
    if not leading and status[0] != OK:
        refuse(status[0], tables, x, y, group)
    out = out.reshape(7, *leading)
    estimate, f, df1, df2, tail = out[0], out[1], out[2], out[3], fdtr(out[4], out[5], out[6])
    p_value = 2 * (np.minimum if leading else min)(tail, 1 - tail) if alternative == "two-sided" else tail
    statuses = status.reshape(leading) if leading else status[0]
    return VarianceTest(estimate, f, df1, df2, p_value, statuses, alternative)


@leaf_inline
def variance_ratio(a: Moments, b: Moments) -> tuple[float, int]:
    """The ratio of the variances, and the status. Either sample may be constant, but not both."""
    status = status_of(a.norm + b.norm, min(a.n, b.n) > 1, a.norm + b.norm > 0)
    return (a.norm / b.norm) ** 2 * ((b.n - 1) / (a.n - 1)), status


@leaf
def _ratio_rows(first: Floats, second: Floats, ratio: float, turn: float, out: Floats, status: Any) -> None:
    """The last three rows of `out` are the arguments of the F distribution function."""
    for r in range(len(status)):
        a, b = stored(first, r), stored(second, r)
        estimate, status[r] = variance_ratio(a, b)
        spoiler = 0.0 if status[r] == OK else math.nan
        f, df1, df2 = estimate / ratio + spoiler, a.n - 1 + spoiler, b.n - 1 + spoiler
        out[0, r], out[1, r], out[2, r], out[3, r] = estimate + spoiler, f, df1, df2
        out[4, r], out[5, r], out[6, r] = (df2, df1, 1 / f) if f > turn else (df1, df2, f)
