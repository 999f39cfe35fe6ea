"""Tests and intervals for results that hold coefficients and their covariance."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.inference import critical_value, two_sided_p

if TYPE_CHECKING:
    import pandas as pd


class WaldTests:
    """For a class with `coef`, `se` and `df`, which is by data set or by coefficient."""

    def _df(self: Any) -> Floats:
        df = np.asarray(self.df)
        return df if df.ndim == self.coef.ndim else df[..., None]

    @property
    def statistic(self: Any) -> Floats:
        """NaN for a coefficient that is fixed at 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.se

    @property
    def p_value(self) -> Floats:
        return two_sided_p(self.statistic, self._df())

    def interval(self: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """Lower and upper Wald limits for the coefficients."""
        margin = critical_value(level, self._df()) * self.se
        return self.coef - margin, self.coef + margin


class CoefficientTests(WaldTests):
    """The same from `vcov` in place of `se`, and a table by `names`."""

    @property
    def se(self: Any) -> Floats:
        return np.sqrt(np.diagonal(self.vcov, axis1=-2, axis2=-1))

    def table(self: Any) -> "pd.DataFrame":
        import pandas as pd

        if self.coef.ndim > 1:
            raise ValueError(f"a table needs one fit, but this is a block of shape {self.coef.shape[:-1]}")
        columns = ("coef", "se", "statistic", "p_value")
        return pd.DataFrame({name: getattr(self, name) for name in columns}, self.names)
