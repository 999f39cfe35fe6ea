"""From the names and functions that a user asks for to measures."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd

from mcstudy.analysis.measures import SMOOTH_MEASURES, Measure, mean_of, other_outputs, sd_of
from mcstudy.analysis.two_stage import TWO_STAGE_MEASURES, quantile_of
from mcstudy.analysis.user_measures import UserMeasure
from mcstudy.errors import unknown
from mcstudy.rows import Rows

UserFunction = Callable[[pd.DataFrame], Any]
OneMeasure = str | UserFunction | Mapping[str, UserFunction]
Measures = OneMeasure | Sequence[OneMeasure] | None

RELATIVE_PRECISION = "relative_precision_pct"
_NAMED = SMOOTH_MEASURES | TWO_STAGE_MEASURES
_OF_COLUMN = re.compile(r"(mean|sd|median|q(\d+(?:\.\d+)?))_(.+)", re.DOTALL)


def measure_names(columns: Sequence[str] = ()) -> list[str]:
    """The measures of rows with these output columns. Quantiles such as `q97.5_estimate` are valid too."""
    of_columns = (f"{kind}_{name}" for name in _outputs(columns) for kind in ("mean", "sd", "median"))
    return list(dict.fromkeys([*_NAMED, RELATIVE_PRECISION, *of_columns]))


def check_measure(name: str, columns: Sequence[str] | None = None) -> None:
    """Raise ValueError unless `name` is a measure. Without `columns`, an output may have any name."""
    of_column = _OF_COLUMN.fullmatch(name)
    if name in _NAMED or name == RELATIVE_PRECISION:
        return
    if not of_column or (columns is not None and of_column[3] not in _outputs(columns)):
        raise unknown("measure", name, measure_names(columns or ()))
    if of_column[2] and not 0 < float(of_column[2]) < 100:
        raise ValueError(f"a quantile is a percentage between 0 and 100, as in q97.5_estimate; got {name!r}")


def resolve(measures: Measures, rows: Rows) -> dict[str, Measure | UserMeasure]:
    """Relative precision resolves to the variance, of which it is a paired ratio."""
    if measures is None or isinstance(measures, str | Mapping) or callable(measures):
        measures = ["default" if measures is None else measures]
    resolved: dict[str, Measure | UserMeasure] = {}
    for item in measures:
        if isinstance(item, str):
            resolved |= {name: _built_in(name, rows.columns) for name in _expanded(item, rows)}
            continue
        functions = item if isinstance(item, Mapping) else {getattr(item, "__name__", "<lambda>"): item}
        for name, function in functions.items():
            if not callable(function):
                raise TypeError(f"a measure is a name or a function; got {function!r}")
            if name == "<lambda>":
                raise ValueError("give this measure a name: measures={'name': function}")
            if name in resolved or name in measure_names(rows.columns):
                raise ValueError(f"there is already a measure named {name!r}; give yours another name")
            resolved[name] = UserMeasure(name, function, rows)
    return resolved


def _outputs(columns: Sequence[str]) -> list[str]:
    return [name for name in columns if name not in ("replication", "group", "seed")]


def _expanded(name: str, rows: Rows) -> list[str]:
    if name not in ("default", "all"):
        return [name]
    names = [
        *SMOOTH_MEASURES,
        *(f"{kind}_{c}" for c in other_outputs(rows.columns) for kind in ("mean", "sd")),
    ]
    if name == "all":
        names += [*TWO_STAGE_MEASURES, *[RELATIVE_PRECISION] * ("replication" in rows.columns)]
    return names


def _built_in(name: str, columns: Sequence[str]) -> Measure:
    check_measure(name, columns)
    if name in _NAMED or name == RELATIVE_PRECISION:
        return _NAMED.get(name, _NAMED["variance"])
    of_column = _OF_COLUMN.fullmatch(name)
    assert of_column
    kind, percent, column = of_column.groups()
    if kind in ("mean", "sd"):
        return mean_of(column) if kind == "mean" else sd_of(column)
    return quantile_of((column,), (column,), float(percent or 50) / 100)
