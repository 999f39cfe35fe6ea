"""Users' arrays and tables, checked and joined."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mcstudy.stats.arrays import Floats, as_floats, check_alignment, require

BAD_VALUES, NOT_IDENTIFIED, DIVERGED, UNSEEN_UNIT = 1, 2, 3, 4
_PANDAS = (pd.DataFrame, pd.Series)


class DataSetError(ValueError):
    """What one data set raises, and what gives a block's row NaN and this `status`."""

    def __init__(self, message: str, status: int = BAD_VALUES) -> None:
        super().__init__(message)
        self.status = status


class Sample(NamedTuple):
    """Arrays with the same leading axes."""

    inputs: Floats  # (..., n, columns): [X..., P]
    y: Floats  # (..., n)
    units: NDArray[Any]  # (..., n) labels

    def at(self, index: tuple[int, ...]) -> "Sample":
        return Sample(self.inputs[index], self.y[index], self.units[index])

    def spread(self, leading: tuple[int, ...]) -> "Sample":
        if self.inputs.shape[:-2] == self.y.shape[:-1] == self.units.shape[:-1] == leading:
            return self
        n, columns = self.inputs.shape[-2:]
        shapes = (n, columns), (n,), (n,)
        return Sample(
            *(np.broadcast_to(each, leading + shape) for each, shape in zip(self, shapes, strict=True))
        )


def common_leading(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    if not any(shapes.values()):
        return ()
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        found = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise ValueError(f"the leading axes do not match: {found}") from None


def _matrix(name: str, value: Any) -> Floats:
    matrix = as_floats(name, value)
    if matrix.ndim == 0:
        raise ValueError(f"{name} must have a row for each observation, but is the number {value!r}")
    return matrix[:, None] if matrix.ndim == 1 else matrix


@dataclass(frozen=True)
class Schema:
    """The arguments that training had. New rows must have the same."""

    stacks: int | None  # None when X is one matrix
    columns: dict[str, int]  # by argument: "X" or "X[0]", "X[1]", …, then "parametric"
    labels: dict[str, tuple[Any, ...]]  # the columns of those that were DataFrames
    has_units: bool

    @staticmethod
    def _tables(stacks: int | None, X: Any, parametric: Any) -> dict[str, Any]:
        if stacks is not None and not (isinstance(X, list | tuple) and len(X) == stacks):
            raise ValueError(
                f"hidden describes {stacks} additive nets, so X must be a list of {stacks} matrices"
            )
        tables = {"X": X} if stacks is None else {f"X[{i}]": each for i, each in enumerate(X)}
        if parametric is not None:
            tables["parametric"] = parametric
        for name, table in tables.items():
            if isinstance(table, pd.Series):
                tables[name] = table.to_frame()
        return tables

    @classmethod
    def of(cls, stacks: int | None, X: Any, units: Any, parametric: Any) -> "Schema":
        tables = cls._tables(stacks, X, parametric)
        columns = {name: _matrix(name, each).shape[-1] for name, each in tables.items()}
        for name, count in columns.items():
            if count == 0 and name != "parametric":
                raise ValueError(f"{name} has no columns")
        labels = {
            name: tuple(each.columns) for name, each in tables.items() if isinstance(each, pd.DataFrame)
        }
        return cls(stacks, columns, labels, units is not None)

    @property
    def parametric_names(self) -> tuple[str, ...]:
        numbered = [f"p{j}" for j in range(self.columns.get("parametric", 0))]
        return tuple(map(str, self.labels.get("parametric", numbered)))

    def _aligned(self, name: str, table: Any) -> Floats:
        """A DataFrame's columns are taken by name, if training had names."""
        wanted = self.labels.get(name)
        if wanted and isinstance(table, pd.DataFrame) and tuple(table.columns) != wanted:
            if missing := [label for label in wanted if label not in table.columns]:
                raise ValueError(f"{name} lacks the training column {missing[0]!r}")
            table = table[list(wanted)]
        matrix = _matrix(name, table)
        if matrix.shape[-1] != self.columns[name]:
            raise ValueError(
                f"{name} has {matrix.shape[-1]} columns, but had {self.columns[name]} in training"
            )
        return matrix

    def read(
        self, X: Any, y: Any, units: Any, parametric: Any
    ) -> tuple[tuple[int, ...], list[Floats], Floats, NDArray[Any]]:
        """The leading shape, [X..., P], y (0 if not given) and units (one, if not given)."""
        for name, value, had in (
            ("units", units, self.has_units),
            ("parametric", parametric, "parametric" in self.columns),
        ):
            if (value is not None) != had:
                raise ValueError(
                    f"the network was fitted {'with' if had else 'without'} {name}, so new rows must be too"
                )
        tables = self._tables(self.stacks, X, parametric)
        matrices = [self._aligned(name, each) for name, each in tables.items()]
        given, n = {**tables, "y": y, "units": units}, matrices[0].shape[-2]
        if indexed := [name for name, each in given.items() if isinstance(each, _PANDAS)]:
            check_alignment(given[indexed[0]], **{name: given[name] for name in indexed[1:]})
        y = np.zeros(n) if y is None else as_floats("y", y).copy()
        units = np.zeros(n, np.int8) if units is None else units
        units = np.array(units, object if isinstance(units, list) else None)
        shapes, leading = [each.shape[:-1] for each in matrices] + [y.shape, units.shape], {}
        for name, shape in zip(given, shapes, strict=True):
            if shape != (n,):
                if shape[-1:] != (n,):
                    raise ValueError(f"X has {n} rows, but {name} has {shape[-1] if shape else 'none'}")
                leading[name] = shape[:-1]
        return common_leading(**leading), matrices, y, units

    def join(self, X: Any, y: Any, units: Any, parametric: Any) -> Sample:
        """A copy of the rows."""
        leading, matrices, y, units = self.read(X, y, units, parametric)
        if leading:
            shared = np.broadcast_shapes(*(each.shape[:-1] for each in matrices))
            matrices = [np.broadcast_to(each, (*shared, each.shape[-1])) for each in matrices]
        return Sample(as_floats("X", np.concatenate(matrices, axis=-1)), y, units).spread(leading)

    def require_finite(self, sample: Sample, prefix: str = "") -> None:
        """For one data set."""
        if not (np.isfinite(sample.inputs).all() and np.isfinite(sample.y).all()):
            parts = np.split(sample.inputs, np.cumsum(list(self.columns.values()))[:-1], axis=1)
            self.name_bad_value([*parts, sample.y], prefix)

    def name_bad_value(self, arrays: list[Floats], prefix: str = "") -> None:
        """Raise for the first value of [X..., P, y] that is not finite."""
        try:
            for name, values in zip([*self.columns, "y"], arrays, strict=False):
                require(prefix + name, values, np.isfinite(values), "finite")
        except ValueError as error:
            raise DataSetError(str(error)) from None
