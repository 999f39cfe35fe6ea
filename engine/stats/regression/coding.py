"""From a table's variables to a design matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcstudy.errors import unknown
from mcstudy.stats.arrays import Floats
from mcstudy.stats.regression.inputs import MAX_COLUMNS
from mcstudy.stats.regression.terms import Model, parse, products
from mcstudy.stats.regression.variables import Expression, Factor, Variable, as_variable

# Values of shape (..., columns, rows), and the columns' names.
Columns = tuple[Any, Sequence[str]]
_INTERCEPT: Columns = (1.0, ("Intercept",))


def column_names(table: Any) -> list[Any]:
    if hasattr(table, "columns"):
        return table.columns.tolist() if hasattr(table.columns, "tolist") else list(table.columns)
    if not hasattr(table, "keys"):
        raise ValueError(f"a formula needs a DataFrame or a dict of columns, not {type(table).__name__}")
    return list(table.keys())


def _row_count(table: Any) -> int:
    if hasattr(table, "columns"):
        return len(table)
    if not (names := column_names(table)):
        raise ValueError("the table has no column, so its number of rows is unknown")
    return np.atleast_1d(table[names[0]]).shape[-1]


def column_of(table: Any, name: str) -> Any:
    try:
        return table[name]
    except (KeyError, IndexError, TypeError):
        raise unknown("column", name, map(str, column_names(table))) from None


def read_variables(table: Any, names: Iterable[str]) -> dict[str, Variable]:
    return {name: as_variable(name, column_of(table, name)) for name in dict.fromkeys(names)}


def joint_shape(shapes: set[tuple[int, ...]]) -> tuple[int, ...]:
    """`np.broadcast_shapes`, which is slow, and is needed only if one shape does not end another."""
    longest = max(shapes, key=len, default=())
    for shape in shapes:
        if shape != longest[len(longest) - len(shape) :]:
            return np.broadcast_shapes(*shapes)
    return longest


def table_shape(variables: dict[str, Variable]) -> tuple[int, ...]:
    """Any leading axes, and the number of rows."""
    shapes = {variable.shape for variable in variables.values()}
    try:
        if len({shape[-1] for shape in shapes}) > 1:
            raise ValueError
        return joint_shape(shapes)
    except ValueError:
        found = ", ".join(f"{name} {variable.shape}" for name, variable in variables.items())
        raise ValueError(f"the columns' shapes do not match: {found}") from None


def incomplete_rows(
    variables: dict[str, Variable], in_block: bool, allowed: bool
) -> NDArray[np.bool_] | None:
    """Which rows lack a value, or None if none does. In one data set that is an error unless `allowed`."""
    incomplete = None
    for name, variable in variables.items():
        gap = variable.codes < 0 if isinstance(variable, Factor) else np.isnan(variable)
        if np.count_nonzero(gap):
            if isinstance(variable, Factor) if in_block else not allowed:
                raise ValueError(
                    f"{name} is missing in {gap.sum()} of {len(gap)} rows, first at position {gap.argmax()}; "
                    "remove such rows, or fit one data set with missing='drop' where that is an option"
                )
            incomplete = gap if incomplete is None else incomplete | gap
    return incomplete


@dataclass(eq=False)
class Coding:
    """How a formula's fit turned variables into columns. The first `encode` learns it."""

    formula: str
    others: tuple[str, ...]
    names: tuple[str, ...] = ()
    widths: tuple[int, ...] = ()  # of the terms, in columns
    categorical: tuple[bool, ...] = ()  # for each of the model's factors
    origins: dict[int, float] = field(default_factory=dict)  # taken from the factors at these positions
    _levels: dict[int, tuple[Any, ...] | None] = field(default_factory=dict)
    _states: dict[str, dict[int, dict[str, Any]]] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return parse(self.formula, self.others)

    def matrix(self, table: Any) -> Floats:
        """The design matrix for new rows."""
        if pooled := [factor.text for factor in self.model.factors if factor.pools]:
            raise ValueError(
                f"{pooled[0]} depends on the whole data set, so it would mean something else for new rows; "
                "use center() or scale(), or make it a column of the table"
            )
        # A study stacks separate fits field by field, which turns each number here into an array.
        if np.size(self.widths[0]) > 1 and any(self._states.values()):
            raise ValueError("each fit learnt its own centres or knots, so predict without vectorized=True")
        variables = read_variables(table, self.model.predictors)
        if not variables:
            return self.encode({}, (_row_count(table),))
        shape = table_shape(variables)
        incomplete = incomplete_rows(variables, len(shape) > 1, allowed=False)
        shape = np.broadcast_shapes(shape, *((*np.shape(o), 1) for o in self.origins.values()))
        X = self.encode(variables, shape)
        if incomplete is not None:
            np.copyto(X, np.nan, where=incomplete[..., None])
        return X

    def evaluate(self, expression: Expression, variables: dict[str, Variable], shape: tuple[int, ...]) -> Any:
        """A factor, or `Columns`."""
        name = expression.text
        value = variables[name] if expression.code is None else self._computed(expression, variables, shape)
        return value if isinstance(value, tuple) else (value[..., None, :], (name,))

    def _computed(
        self, expression: Expression, variables: dict[str, Variable], shape: tuple[int, ...]
    ) -> Any:
        """A variable, or `Columns`."""
        name = expression.text
        in_block = any(len(variables[c].shape) > 1 for c in expression.columns)
        if in_block and (expression.learns or expression.pools):
            raise ValueError(f"{name} depends on the whole data set, so it cannot be used on a block")
        value = expression.evaluate(variables, self._states.setdefault(name, {}))
        if not isinstance(value, Factor):
            labels = getattr(getattr(value, "__formulaic_metadata__", None), "column_names", None)
            if isinstance(value, dict):
                return np.array(list(value.values()), dtype=float), [f"{name}[{key}]" for key in value]
            if labels:
                return np.asarray(value, dtype=float).T, [f"{name}[{label}]" for label in labels]
            value = as_variable(name, getattr(value, "__wrapped__", value))
        own = value.shape
        if own[-1] != shape[-1] or len(own) > len(shape):
            raise ValueError(f"{name} must have a value for each of {shape[-1]} rows, but has shape {own}")
        return value

    def encode(self, variables: dict[str, Variable], shape: tuple[int, ...]) -> Floats:
        """The design for complete variables that broadcast to `shape`."""
        return self.assemble(self.factor_values(variables, shape), shape)

    def factor_values(self, variables: dict[str, Variable], shape: tuple[int, ...]) -> list[Any]:
        return [
            self._aligned(i, f, self.evaluate(f, variables, shape)) for i, f in enumerate(self.model.factors)
        ]

    def assemble(self, values: list[Any], shape: tuple[int, ...]) -> Floats:
        model, values = self.model, values.copy()
        for i, origin in self.origins.items():
            values[i] = (values[i][0] - np.asarray(origin)[..., None, None], values[i][1])
        kinds = tuple([isinstance(value, Factor) for value in values])
        blocks, widths = [], []
        names: list[str] = []
        for label, term in zip(model.labels, products(model.terms, kinds), strict=True):
            before = len(names)
            for product in term:
                start, width, columns = len(names), 1, _INTERCEPT
                for i, reduced in product:
                    width *= len(values[i][1]) - (reduced and kinds[i])
                if start + width > MAX_COLUMNS:
                    raise ValueError(f"{label} takes the model past the limit of {MAX_COLUMNS} columns")
                for i, reduced in product:
                    part = _contrasts(model.factors[i].text, values[i], reduced) if kinds[i] else values[i]
                    columns = part if columns is _INTERCEPT else _interact(columns, part)
                names += columns[1]
                blocks.append((start, len(names), columns[0]))
            widths.append(len(names) - before)
        self.names, self.widths, self.categorical = tuple(names), tuple(widths), kinds
        X = np.empty((*shape[:-1], len(names), shape[-1]))
        for start, stop, block in blocks:
            X[..., start:stop, :] = block
        return X.mT

    def _aligned(self, position: int, expression: Expression, value: Any) -> Any:
        """`value` with the fit's levels."""
        if position not in self._levels:
            value = value.used() if isinstance(value, Factor) else value
            self._levels[position] = value.levels if isinstance(value, Factor) else None
            return value
        levels = self._levels[position]
        if levels is None:
            if isinstance(value, Factor):
                raise ValueError(f"{expression.text} held numbers in the fit, but now holds labels")
            return value
        factor = (
            value if isinstance(value, Factor) else as_variable(expression.text, value[0][..., 0, :], True)
        )
        assert isinstance(factor, Factor)
        return factor.recoded(expression.text, levels)


def _contrasts(name: str, factor: Factor, reduced: bool) -> Columns:
    codes, levels, contrasts = factor
    if contrasts is None or not reduced or len(levels) < 2:
        names = [f"{name}[{'T.' * reduced}{level}]" for level in levels[reduced:]]
        return codes == np.arange(reduced, len(levels))[:, None], names
    matrix, spelling = contrasts.get_coding_matrix(list(levels)), contrasts.get_factor_format(levels, True)
    return matrix.to_numpy(float).T[:, codes], [spelling.format(name=name, field=f) for f in matrix.columns]


@np.errstate(all="ignore")
def _interact(first: Columns, second: Columns) -> Columns:
    """All products of one column from each, with the first's changing fastest, as in R."""
    names = [f"{left}:{right}" for right in second[1] for left in first[1]]
    if len(first[1]) == 1 or len(second[1]) == 1:
        return first[0] * second[0], names
    values = second[0][..., :, None, :] * first[0][..., None, :, :]
    return values.reshape(*values.shape[:-3], len(names), values.shape[-1]), names
