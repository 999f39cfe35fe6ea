"""One-sample, paired, pooled and Welch t tests."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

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


@dataclass(frozen=True)
class TTest:
    """`estimate` is the mean, or the first mean less the second."""

    estimate: Any
    se: Any
    statistic: Any
    df: Any
    p_value: Any
    status: Any
    alternative: str

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Lower and upper confidence limits; one is infinite if the test is one-sided."""
        area = tail_area(level, self.alternative)
        reach = -once_if_shared(lambda df: stdtrit(df, area), self.df) * self.se
        return (
            self.estimate - (math.inf if self.alternative == "less" else reach),
            self.estimate + (math.inf if self.alternative == "greater" else reach),
        )


def t_test(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    group: ArrayLike | None = None,
    paired: bool = False,
    equal_var: bool = False,
    mu: float = 0.0,
    alternative: str = "two-sided",
) -> TTest:
    """Test that the mean of x, or the mean of x less the mean of y, is `mu`. Welch's unless `equal_var`.

    In place of y, `group` compares x where it is true with x where it is false, so that the samples of
    a block may differ in size from row to row.

    >>> round(t_test([5.1, 4.9, 6.2, 5.8], mu=5).p_value, 3)
    np.float64(0.197)
    """
    one_of("alternative", alternative, ALTERNATIVES)
    if np.ndim(mu) or not math.isfinite(mu):
        raise ValueError(f"mu must be one finite number, not {mu!r}")
    leading, tables = summarized(x, y, group, paired)
    rows = math.prod(leading)
    out, status = np.empty((4, rows)), np.empty(rows, np.int8)
    _t_rows(tables[0], tables[-1], len(tables), bool(equal_var), float(mu), out, status)
    if not leading and status[0] != OK:
        refuse(status[0], tables, x, y, group)
    estimate, se, t, df = out.reshape(4, *leading)
    p_value = (
        2 * stdtr(df, -abs(t))
        if alternative == "two-sided"
        else stdtr(df, t if alternative == "less" else -t)
    )
    return TTest(estimate, se, t, df, p_value, status.reshape(leading)[()], alternative)


@leaf_inline
def one_sample_t(a: Moments, mu: float) -> tuple[float, float, float, float, int]:
    """The estimate, its standard error, t, df and the status."""
    se, status = a.norm / math.sqrt((a.n - 1) * a.n), status_of(a.norm, a.n > 1, a.norm > 0)
    return a.level + a.shift, se, (a.level - mu + a.shift) / se, a.n - 1, status


@leaf_inline
def two_sample_t(
    a: Moments, b: Moments, equal_var: bool, mu: float
) -> tuple[float, float, float, float, int]:
    """As `one_sample_t`, for the first mean less the second."""
    unit = a.norm + b.norm  # in which no square underflows or overflows
    first, second = (a.norm / unit) ** 2, (b.norm / unit) ** 2
    if equal_var:
        df = a.n + b.n - 2
        variance, enough = (first + second) / df * (1 / a.n + 1 / b.n), min(a.n, b.n, df) > 0
    else:
        first, second = first / ((a.n - 1) * a.n), second / ((b.n - 1) * b.n)
        variance, enough = first + second, min(a.n, b.n) > 1
        df = variance**2 / (first**2 / (a.n - 1) + second**2 / (b.n - 1))
    estimate, se = (a.level - b.level) + (a.shift - b.shift), unit * math.sqrt(variance) if unit else 0.0
    return estimate, se, (estimate - mu) / se, df, status_of(unit, enough, unit > 0)


@leaf
def _t_rows(
    first: Floats, second: Floats, samples: int, equal_var: bool, mu: float, out: Floats, status: Any
) -> None:
    for r in range(len(status)):
        a, b = stored(first, r), stored(second, r)
        estimate, se, t, df, status[r] = (
            one_sample_t(a, mu) if samples == 1 else two_sample_t(a, b, equal_var, mu)
        )
        spoiler = 0.0 if status[r] == OK else math.nan
        out[0, r], out[1, r], out[2, r], out[3, r] = (
            estimate + spoiler,
            se + spoiler,
            t + spoiler,
            df + spoiler,
        )
