"""A regression's arrays from a formula and a table."""

from typing import Any

import numpy as np

from mcstudy.stats.arrays import Floats, check_alignment
from mcstudy.stats.regression.coding import (
    Coding,
    column_names,
    column_of,
    incomplete_rows,
    joint_shape,
    read_variables,
    table_shape,
)
from mcstudy.stats.regression.inputs import number_clusters
from mcstudy.stats.regression.origins import move_origins
from mcstudy.stats.regression.variables import Factor, as_variable


def design_from(
    formula: str, table: Any, given: dict[str, Any], drop: bool
) -> tuple[Floats, Floats, dict[str, Any], Coding]:
    """X, y, the vectors in `given` (each an array or a column's name) and the coding.

    With `drop`, one data set loses its incomplete rows. In a block, their response is NaN.
    """
    y, vectors, coding, values, shape = _read(formula, table, given, drop)
    return coding.assemble(values, shape), y, vectors, coding


def shifted_design_from(
    formula: str, table: Any, given: dict[str, Any], drop: bool
) -> tuple[Floats, Floats, dict[str, Any], Coding, Floats | None]:
    """As `design_from`, with X U in place of X, and then U. See `origins`."""
    y, vectors, coding, values, shape = _read(formula, table, given, drop)
    if len(shape) > 1:  # predictors that a block shares make one design
        leading = joint_shape({v[0].shape[:-2] for v in values if not isinstance(v, Factor)})
        shape = (*leading, shape[-1])
    X, shift = move_origins(coding, values, shape)
    return X, y, vectors, coding, shift


def _read(
    formula: str, table: Any, given: dict[str, Any], drop: bool
) -> tuple[Floats, dict[str, Any], Coding, list[Any], tuple[int, ...]]:
    others: list[str] = []
    if "." in formula:
        named = [value for value in given.values() if isinstance(value, str)]
        others = [str(column) for column in column_names(table) if column not in named]
    coding = Coding(formula, tuple(others))
    model = coding.model
    variables = read_variables(table, (*model.response.columns, *model.predictors))
    if not variables:
        raise ValueError(f"{formula!r} uses no column of the table")
    if hasattr(table, "iloc"):
        check_alignment(table, **given)
    elif series := {name: table[name] for name in variables if hasattr(table[name], "iloc")}:
        check_alignment(next(iter(series.values())), **(series | given))
    vectors = {}  # each argument's place among the variables
    for key, value in given.items():
        column = column_of(table, value) if isinstance(value, str) else value
        vectors[key] = name = (
            f"the {key} column {value!r}" if isinstance(value, str) else f"the argument {key}"
        )
        variables[name] = number_clusters(column) if key == "cluster" else as_variable(key, column)
        if isinstance(variables[name], Factor):
            raise ValueError(f"{name} must hold numbers")
    shape, scanned = table_shape(variables), variables.copy()
    if len(shape) > 1 and model.response.code is None:  # a plain response carries its own NaN to the fit
        del scanned[model.response.text]
    incomplete = incomplete_rows(scanned, len(shape) > 1, allowed=drop)
    if len(shape) == 1 and incomplete is not None:
        kept = np.flatnonzero(~incomplete)
        variables = {
            name: v._replace(codes=v.codes[kept]) if isinstance(v, Factor) else v[kept]
            for name, v in variables.items()
        }
        shape = kept.shape
    if not shape[-1]:
        raise ValueError("the table has no complete row")
    response = coding.evaluate(model.response, variables, shape)
    if isinstance(response, Factor):
        name, example = model.response.text, response.levels[-1]
        raise ValueError(
            f"the response {name} must hold numbers; for an event, write I({name} == {example!r})"
        )
    if len(response[1]) > 1:
        raise ValueError(f"the response {model.response.text} must be one column")
    y = response[0][..., 0, :]
    if len(shape) > 1 and incomplete is not None:
        y = np.where(incomplete, np.nan, y)
    if y.shape != shape:
        y = np.broadcast_to(y, shape)
    given = {key: variables[name] for key, name in vectors.items()}
    return y, given, coding, coding.factor_values(variables, shape), shape
