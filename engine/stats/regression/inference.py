"""Critical values, p-values and the Wald statistic."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mcstudy.stats.arrays import Floats


@dataclass(frozen=True)
class Test:
    statistic: Any
    df: Any
    p_value: Any

    __test__ = False  # for pytest, in users' test files that import it


def critical_value(level: float, df: Any) -> Floats:
    from scipy.special import stdtrit

    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, not {level!r}")
    if df.size > 1 and (df == df.flat[0]).all():  # the quantile costs more than a small fit
        df = df.flat[0]
    return -stdtrit(df, (1 - level) / 2)


def two_sided_p(statistic: Floats, df: Any) -> Floats:
    from scipy.special import stdtr

    return 2 * stdtr(df, -np.abs(statistic))


def chi_square_test(statistic: Any, df: Any) -> Test:
    from scipy.special import chdtrc

    return Test(statistic, df, chdtrc(df, statistic))


def wald_test(gap: Floats, spread: Floats, df: Any, scaled: bool = False) -> Test:
    """The squared length of `gap` under the covariance spread spread', whose rank must be `df`.

    `scaled` says that the rows of `spread` are already in comparable units.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        if not scaled:
            norms = np.sqrt(np.square(spread).sum(axis=-1))
            gap, spread = gap / norms, spread / norms[..., None]
        axes, lengths, _ = np.linalg.svd(np.where(np.isfinite(spread), spread, 0.0), full_matrices=False)
        counted = np.arange(lengths.shape[-1]) < np.asarray(df)[..., None]
        squares = np.square((gap[..., None, :] @ axes)[..., 0, :] / lengths)
        defined = (counted & (lengths > 1e-7 * lengths[..., :1])).sum(axis=-1) == df
        statistic = np.where(defined, squares.sum(axis=-1, where=counted), np.nan)[()]
    if statistic.ndim == 0 and np.isnan(statistic):
        raise ValueError(
            "the restrictions cannot be tested: they are redundant, involve a coefficient without a "
            "standard error, or outnumber the clusters"
        )
    return chi_square_test(statistic, df)
