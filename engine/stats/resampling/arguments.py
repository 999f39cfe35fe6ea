"""Reading the `data` and `statistic` arguments."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numba.extending import is_jitted

from mcstudy.random import BlockGenerator
from mcstudy.stats.arrays import as_block, as_floats, check_alignment, require
from mcstudy.stats.options import whole_number
from mcstudy.stats.regression.inputs import Problem, read_problem
from mcstudy.stats.resampling.sample import Block
from mcstudy.stats.resampling.statistic import Function, Statistic

BUILT_IN = ("mean", "median", "variance", "sd", "correlation", "wls")


def read_statistic(
    data: Any,
    statistic: Any,
    source: Any = None,
    *,
    weights: Any = None,
    clusters: Any = None,
    axis: int | None = None,
    vectorized: bool = False,
    regression: bool = False,
    as_arrays: bool = False,
    shift: bool = True,
) -> tuple[Block, Statistic]:
    """`regression` says that the data must be (X, y) or (X, y, weights), whatever the statistic.

    `shift` is that of `read_problem`. It must be off if a user's function will see or make the design.
    """
    if not (
        callable(statistic) or is_formula(statistic) or (isinstance(statistic, str) and statistic in BUILT_IN)
    ):
        names = ", ".join(map(repr, BUILT_IN))
        raise ValueError(f"statistic must be a function, a formula or one of {names}, not {statistic!r}")
    if regression or not callable(statistic):
        refuse_axis(axis)
    if not callable(statistic) and is_regression(statistic):
        from mcstudy.stats.resampling.coefficients import Coefficients

        block, problem = read_regression(data, statistic, weights, source, clusters, shift)
        return block, Coefficients(problem.X.shape[2], problem.names, problem.shift)
    if weights is not None:
        raise ValueError("weights is for 'wls' or a formula; a function of your own gets them in data")
    if not callable(statistic):
        if regression:
            raise ValueError(f"this scheme resamples a regression, which {statistic!r} is not")
        return _read_built_in(data, statistic, source)
    if regression:
        block = read_regression(data, "wls", None, source)[0]
        tables = [None] * len(block.arrays)
    else:
        block, tables = read_arguments(data, source, axis, as_arrays or vectorized or is_jitted(statistic))
        block = aligned(block, source, data)
    return block, try_function(Function(statistic, tables, vectorized, clusters), block)


def refuse_axis(axis: int | None) -> None:
    if axis is not None:
        raise ValueError("axis is for a function of your own; built-in models know their data's axes")


def is_formula(statistic: Any) -> bool:
    return isinstance(statistic, str) and "~" in statistic


def is_regression(statistic: str) -> bool:
    return statistic == "wls" or is_formula(statistic)


def column_or_labels(data: Any, name: str, labels: Any) -> Any:
    if not isinstance(labels, str):
        if hasattr(labels, "iloc"):
            for each in data if isinstance(data, tuple) else (data,):
                check_alignment(each, **{name: labels})
        return labels
    if labels not in (data.keys() if hasattr(data, "keys") else ()):
        raise ValueError(f"{name}={labels!r} must name a column of a DataFrame given as data")
    return data[labels]


def read_regression(
    data: Any, model: str, weights: Any, source: Any, groups: Any = None, shift: bool = True
) -> tuple[Block, Problem]:
    block, problem = regression_block(data, model, weights, groups, shift)
    require_regression(block)
    return aligned(block, source), problem


def regression_block(
    data: Any, model: str, weights: Any, groups: Any, shift: bool = True
) -> tuple[Block, Problem]:
    """Without a look at the values. A formula's `.` leaves out the column that `groups` may name."""
    if is_formula(model):
        data = (model, data)
    if not (isinstance(data, tuple) and len(data) in (2, 3)):
        raise ValueError("a regression needs data=(X, y) or (X, y, weights), or a DataFrame and a formula")
    if len(data) == 3 and weights is not None:
        raise ValueError("weights are given twice, in data and by name")
    weights = data[2] if len(data) == 3 else weights
    cluster = groups if "." in model and isinstance(groups, str) else None
    problem = read_problem(data[0], data[1], "raise", shift=shift, weights=weights, cluster=cluster)
    arrays = (problem.X, problem.y) if weights is None else (problem.X, problem.y, problem.vectors["weights"])
    return Block(problem.leading, arrays, len(arrays) == 3), problem


def require_regression(block: Block) -> None:
    """Raise for a bad value in a lone data set."""
    if block.leading:
        return
    require_finite(("X", "y", "weights"), block.arrays)
    for (values,) in block.arrays[2:]:
        require("weights", values, values >= 0, "0 or more")
        if not values.any():
            raise ValueError("no row has a positive weight")


def _read_built_in(data: Any, name: str, source: Any) -> tuple[Block, Statistic]:
    from mcstudy.stats.resampling import medians, moments

    kinds: dict[str, Callable[[], Statistic]] = {
        "mean": moments.Mean,
        "median": medians.Median,
        "variance": moments.Variance,
        "sd": moments.StandardDeviation,
        "correlation": moments.Correlation,
    }
    statistic, wanted = kinds[name](), 2 if name == "correlation" else 1
    if hasattr(data, "columns"):
        columns = {f"column {label!r}": data[label] for label in data.columns}
        if wanted == 1:
            wanted = max(len(columns), 1)
            statistic.shape, statistic.labels = (wanted,), tuple(map(str, data.columns))
    else:
        columns = named_arguments(data)
    if len(columns) != wanted:
        raise ValueError(f"{name!r} takes {wanted} array{'s' * (wanted > 1)}, but data has {len(columns)}")
    block = read_vectors(columns)
    return aligned(block, source, data), statistic


def named_arguments(data: Any) -> dict[str, Any]:
    if isinstance(data, Mapping) or (isinstance(data, tuple) and not data):
        raise ValueError(f"data must be an array, a tuple of arrays or a DataFrame, not {data!r:.40}")
    return {f"data[{i}]": each for i, each in enumerate(data)} if isinstance(data, tuple) else {"data": data}


def read_vectors(columns: dict[str, Any]) -> Block:
    leading, arrays = as_block(**{name: (values, 1) for name, values in columns.items()})
    if not leading:
        require_finite(list(columns), arrays)
    return Block(leading, tuple(arrays))


def require_finite(names: Sequence[str], arrays: Sequence[Any]) -> None:
    for name, (values,) in zip(names, arrays, strict=False):
        if values.dtype.kind == "f":
            require(name, values, np.isfinite(values), "finite")


def read_arguments(data: Any, source: Any, axis: int | None, as_arrays: bool) -> tuple[Block, list[Any]]:
    """The arguments of a user's function, which keep their types. Axes before `axis` are leading."""
    arguments, in_block = named_arguments(data), isinstance(source, BlockGenerator)
    rows_axis = int(in_block) if axis is None else whole_number("axis", axis, 0, 31)
    arrays, tables, shapes, ambiguous = [], [], [], axis is None
    for name, argument in arguments.items():
        is_table = hasattr(argument, "iloc") and not as_arrays
        tables.append(argument.copy() if is_table else None)
        array = np.arange(len(argument)) if is_table else np.asarray(argument)
        if array.dtype.kind == "f" or (array is not argument and np.ma.isMA(argument)):
            array = as_floats(name, argument)
        own = 0 if array.ndim == 1 or hasattr(argument, "iloc") else rows_axis
        ambiguous &= array.ndim > own + 1 and not hasattr(argument, "iloc")
        if array.ndim <= own:
            raise ValueError(f"{name} needs rows along axis {own}, but has shape {array.shape}")
        shapes.append(array.shape[:own])
        arrays.append(array.reshape(math.prod(array.shape[:own]), *array.shape[own:]))
    if ambiguous:
        name, first = next(iter(arguments.items()))
        raise ValueError(
            f"{name} has shape {np.shape(first)}, so say which axis holds its observations: axis={rows_axis} "
            f"if each has several values, or axis={rows_axis + 1} for a block of data sets"
        )
    distinct = {shape for shape in shapes if shape} or {()}
    if len(distinct) > 1 or (in_block and next(iter(distinct))[:1] not in ((), (source.rows,))):
        raise ValueError(
            f"the leading axes of data, {shapes}, do not match each other or the block of replications; "
            "axis=0 says that all replications share the data"
        )
    return Block(distinct.pop(), tuple(arrays)), tables


def try_function(function: Function, block: Block) -> Function:
    """Learn the shape of its values from the first data set on which it works."""
    count = max(map(len, block.arrays))
    for index in range(count):
        try:
            values = function.learn_shape([array[index % len(array)] for array in block.arrays])
        except Exception:
            if index == count - 1:
                raise
        else:
            if not block.leading and not np.isfinite(values).any():
                require_finite([f"data[{i}]" for i in range(len(block.arrays))], block.arrays)
            break
    return function


def aligned(block: Block, source: Any, data: Any = None) -> Block:
    """For arrays whose rows belong together. They are paired by position, so pandas labels must agree.

    Without `data`, the pairing has been checked already.
    """
    if data is not None:
        lengths = [array.shape[1] for array in block.arrays]
        if len(set(lengths)) > 1:
            raise ValueError(f"data's arrays must have the same number of rows, but have {lengths}")
        indexes = [each.index for each in data if hasattr(each, "iloc")] if isinstance(data, tuple) else []
        if not all(index.equals(indexes[0]) for index in indexes[1:]):
            raise ValueError("data's pandas objects have different indexes; align them, or pass arrays")
    if block.n < 2:
        hint = "; a column vector must be flattened" if block.leading and block.n else ""
        raise ValueError(f"resampling needs at least 2 rows, but data has {block.n}{hint}")
    return for_each_replication(block, source)


def for_each_replication(block: Block, source: Any) -> Block:
    """Replications that share one data set each resample it for themselves."""
    shared = isinstance(source, BlockGenerator) and not block.leading
    return block._replace(leading=(source.rows,)) if shared else block


def check_options(name: str, value: str, allowed: Sequence[str], **given: Any) -> None:
    for option, setting in given.items():
        if setting is not None and option not in allowed:
            raise ValueError(f"{name}={value!r} does not take {option}")
