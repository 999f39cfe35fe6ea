"""What linear and generalised linear fits share: coefficients, their inference and their table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from mcstudy.errors import printable
from mcstudy.numeric.jit import leaf_reduction
from mcstudy.stats.arrays import Floats, as_floats, require
from mcstudy.stats.coefficients import WaldTests
from mcstudy.stats.regression.inference import Test, wald_test

if TYPE_CHECKING:
    import pandas as pd

    from mcstudy.stats.regression.coding import Coding

# Kernels return the small parts of a fit in two arrays, because an array for each would cost more than
# the fit. These are the columns of `_totals`...
STATUS, N, RANK, INTERCEPT, DF, DISPERSION, DEVIANCE, EXPLAINED, ITERATIONS, TOTALS = range(10)
PEARSON = EXPLAINED  # a generalised fit has the one, a linear fit the other
# ...and the rows of `_basis`, with the terms of `core.Workspace`. Rows from INVERSE on hold M.
CENTRE, CENTRED_COEF, INVERSE = range(3)


@leaf_reduction
def keep_basis(centre: Floats, centred_coef: Floats, inverse: Floats, failed: bool, basis: Floats) -> None:
    for j in range(len(inverse)):
        basis[CENTRE, j], basis[CENTRED_COEF, j] = 0.0 if failed else centre[j], centred_coef[j]
        for k in range(len(inverse)):
            basis[INVERSE + j, k] = np.nan if failed else inverse[j, k]


class Prediction(NamedTuple):
    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Fit(WaldTests):
    """In a block, every attribute has the block's leading axes."""

    coef: Floats
    se: Floats
    fitted: Floats
    residuals: Floats
    _totals: Floats
    _basis: Floats
    _sandwich: Floats | None  # root'root is the robust covariance of the centred coefficients
    _design: Floats
    _weights: Floats | None
    _shift: Floats | None  # U of `origins`: the design and the basis are then those of X U
    cov: str
    _names: tuple[str, ...] | None
    _coding: Coding | None

    _FOOTER: ClassVar[tuple[str, ...]]

    def _total(self, column: int) -> Any:
        return self._totals[..., column][()]

    @property
    def status(self) -> Any:
        """0, or another code from `mcstudy.stats.regression.status`."""
        return self._total(STATUS).astype(int)

    @property
    def n(self) -> Any:
        """The rows used: complete, and of positive weight."""
        return self._total(N).astype(int)

    @property
    def rank(self) -> Any:
        return self._total(RANK).astype(int)

    @property
    def df_resid(self) -> Any:
        return self.n - self.rank

    @property
    def df(self) -> Any:
        """The degrees of freedom of tests and intervals; infinite where they are normal."""
        return self._total(DF)

    @property
    def names(self) -> tuple[str, ...]:
        return self._names or tuple(f"x{j}" for j in range(self.coef.shape[-1]))

    @property
    def vcov(self) -> Floats:
        root = self._spread(self._shifted(np.eye(self.coef.shape[-1])))
        unknown = np.isnan(self.se)
        return np.where(unknown[..., None] | unknown[..., None, :], np.nan, root @ root.mT)

    def wald(self, restrictions: Any, values: Any = 0.0) -> Test:
        """Test `restrictions @ coef = values` with the fit's covariance, against chi-square.

        `restrictions` is a matrix with a row for each, or the names of the coefficients to test.
        """
        named = [restrictions] if isinstance(restrictions, str) else restrictions
        if isinstance(named, Sequence) and named and all(isinstance(name, str) for name in named):
            if unknown := [name for name in named if name not in self.names]:
                raise ValueError(f"no coefficient is named {unknown[0]!r}; there are {', '.join(self.names)}")
            restrictions = np.eye(len(self.names))[[self.names.index(name) for name in named]]
        matrix = self._checked_rows("restrictions", np.atleast_2d(restrictions))
        values = as_floats("values", values)
        require("values", values, np.isfinite(values), "finite")
        if values.shape[-1:] not in ((), (1,), matrix.shape[-2:-1]):
            raise ValueError(f"there are {matrix.shape[-2]} restrictions, but {values.shape[-1]} values")
        undefined = ((matrix != 0) & np.isnan(self.se)[..., None, :]).any(axis=-1)
        rows = self._shifted(matrix)
        gap = np.where(undefined, np.nan, self._linear(rows) - values)
        return wald_test(gap, self._spread(rows), matrix.shape[-2])

    def _checked_rows(self, name: str, rows: Any) -> Floats:
        rows, p = as_floats(name, rows), self.coef.shape[-1]
        if rows.ndim < 2 or rows.shape[-1] != p:
            raise ValueError(f"{name} needs rows of {p} columns, but has shape {rows.shape}")
        if rows.ndim == 2:
            require(name, rows, np.isfinite(rows), "finite")
        return rows

    def _new_rows(self, data: Any) -> Floats:
        if self._coding and (hasattr(data, "columns") or hasattr(data, "keys")):
            return self._checked_rows("X", self._coding.matrix(data))
        if self._names and hasattr(data, "columns"):
            labels = {str(label): label for label in data.columns}
            if absent := [name for name in self._names if name not in labels]:
                raise ValueError(f"X has no column {absent[0]!r}")
            data = data[[labels[name] for name in self._names]]
        return self._shifted(self._checked_rows("X", data))

    def _new_vector(self, name: str, value: Any, data: Any, count: int) -> Floats:
        """Numbers that go with `count` new rows, or the name of their column in `data`."""
        if isinstance(value, str):
            from mcstudy.stats.regression.coding import column_of

            value = column_of(data, value)
        vector = as_floats(name, value)
        require(name, vector, np.isfinite(vector), "finite")
        if vector.shape[-1:] not in ((), (1,), (count,)):
            raise ValueError(f"X has {count} rows, but {name} has {vector.shape[-1]}")
        return vector

    def _working(self) -> tuple[Floats, Floats, Any]:
        """The linear predictor, the residuals on its scale, and the weights as given."""
        return self.fitted, self.residuals, 1.0 if self._weights is None else self._weights

    def _gram(self) -> Floats:
        X = self._design if self._shift is None else self._design @ np.linalg.inv(self._shift)
        with np.errstate(invalid="ignore"):
            return (X.mT if self._weights is None else X.mT * self._weights[..., None, :]) @ X

    def _shifted(self, rows: Floats) -> Floats:
        """Rows of X as rows of the design, which is what the methods below take."""
        return rows if self._shift is None else rows @ self._shift

    def _unshifted(self) -> Self:
        """With the coefficients and standard errors of X, in place of the design's."""
        if self._shift is None:
            return self
        coef = np.where(np.isnan(self.coef), np.nan, self._linear(self._shift))
        return replace(self, coef=coef, se=np.where(np.isnan(coef), np.nan, self._linear_se(self._shift)))

    @property
    def _roots(self) -> Floats | None:
        return self._sandwich

    def _orthonormal(self, rows: Floats) -> Floats:
        """In the coordinates where the weighted design is orthonormal."""
        return self._centred(rows) @ self._basis[..., INVERSE:, :].mT

    def _centred(self, rows: Floats) -> Floats:
        is_intercept = np.arange(rows.shape[-1]) == self._totals[..., INTERCEPT, None]
        return rows - (rows @ is_intercept[..., None]) * self._basis[..., CENTRE, None, :]

    def _linear(self, rows: Floats) -> Floats:
        """rows @ coef without cancellation, and with 0 for an aliased coefficient."""
        return (self._centred(rows) @ self._basis[..., CENTRED_COEF, :, None])[..., 0]

    def _spread(self, rows: Floats) -> Floats:
        """S, where SS' is the covariance of rows @ coef."""
        if self._roots is not None:
            return self._centred(rows) @ self._roots.mT
        return self._orthonormal(rows) * np.sqrt(self._totals[..., DISPERSION, None, None])

    def _linear_se(self, rows: Floats) -> Floats:
        unknown = np.isnan(self.se) & ~np.isnan(self.coef)
        undefined = ((rows != 0) & unknown[..., None, :]).any(axis=-1)
        return np.where(undefined, np.nan, np.sqrt(np.square(self._spread(rows)).sum(axis=-1)))

    def _require_single(self, name: str) -> None:
        if self.coef.ndim > 1:
            raise ValueError(
                f"{name} is for one data set, but this is a block of shape {self.coef.shape[:-1]}"
            )

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each coefficient of one fit."""
        import pandas as pd

        self._require_single("table")
        lower, upper = self.interval(level)
        columns = {"estimate": self.coef, "se": self.se, "statistic": self.statistic, "p_value": self.p_value}
        return pd.DataFrame({**columns, "lower": lower, "upper": upper}, index=pd.Index(self.names))

    def __repr__(self) -> str:
        if self.coef.ndim > 1:
            return f"<{type(self).__name__} block {self.coef.shape[:-1]}: {', '.join(self.names)}>"
        values = ((name, getattr(self, name)) for name in self._FOOTER)
        footer = ", ".join(f"{name} {v:.6g}" if isinstance(v, float) else f"{name} {v}" for name, v in values)
        return f"{self.table().rename(index=printable).to_string(float_format='{:.5g}'.format)}\n{footer}"
